//! Reads `fieldsV1`, the tree in which `managedFields` says what one manager owns.
//!
//! Its keys are `f:NAME` for a field, `k:{JSON}` for the list item with those fields, `v:JSON` for the list item
//! of that value, and `.` for the node itself.

use convoy_api::loose::items;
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
    let has_key = |item: &Value| has_key(item, &key);
    let Some(live) = live.as_array().into_iter().flatten().find(|item| has_key(item)) else { return };
    if let Some(item) = items.iter_mut().find(|item| has_key(item)) {
        fill_in(item, live, owned);
    } else if owned["."].is_object() {
        let mut item = Value::Object(key.clone());
        fill_in(&mut item, live, owned);
        items.push(item);
    }
}

fn owned_part(live: &Value, owned: &Value) -> Value {
    let is_leaf = is_leaf(owned);
    let mut part = match live {
        Value::Object(_) if !is_leaf => json!({}),
        Value::Array(_) if !is_leaf => json!([]),
        _ => return live.clone(),
    };
    fill_in(&mut part, live, owned);
    part
}

/// A manifest may leave out a key field that has a default, such as a port's protocol.
fn has_key(item: &Value, key: &Map<String, Value>) -> bool {
    key.iter().all(|(name, value)| item.get(name).is_none_or(|found| found == value))
}

fn is_leaf(owned: &Value) -> bool {
    owned.as_object().is_none_or(|steps| steps.keys().all(|step| step == "."))
}

/// The child of `value` that a step names, or null, with its segment in a JSON pointer.
fn child<'a>(value: &'a Value, step: &str) -> (&'a Value, String) {
    match step.split_once(':') {
        Some(("f", name)) => (&value[name], name.replace('~', "~0").replace('/', "~1")),
        Some(("k", key)) => {
            let key = serde_json::from_str(key).unwrap_or_default();
            let found = items(value).iter().enumerate().find(|(_, item)| has_key(item, &key));
            found.map_or((&Value::Null, String::new()), |(index, item)| (item, index.to_string()))
        }
        _ => (&Value::Null, String::new()),
    }
}

/// Takes out of `owned` what lies inside a list item or a struct that the hub had written and `desired` no longer has.
/// An injected `caBundle`, for example, must go with its webhook, or the rest would not be a valid object.
pub(crate) fn forget_dropped(owned: &mut Value, hubs: &Value, desired: &Value) {
    const MAPS_OF_KEYS: [&str; 5] = ["f:annotations", "f:binaryData", "f:data", "f:labels", "f:metadata"];
    let Value::Object(steps) = owned else { return };
    steps.retain(|step, below| match (child(desired, step).0, &hubs[step]) {
        (_, Value::Null) => true,
        (Value::Null, _) => step == "." || MAPS_OF_KEYS.contains(&step.as_str()),
        (desired, hubs) => {
            forget_dropped(below, hubs, desired);
            true
        }
    });
}

/// Whether `test` holds for the two values of some owned field that both objects have.
pub(crate) fn any_leaf(desired: &Value, live: &Value, owned: &Value, test: &impl Fn(&Value, &Value) -> bool) -> bool {
    owned.as_object().into_iter().flatten().any(|(step, below)| match (child(desired, step).0, child(live, step).0) {
        (Value::Null, _) | (_, Value::Null) => false,
        (ours, theirs) if is_leaf(below) => test(ours, theirs),
        (ours, theirs) => any_leaf(ours, theirs, below, test),
    })
}

/// A JSON pointer to the first owned field of `live` that has another value in `desired`, or none.
pub(crate) fn first_change(desired: &Value, live: &Value, owned: &Value) -> Option<String> {
    owned.as_object()?.iter().find_map(|(step, below)| {
        let (ours, (theirs, segment)) = (child(desired, step).0, child(live, step));
        let rest = match theirs {
            Value::Null => None,
            _ if is_leaf(below) => (ours != theirs).then(String::new),
            _ => first_change(ours, theirs, below),
        };
        Some(format!("/{segment}{}", rest?))
    })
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
