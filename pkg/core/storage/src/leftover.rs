//! The marks of an object that Convoy has kept in a member.

use convoy_api::loose::{items, text};
use convoy_api::{Leftover, keys};
use serde_json::{Value, json};

/// Marks a whole object as left by this Work.
pub fn mark_leftover(object: &mut Value, work_name: &str, reason: &str) {
    let Some(meta) = object.get_mut("metadata").and_then(Value::as_object_mut) else { return };
    let marks = [
        ("labels", keys::LEFTOVER, "true"),
        ("annotations", keys::LEFTOVER_REASON, reason),
        ("annotations", keys::LEFT_BY, work_name),
    ];
    for (map, key, value) in marks {
        if let Value::Object(entries) = meta.entry(map).or_insert_with(|| json!({})) {
            entries.insert(key.to_owned(), value.into());
        }
    }
}

fn is_guard(owner: &Value) -> bool {
    owner["kind"] == "Namespace" && owner["apiVersion"] == "v1"
}

/// A merge patch that keeps a workload's claim, or `None` if it is kept already.
///
/// It makes the Namespace a further owner of the claim. The garbage collector deletes an object only when all its
/// owners are gone, so the claim then outlives its workload and its pod. Removing their owner references would not
/// do: the StatefulSet controller, or an operator, could put them back before the workload is gone.
///
/// `may_gain_owner` says that a retention policy may give the claim an owner yet. A claim that has none, and will get
/// none, is only labelled.
pub fn leftover_patch(
    claim: &Value,
    namespace_uid: &str,
    may_gain_owner: bool,
    work_name: &str,
    reason: &str,
) -> Option<Value> {
    let meta = &claim["metadata"];
    let mut owners = items(&meta["ownerReferences"]).to_vec();
    let is_safe = owners.iter().any(is_guard) || owners.is_empty() && !may_gain_owner;
    // A claim that has a Work of its own is not left over while that Work lasts.
    let needs_marks = meta["labels"][keys::LEFTOVER].is_null() && meta["annotations"][keys::WORK_NAME].is_null();
    if is_safe && !needs_marks {
        return None;
    }
    if !is_safe {
        owners.push(json!({"apiVersion": "v1", "kind": "Namespace", "name": meta["namespace"], "uid": namespace_uid}));
    }
    let mut patch = json!({"metadata": {"resourceVersion": meta["resourceVersion"], "ownerReferences": owners}});
    if needs_marks {
        mark_leftover(&mut patch, work_name, reason);
    }
    Some(patch)
}

/// A merge patch that undoes [`leftover_patch`], so that the user's retention policy applies to the claim again.
pub fn take_back_patch(claim: &Value) -> Value {
    let meta = &claim["metadata"];
    let owners: Vec<_> = items(&meta["ownerReferences"]).iter().filter(|owner| !is_guard(owner)).collect();
    json!({"metadata": {
        "resourceVersion": meta["resourceVersion"],
        "ownerReferences": owners,
        "labels": {keys::LEFTOVER: null},
        "annotations": {keys::LEFTOVER_REASON: null, keys::LEFT_BY: null},
    }})
}

/// `None` for an object that is being deleted, since nothing keeps it any more.
pub fn leftover_of(api_version: &str, kind: &str, object: &Value) -> Option<Leftover> {
    let meta = &object["metadata"];
    meta["deletionTimestamp"].is_null().then(|| Leftover {
        api_version: api_version.to_owned(),
        kind: kind.to_owned(),
        namespace: text(&meta["namespace"]).to_owned(),
        name: text(&meta["name"]).to_owned(),
        reason: text(&meta["annotations"][keys::LEFTOVER_REASON]).to_owned(),
    })
}
