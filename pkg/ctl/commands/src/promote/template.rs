//! Turns a member's live object into a template that leaves the object unchanged when the hub propagates it back.

use convoy_api::keys;
use convoy_work::render::{metadata_map, remove_bookkeeping};
use serde_json::Value;

pub(crate) fn from_live(mut object: Value) -> Value {
    // Pruning removes this field, because a finished Job must be deleted by the hub and not by a member. The template
    // is for the hub, so put the field back.
    let lifetime = object.pointer("/spec/ttlSecondsAfterFinished").cloned();
    convoy_interpreter::prune(&mut object);
    if let Some(lifetime) = lifetime {
        object["spec"]["ttlSecondsAfterFinished"] = lifetime;
    }
    remove_bookkeeping(&mut object);
    // Lets any policy adopt the object, also one that the user writes later.
    metadata_map(&mut object, "annotations").insert(keys::CONFLICT_RESOLUTION.into(), "overwrite".into());
    object
}

/// Whether two live objects differ at most in metadata and in what their servers chose.
pub(crate) fn have_same_content(one: &Value, other: &Value) -> bool {
    let content = |object: &Value| {
        let mut template = from_live(object.clone());
        template["metadata"].take();
        template
    };
    content(one) == content(other)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_the_member_chose_goes_and_what_the_user_wrote_stays() {
        let live = json!({
            "apiVersion": "batch/v1", "kind": "Job", "status": {"active": 1},
            "metadata": {"name": "sum", "uid": "u1", "resourceVersion": "7", "labels": {"team": "till", keys::MANAGED: "true"}},
            "spec": {"ttlSecondsAfterFinished": 60},
        });
        let metadata =
            json!({"name": "sum", "labels": {"team": "till"}, "annotations": {keys::CONFLICT_RESOLUTION: "overwrite"}});
        let template = from_live(live.clone());
        assert_eq!(
            template,
            json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": live["spec"]})
        );
        assert!(have_same_content(&live, &template));
    }
}
