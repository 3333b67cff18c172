//! The object that an update sends: the manifest, plus what the member may keep.

use std::borrow::Cow;

use crate::render::{KEY_RECORDS, metadata_map};
use convoy_api::keys;
use convoy_interpreter::Interpreter;
use serde_json::Value;

use crate::apply::manifest::SECRET_LISTS;
use crate::apply::{Manifest, ignored, managers};

/// Metadata fields that are kept from the member's object. Keeping `resourceVersion` makes the update fail if the
/// object has changed since it was read.
const MEMBERS_METADATA: [&str; 3] = ["resourceVersion", "finalizers", "ownerReferences"];

/// The labels and annotations of a leftover object. They are dropped, because an object that a Work applies again is no
/// longer left over.
const LEFTOVER_KEYS: [&str; 3] = [keys::LEFTOVER, keys::LEFTOVER_REASON, keys::LEFT_BY];

/// Whether an update to `merged` would leave the object as it is. Such an update is worth skipping, because it would
/// still call the member's admission webhooks.
pub fn changes_nothing(merged: &Value, live: &Value) -> bool {
    let names = [merged, live].into_iter().filter_map(Value::as_object).flat_map(serde_json::Map::keys);
    let mut content = names.filter(|name| !["metadata", "status"].contains(&name.as_str()));
    content.all(|name| merged[name] == live[name])
        && KEY_RECORDS.iter().all(|(map, _)| merged["metadata"][map] == live["metadata"][map])
}

impl Manifest<'_> {
    pub fn merged_with(&self, live: &Value, interpreter: &Interpreter) -> Result<Value, convoy_interpreter::Error> {
        let mut merged = self.desired.clone();
        let metadata = &live["metadata"];
        for field in MEMBERS_METADATA.into_iter().filter(|field| !metadata[field].is_null()) {
            merged["metadata"][field] = metadata[field].clone();
        }
        for (map, record) in KEY_RECORDS {
            let once_ours: Vec<_> = metadata["annotations"][record].as_str().unwrap_or_default().split(',').collect();
            for (key, value) in metadata[map].as_object().into_iter().flatten() {
                if !once_ours.contains(&key.as_str()) && !LEFTOVER_KEYS.contains(&key.as_str()) {
                    metadata_map(&mut merged, map).entry(key).or_insert_with(|| value.clone());
                }
            }
        }
        let live = &*self.without_dropped_secrets(live);
        let is_adoption = self.last.is_none() && metadata["labels"][keys::MANAGED].is_null();
        managers::keep_controllers_fields(&mut merged, live, is_adoption);
        managers::keep_restart(&mut merged, live);
        if self.has_same_replicas() && managers::is_autoscaled(live) && merged["spec"].is_object() {
            merged["spec"]["replicas"] = live["spec"]["replicas"].clone();
        }
        interpreter.retain(&mut merged, live)?;
        for pointer in self.ignored {
            ignored::keep(&mut merged, live, pointer);
        }
        Ok(merged)
    }

    fn has_same_replicas(&self) -> bool {
        let replicas = self.desired["spec"]["replicas"].as_i64();
        self.was_applied(self.last.as_ref()) || self.last.as_ref().is_some_and(|last| last.replicas == replicas)
    }

    /// A ServiceAccount keeps the Secrets that its member added. The lists have one manager, so only the receipt can tell
    /// those from the ones that an earlier manifest named.
    fn without_dropped_secrets<'a>(&self, live: &'a Value) -> Cow<'a, Value> {
        let mut live = Cow::Borrowed(live);
        for name in self.last.iter().flat_map(|last| &last.secrets) {
            for list in SECRET_LISTS {
                if let Some(Value::Array(entries)) = live.to_mut().get_mut(list) {
                    entries.retain(|entry| entry["name"] != *name);
                }
            }
        }
        live
    }
}

#[cfg(test)]
mod tests {
    use convoy_api::{RawJson, Work};
    use serde_json::json;

    use super::*;

    #[test]
    fn keys_that_the_template_dropped_go_and_the_members_own_stay() {
        let work = Work::default();
        let template =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c", "labels": {"team": "till"}}});
        let live = json!({
            "metadata": {
                "resourceVersion": "7",
                "finalizers": ["example.test/keep"],
                "labels": {"team": "drifted", "season": "winter", "local": "mine"},
                "annotations": {keys::MANAGED_LABELS: "season,team"},
            },
            "data": {"dropped": "x"},
        });
        let manifest = Manifest::new(&work, &RawJson::from(&template)).unwrap();
        let merged = manifest.merged_with(&live, &Interpreter::default()).unwrap();
        assert_eq!(merged["metadata"]["labels"], json!({"team": "till", "local": "mine", keys::MANAGED: "true"}));
        assert_eq!(merged["metadata"]["finalizers"], json!(["example.test/keep"]));
        assert_eq!((&merged["metadata"]["resourceVersion"], &merged["data"]), (&json!("7"), &Value::Null));
    }
}
