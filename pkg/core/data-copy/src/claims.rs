//! What may be read from the source's claims, and written to the destination's.
//!
//! A destination claim gets the label [`keys::PARTIAL_COPY`] once it is known to be empty, and before its first byte. It
//! loses the label after the checksums have agreed. Only a claim with that label is ever written, emptied or, if it was
//! made for the copy, deleted.

use convoy_api::loose::{items, text};
use convoy_api::{CopyTask, fingerprint, keys};
use convoy_storage::is_bound;
use serde_json::{Value, json};

use crate::pairs::{Group, Pair};

/// What a destination claim needs before it is written.
#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    Create(Value),
    /// It was made for this copy from a spec that has been changed since, such as one that was too small.
    Replace,
    /// The hub sends it as an object of its own, or an earlier claim of its name has yet to go.
    Wait,
    /// It may be written only if it is empty.
    Check,
    /// Its owner has allowed it to be overwritten, or it holds an unfinished copy.
    Nothing,
    /// This move has verified it already, and a workload may have written to it since.
    Finished,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposal {
    Delete,
    Empty,
}

fn annotation<'a>(claim: &'a Value, key: &str) -> &'a str {
    text(&claim["metadata"]["annotations"][key])
}

fn is_partial(claim: &Value) -> bool {
    claim["metadata"]["labels"][keys::PARTIAL_COPY].is_string()
}

pub fn check_mode(claim: &Value, cluster: &str) -> Result<(), String> {
    if claim["spec"]["volumeMode"] == "Block" {
        let name = text(&claim["metadata"]["name"]);
        return Err(format!("claim {name} in {cluster} is a raw block volume, and only file systems are copied"));
    }
    Ok(())
}

/// The claim to create. `None` if the hub has a template of it, whose Work creates it with its own overrides.
fn wanted(pair: &Pair, id: &str) -> Option<Value> {
    let is_sent = !annotation(&pair.source, keys::WORK_NAME).is_empty();
    let mut claim = pair.template.clone().or_else(|| (!is_sent).then(|| json!({"spec": pair.source["spec"]})))?;
    let is_cloned = pair.template.is_none();
    claim["spec"].as_object_mut()?.retain(|field, _| match field.as_str() {
        "dataSource" | "dataSourceRef" => false,
        "volumeName" | "selector" => !is_cloned,
        _ => true,
    });
    claim["metadata"]["name"] = pair.name.as_str().into();
    claim["metadata"]["annotations"][keys::MADE_FOR_COPY] = format!("{id}/{}", fingerprint(&claim["spec"])).into();
    Some(claim)
}

pub fn need(pair: &Pair, live: Option<&Value>, id: &str) -> Need {
    let wanted = wanted(pair, id);
    let Some(live) = live else { return wanted.map_or(Need::Wait, Need::Create) };
    let spec_hash = |claim| annotation(claim, keys::MADE_FOR_COPY).split_once('/').map(|(_, hash)| hash);
    let is_outdated = spec_hash(live).zip(wanted.as_ref().and_then(spec_hash)).is_some_and(|(was, is)| was != is);
    if live["metadata"]["deletionTimestamp"].is_string() {
        Need::Wait
    } else if is_outdated && (is_partial(live) || !is_bound(live)) {
        Need::Replace
    } else if annotation(live, keys::COPIED_BY) == id {
        Need::Finished
    } else if is_partial(live) || annotation(live, keys::OVERWRITE) == "true" {
        Need::Nothing
    } else {
        Need::Check
    }
}

pub fn has_data(claim: &str, task: &CopyTask) -> String {
    let (to, key) = (&task.to, keys::OVERWRITE);
    format!(
        "claim {claim} in {to} has data already. Delete it there, or annotate it there with {key}=true to replace that data"
    )
}

/// A merge patch that marks a claim as about to be written. The uid ties it to the claim that was checked.
pub fn begin_patch(claim: &Value, id: &str) -> Value {
    let annotations = json!({keys::OVERWRITE: null, keys::COPIED_BY: null});
    json!({"metadata": {"uid": claim["metadata"]["uid"], "labels": {keys::PARTIAL_COPY: id}, "annotations": annotations}})
}

/// A merge patch that ends a claim's time as an unfinished copy. `copied_by` is `None` if it has been emptied.
pub fn end_patch(claim: &Value, copied_by: Option<&str>) -> Value {
    let annotations = json!({keys::COPIED_BY: copied_by, keys::MADE_FOR_COPY: null});
    json!({"metadata": {"uid": claim["metadata"]["uid"], "labels": {keys::PARTIAL_COPY: null}, "annotations": annotations}})
}

/// What becomes of a destination claim when the move with this id is given up.
pub fn disposal(claim: &Value, id: &str) -> Option<Disposal> {
    let made_by = annotation(claim, keys::MADE_FOR_COPY).split_once('/').map(|(made_by, _)| made_by);
    match (claim["metadata"]["labels"][keys::PARTIAL_COPY] == id, made_by) {
        (true, Some(_)) => Some(Disposal::Delete),
        (true, None) => Some(Disposal::Empty),
        // A claim that was made for the copy may have been bound to a volume with someone's data.
        (false, made_by) => (made_by == Some(id) && !is_bound(claim)).then_some(Disposal::Delete),
    }
}

/// The pods that mount a claim, apart from helpers and those that have ended.
pub fn users<'a>(pods: &'a [Value], claim: &'a str) -> impl Iterator<Item = &'a Value> {
    pods.iter().filter(move |pod| {
        mount_of(pod, claim).is_some()
            && pod["metadata"]["labels"][keys::COPY_HELPER].is_null()
            && !["Succeeded", "Failed"].contains(&text(&pod["status"]["phase"]))
    })
}

pub fn writes_to(pod: &Value, claim: &str) -> bool {
    mount_of(pod, claim).is_some_and(|mount| mount["readOnly"] != true)
}

fn mount_of<'a>(pod: &'a Value, claim: &str) -> Option<&'a Value> {
    let mounts = items(&pod["spec"]["volumes"]).iter().map(|volume| &volume["persistentVolumeClaim"]);
    mounts.into_iter().find(|mount| mount["claimName"] == claim)
}

/// Where a helper can mount a group's claims beside the pods that have them now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reach {
    Anywhere,
    OnNode(String),
    Nowhere,
}

pub fn reach(group: &Group, pods: &[Value]) -> Reach {
    let mut reach = Reach::Anywhere;
    for pair in &group.pairs {
        let has = |mode: &str| items(&pair.source["spec"]["accessModes"]).iter().any(|it| it == mode);
        let node = users(pods, pair.source_name()).find_map(|pod| pod["spec"]["nodeName"].as_str());
        match node.map(|node| Reach::OnNode(node.to_owned())) {
            None => {}
            Some(_) if has("ReadWriteMany") || has("ReadOnlyMany") => {}
            Some(node) if has("ReadWriteOncePod") || reach != Reach::Anywhere && reach != node => {
                return Reach::Nowhere;
            }
            Some(node) => reach = node,
        }
    }
    reach
}
