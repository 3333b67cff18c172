//! Turns a strategic merge patch into a JSON merge patch.
//!
//! The two formats differ only in directives such as `$patch`, and in the lists that a strategic merge patch merges
//! instead of replacing. The aggregated kinds have three such lists.

use serde_json::{Map, Value};

/// The lists that merge, by parent and name, with the field that identifies an item.
const MERGED_LISTS: [(&str, &str, Option<&str>); 3] = [
    ("metadata", "finalizers", None),
    ("metadata", "ownerReferences", Some("uid")),
    ("status", "conditions", Some("type")),
];

pub(super) fn to_merge_patch(mut patch: Value, current: &Value) -> Value {
    for (parent, name, key) in MERGED_LISTS {
        let Some(Value::Object(fields)) = patch.get_mut(parent) else { continue };
        let dropped = fields.remove(&format!("$deleteFromPrimitiveList/{name}"));
        let changes = fields.get(name).and_then(Value::as_array);
        if changes.is_none() && dropped.is_none() {
            continue;
        }
        let mut items = current[parent][name].as_array().cloned().unwrap_or_default();
        items.retain(|item| !dropped.iter().filter_map(Value::as_array).any(|dropped| dropped.contains(item)));
        merge_items(&mut items, changes.map_or(&[], Vec::as_slice), key);
        fields.insert(name.to_owned(), items.into());
    }
    resolve_directives(&mut patch, current);
    patch
}

fn merge_items(items: &mut Vec<Value>, changes: &[Value], key: Option<&str>) {
    if changes.iter().any(|change| change["$patch"] == "replace") {
        items.clear();
    }
    for change in changes.iter().filter(|change| change["$patch"] != "replace") {
        let same = |item: &Value| key.map_or(item == change, |key| item[key] == change[key]);
        if change["$patch"] == "delete" {
            items.retain(|item| !same(item));
        } else if let Some(item) = items.iter_mut().find(|item| same(item)) {
            json_patch::merge(item, change);
        } else {
            items.push(change.clone());
        }
    }
}

fn resolve_directives(patch: &mut Value, current: &Value) {
    let Value::Object(fields) = patch else { return };
    match fields.remove("$patch").as_ref().and_then(Value::as_str) {
        Some("delete") => return *patch = Value::Null,
        Some("replace") => {
            for name in current.as_object().into_iter().flat_map(Map::keys) {
                fields.entry(name).or_insert(Value::Null);
            }
        }
        _ => {}
    }
    fields.retain(|name, _| !name.starts_with("$setElementOrder/"));
    for (name, field) in fields {
        resolve_directives(field, &current[name]);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn lists_that_merge_keep_their_other_items() {
        let mut cluster = json!({
            "metadata": {"finalizers": ["a", "b"], "labels": {"old": "x"}},
            "spec": {"zones": ["one"]},
            "status": {"conditions": [{"type": "Ready", "status": "True", "reason": "Up"}, {"type": "Gone"}]},
        });
        let patch = json!({
            "metadata": {
                "finalizers": ["c"],
                "$deleteFromPrimitiveList/finalizers": ["a"],
                "$setElementOrder/finalizers": ["b", "c"],
                "labels": {"$patch": "replace", "new": "y"},
            },
            "spec": {"zones": ["two"]},
            "status": {"conditions": [{"type": "Ready", "status": "False"}, {"type": "Gone", "$patch": "delete"}]},
        });
        let patch = to_merge_patch(patch, &cluster);
        json_patch::merge(&mut cluster, &patch);
        let expected = json!({
            "metadata": {"finalizers": ["b", "c"], "labels": {"new": "y"}},
            "spec": {"zones": ["two"]},
            "status": {"conditions": [{"type": "Ready", "status": "False", "reason": "Up"}]},
        });
        assert_eq!(cluster, expected);
    }
}
