//! Switches webhooks and admission policies off with a match condition that is never true.
//!
//! Conditions are a list that merges by name. So Helm, kubectl and GitOps tools leave the added one alone, and see no
//! difference from what they applied.

use convoy_api::loose::text;
use serde_json::{Value, json};

const NAME: &str = "convoy.dev/members-only";

pub fn has_match_conditions(object: &Value) -> bool {
    text(&object["apiVersion"]).starts_with("admissionregistration.k8s.io/")
        && !text(&object["kind"]).ends_with("Binding")
}

/// The merge patch that switches the object off or on again, if it is not so already.
pub fn match_conditions_patch(object: &Value, is_off: bool) -> Option<Value> {
    let mut wanted = object.clone();
    switch(&mut wanted, is_off);
    (wanted != *object).then(|| match wanted.get("webhooks") {
        Some(webhooks) => json!({"webhooks": webhooks}),
        None => json!({"spec": {"matchConditions": wanted["spec"]["matchConditions"]}}),
    })
}

pub(super) fn is_switched_off(object: &Value) -> bool {
    has_match_conditions(object) && match_conditions_patch(object, false).is_some()
}

pub(super) fn switch(object: &mut Value, is_off: bool) {
    let holders = match object.get_mut("webhooks") {
        Some(Value::Array(webhooks)) => webhooks.iter_mut().collect(),
        _ => Vec::from_iter(object.get_mut("spec")),
    };
    let never = json!({"name": NAME, "expression": "false"});
    for holder in holders.into_iter().filter_map(Value::as_object_mut) {
        let mut conditions = holder.get("matchConditions").and_then(Value::as_array).cloned().unwrap_or_default();
        if is_off && conditions.contains(&never) {
            continue;
        }
        conditions.retain(|condition| condition["name"] != NAME);
        conditions.extend(is_off.then(|| never.clone()));
        if conditions.is_empty() {
            holder.remove("matchConditions");
        } else {
            holder.insert("matchConditions".to_owned(), conditions.into());
        }
    }
}
