//! Small edits to JSON that has not been validated against a schema yet. A value of the wrong type is never replaced,
//! so that validation can still reject it.

use convoy_api::keys::ScopedKeys;
use serde_json::{Map, Value};

pub fn items_mut<'a>(object: &'a mut Value, pointer: &str) -> &'a mut [Value] {
    object.pointer_mut(pointer).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
}

/// Whether a field is absent, or holds the zero value that a Go client sends for an absent field.
pub fn is_unset(value: &Value) -> bool {
    value.is_null()
        || *value == ""
        || *value == 0
        || *value == false
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(Map::is_empty)
}

pub fn set(object: &mut Value, field: &str, value: impl Into<Value>) {
    if let Value::Object(fields) = object {
        fields.insert(field.to_owned(), value.into());
    }
}

/// Sets a field that is absent or an empty string.
pub fn fill(object: &mut Value, field: &str, value: impl Into<Value>) {
    if object[field].is_null() || object[field] == "" {
        set(object, field, value);
    }
}

/// Returns the field, first setting it to `empty` if it is absent. `None` if `object` is not an object.
pub fn entry<'a>(object: &'a mut Value, field: &str, empty: impl Into<Value>) -> Option<&'a mut Value> {
    Some(object.as_object_mut()?.entry(field).or_insert_with(|| empty.into()))
}

/// Removes null fields, as the API server does. Manifests, reported statuses and patch values have no schema, so they
/// keep their nulls.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                drop_nulls(item);
            }
        }
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            let is_patch = fields.contains_key("path") || fields.contains_key("subPath");
            for (name, field) in fields {
                let is_opaque = matches!(name.as_str(), "manifests" | "aggregatedStatus" | "manifestStatuses")
                    || (is_patch && name == "value");
                if !is_opaque {
                    drop_nulls(field);
                }
            }
        }
        _ => {}
    }
}

pub fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

/// Picks the keys for the object's kind, from those of a namespaced kind and of its cluster-scoped variant.
pub fn keys_of(object: &Value, variants: &'static [ScopedKeys; 2]) -> &'static ScopedKeys {
    &variants[usize::from(object["kind"] == variants[1].kind)]
}

pub fn label<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["labels"][key].as_str().filter(|value| !value.is_empty())
}

pub fn set_label(object: &mut Value, key: &str, value: &str) {
    if let Some(labels) = entry(object, "metadata", Map::new()).and_then(|meta| entry(meta, "labels", Map::new())) {
        set(labels, key, value);
    }
}

/// Gives the object a permanent id label if it has none. An update that omits the label, as `kubectl replace` does,
/// keeps the stored id.
pub fn ensure_id(object: &mut Value, old: Option<&Value>, key: &str, fresh: &str) {
    if label(object, key).is_none() {
        set_label(object, key, old.and_then(|old| label(old, key)).unwrap_or(fresh));
    }
}

/// In a namespaced policy, a resource selector's namespace defaults to the policy's own.
pub fn fill_selector_namespaces(policy: &mut Value) {
    let namespace = policy["metadata"]["namespace"].clone();
    if !is_unset(&namespace) {
        for selector in items_mut(policy, "/spec/resourceSelectors") {
            fill(selector, "namespace", namespace.clone());
        }
    }
}
