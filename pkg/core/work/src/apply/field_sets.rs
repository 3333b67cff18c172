//! Reads `fieldsV1`, the tree in which `managedFields` says what one manager owns.
//!
//! Its keys are `f:NAME` for a field, `k:{JSON}` for the list item with those fields, `v:JSON` for the list item
//! of that value, and `.` for the node itself.

use serde_json::{Map, Value, json};

/// Copies from `live` the owned fields that `desired` does not set.
pub(crate) fn fill_in(desired: &mut Value, live: &Value, owned: &Value) {
    for (step, below) in owned.as_object().into_iter().flatten() {
        match (step.split_once(':'), &mut *desired) {
            (Some(("f", name)), Value::Object(fields)) => {
                let Some(live) = live.get(name) else { continue };
                match fields.get_mut(name).filter(|value| !value.is_null()) {
                    Some(desired) => fill_in(desired, live, below),
                    None => drop(fields.insert(name.to_owned(), owned_part(live, below))),
                }
            }
            (Some(("k", key)), Value::Array(items)) => fill_in_item(items, live, key, below),
            (Some(("v", value)), Value::Array(items)) => {
                if let Ok(value) = serde_json::from_str(value)
                    && !items.contains(&value)
                {
                    items.push(value);
                }
            }
            _ => {}
        }
    }
}

fn fill_in_item(items: &mut Vec<Value>, live: &Value, key: &str, owned: &Value) {
    let Ok(key) = serde_json::from_str::<Map<String, Value>>(key) else { return };
    // A manifest may leave out a key field that has a default, such as a port's protocol.
    let has_key = |item: &Value| key.iter().all(|(name, value)| item.get(name).is_none_or(|found| found == value));
    let Some(live) = live.as_array().into_iter().flatten().find(|item| has_key(item)) else { return };
    if let Some(item) = items.iter_mut().find(|item| has_key(item)) {
        fill_in(item, live, owned);
    } else {
        let mut item = Value::Object(key.clone());
        fill_in(&mut item, live, owned);
        items.push(item);
    }
}

fn owned_part(live: &Value, owned: &Value) -> Value {
    let is_leaf = owned.as_object().is_none_or(|steps| steps.keys().all(|step| step == "."));
    let mut part = match live {
        Value::Object(_) if !is_leaf => json!({}),
        Value::Array(_) if !is_leaf => json!([]),
        _ => return live.clone(),
    };
    fill_in(&mut part, live, owned);
    part
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_injected_sidecar_stays_while_drift_and_unowned_fields_go() {
        let live = json!({"replicas": 9, "paused": true, "flags": ["a", "b"], "containers": [
            {"name": "web", "image": "drifted", "env": [{"name": "MESH", "value": "on"}, {"name": "STRAY"}]},
            {"name": "proxy", "image": "proxy:1", "args": ["-v"]},
        ]});
        let owned = json!({"f:replicas": {}, "f:flags": {"v:\"b\"": {}}, "f:containers": {
            "k:{\"name\":\"web\"}": {".": {}, "f:env": {"k:{\"name\":\"MESH\"}": {".": {}, "f:value": {}}}},
            "k:{\"name\":\"proxy\"}": {".": {}, "f:image": {}, "f:args": {}},
        }});
        let mut desired = json!({"replicas": 2, "containers": [{"name": "web", "image": "web:1"}]});
        fill_in(&mut desired, &live, &owned);
        let expected = json!({"replicas": 2, "flags": ["b"], "containers": [
            {"name": "web", "image": "web:1", "env": [{"name": "MESH", "value": "on"}]},
            {"name": "proxy", "image": "proxy:1", "args": ["-v"]},
        ]});
        assert_eq!(desired, expected);
    }
}
