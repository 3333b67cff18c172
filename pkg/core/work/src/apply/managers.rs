//! Tells from an object's `managedFields` which fields the member's own controllers wrote.

use convoy_api::loose::{items, text};
use serde_json::{Value, json};

use crate::apply::field_sets;

/// The name under which Convoy keeps the entry of a tool that it has taken the object over from.
const ADOPTED: &str = "convoy-adopted";
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

fn entries(live: &Value) -> impl Iterator<Item = &Value> {
    items(&live["metadata"]["managedFields"]).iter().filter(|entry| entry["subresource"] != "status")
}

fn is_hubs(entry: &Value) -> bool {
    convoy_api::is_hubs_manager(text(&entry["manager"]))
}

/// What people write with kubectl is drift, and so is what was written before the server tracked managers.
fn is_controller(entry: &Value) -> bool {
    let manager = text(&entry["manager"]);
    !is_hubs(entry) && !manager.starts_with("kubectl") && manager != "before-first-apply"
}

/// The entry's fields without the metadata, which is merged key by key.
fn content(entry: &Value) -> Value {
    let mut owned = entry["fieldsV1"].clone();
    owned.as_object_mut().map(|fields| fields.remove("f:metadata"));
    owned
}

/// Whether the entry is that of a tool, such as Helm, that wrote the object before Convoy did.
///
/// An update does not take over a field whose value it leaves unchanged. So such a tool still owns fields that the
/// template sets, and they would stay for ever once the template dropped them. A controller owns such a field only after
/// changing it, and so with another value.
fn is_former_author(entry: &Value, desired: &Value, live: &Value, is_adoption: bool) -> bool {
    entry["operation"] == "Update"
        && entry["subresource"].is_null()
        && is_controller(entry)
        && field_sets::any_leaf(desired, live, &content(entry), &|ours, theirs| is_adoption || ours == theirs)
}

/// Adds to `merged` the fields that it does not set and that a controller in the member wrote.
pub(crate) fn keep_controllers_fields(merged: &mut Value, live: &Value, is_adoption: bool) {
    let former: Vec<_> = entries(live).filter(|entry| is_former_author(entry, merged, live, is_adoption)).collect();
    for entry in entries(live).filter(|entry| is_controller(entry) && !former.contains(entry)) {
        let mut owned = content(entry);
        for hubs in entries(live).filter(|entry| is_hubs(entry) || former.contains(entry)) {
            field_sets::forget_dropped(&mut owned, &hubs["fieldsV1"], merged);
        }
        field_sets::fill_in(merged, live, &owned);
    }
    if !former.is_empty() {
        let renamed = items(&live["metadata"]["managedFields"]).iter().map(|entry| {
            let mut renamed = entry.clone();
            if former.contains(&entry) {
                renamed["manager"] = ADOPTED.into();
            }
            renamed
        });
        merged["metadata"]["managedFields"] = renamed.collect();
    }
}

/// Whether an autoscaler in the member set the object's present `spec.replicas`.
pub(crate) fn is_autoscaled(live: &Value) -> bool {
    entries(live).any(|entry| {
        entry["subresource"] == "scale" && is_controller(entry) && entry["fieldsV1"]["f:spec"]["f:replicas"].is_object()
    })
}

/// Keeps the mark of the latest restart. Taking it off would bring the old pods' template back, half-way through.
pub(crate) fn keep_restart(merged: &mut Value, live: &Value) {
    let mark = |object: &Value| {
        text(&object["spec"]["template"]["metadata"]["annotations"][RESTARTED_AT]).parse::<jiff::Timestamp>().ok()
    };
    let is_members = |entry: &Value| {
        let owned = &entry["fieldsV1"]["f:spec"]["f:template"]["f:metadata"]["f:annotations"];
        owned[format!("f:{RESTARTED_AT}")].is_object()
            && (is_controller(entry) || entry["manager"] == "kubectl-rollout")
    };
    if mark(live) > mark(merged) && merged["spec"]["template"].is_object() && entries(live).any(is_members) {
        let time = &live["spec"]["template"]["metadata"]["annotations"][RESTARTED_AT];
        json_patch::merge(&mut merged["spec"]["template"], &json!({"metadata": {"annotations": {RESTARTED_AT: time}}}));
    }
}

/// Names who in the member wrote a field that an update to `merged` would change, and that field.
pub fn contested(merged: &Value, live: &Value) -> Option<(String, String)> {
    entries(live).filter(|entry| !is_hubs(entry)).find_map(|entry| {
        let field = field_sets::first_change(merged, live, &entry["fieldsV1"])?;
        Some((text(&entry["manager"]).to_owned(), field))
    })
}
