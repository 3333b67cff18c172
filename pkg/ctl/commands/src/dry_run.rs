//! A template as the hub would store it after `kubectl apply`, so that the server's defaults are not taken for changes.

use convoy_preview::InputObject;
use convoy_runtime::{Client, Key, Resource};
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method};
use serde_json::{Map, Value, json};

use crate::hub::failed;
use crate::{Error, Hub};

impl Hub {
    /// Replaces the object with the result of a server-side dry run. An object whose namespace or CRD does not exist
    /// yet stays as it was written.
    pub(crate) async fn dry_run(&self, entry: &mut InputObject) -> Result<(), Error> {
        let Some(resource) = self.catalog.resource(&entry.kind()) else {
            let problem = format!("apiVersion: the hub does not serve {}; correct it, or add its CRD", entry.kind());
            return if entry.is_of_new_kind { Ok(()) } else { Err(entry.error(problem).into()) };
        };
        let live = self.get(resource, &entry.id).await?;
        match self.apply(resource, entry, live.as_ref()).await {
            Ok(stored) => entry.object = stored,
            Err(error) if error.is_not_found() => {}
            Err(error) if matches!(error.code(), Some(400 | 422 | 500)) => {
                // The server's message may quote the object, so it is not shown for a Secret.
                let hidden = "the hub refuses it; `kubectl apply --dry-run=server` says why, and may show its values";
                return Err(if entry.id.kind == "Secret" { entry.error(hidden) } else { entry.error(error) }.into());
            }
            Err(error) => return Err(failed(format!("make a dry run of {}", entry.id))(error)),
        }
        if live.is_none() {
            // The uid from a dry run is not the one that the object will get, and the scheduler breaks ties by uid.
            entry.object["metadata"]["uid"] = Value::Null;
        }
        Ok(())
    }

    /// Uses client-side or server-side apply, whichever was used on the object before, because that decides which of
    /// the fields that the manifest no longer has are removed.
    async fn apply(
        &self,
        resource: &Resource,
        entry: &InputObject,
        live: Option<&Value>,
    ) -> Result<Value, convoy_runtime::Error> {
        let mut wanted = entry.object.clone();
        let live = live.unwrap_or(&Value::Null);
        if let Some(Value::Object(meta)) = wanted.get_mut("metadata") {
            meta.retain(|key, _| {
                !["creationTimestamp", "managedFields", "resourceVersion", "uid"].contains(&key.as_str())
            });
        }
        let last = live["metadata"]["annotations"][convoy_api::keys::LAST_APPLIED]
            .as_str()
            .and_then(|text| text.parse::<Value>().ok());
        let mut managers = live["metadata"]["managedFields"].as_array().into_iter().flatten();
        let applier = managers.find(|manager| manager["operation"] == "Apply" && manager["subresource"].is_null());
        let applier = applier.and_then(|manager| manager["manager"].as_str());

        let (content_type, options, body) = if let (Some(last), None) = (last, applier) {
            ("application/merge-patch+json", String::new(), three_way(&last, &wanted, live).unwrap_or(json!({})))
        } else {
            let manager = applier.unwrap_or("kubectl");
            let manager = percent_encoding::utf8_percent_encode(manager, percent_encoding::NON_ALPHANUMERIC);
            ("application/apply-patch+yaml", format!("&force=true&fieldManager={manager}"), wanted)
        };
        let path = resource.path(&Key::new(&entry.id.namespace, &entry.id.name));
        let path = format!("{path}?dryRun=All&fieldValidation=Strict{options}");
        let mut request = Client::request(Method::PATCH, &path, &body)?;
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        Ok(serde_json::from_slice(&Client::successful(self.client.send(request).await?)?)?)
    }
}

/// The merge patch that sets what is `wanted` and removes what was `last` applied and is wanted no more.
fn three_way(last: &Value, wanted: &Value, live: &Value) -> Option<Value> {
    let Value::Object(fields) = wanted else {
        return (last != wanted || !includes(live, wanted)).then(|| wanted.clone());
    };
    let mut patch = Map::new();
    for (key, old) in last.as_object().into_iter().flatten().filter(|(key, _)| !fields.contains_key(*key)) {
        // Others may have added to a map, as the hub does to labels, and their entries stay.
        let is_shared = old.is_object() && ["labels", "annotations"].contains(&key.as_str());
        let removal = if is_shared { three_way(old, &json!({}), &json!({})) } else { Some(Value::Null) };
        patch.extend(removal.map(|removal| (key.clone(), removal)));
    }
    patch.extend(fields.iter().filter_map(|(key, new)| Some((key.clone(), three_way(&last[key], new, &live[key])?))));
    (!patch.is_empty() || !live.is_object()).then(|| patch.into())
}

fn includes(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(key, field)| includes(&live[key], field)),
        (Value::Array(present), Value::Array(items)) => {
            items.iter().all(|item| present.iter().any(|found| includes(found, item)))
        }
        _ => live == wanted,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_removes_what_the_file_dropped_and_leaves_what_others_added() {
        let last = json!({"metadata": {"labels": {"tier": "gold"}}, "spec": {"paused": true, "ports": [{"port": 80}]}});
        let live = json!({
            "metadata": {"labels": {"tier": "gold", "claim": "1"}},
            "spec": {"paused": true, "ports": [{"port": 80, "protocol": "TCP"}]},
        });
        assert_eq!(three_way(&last, &last, &live), None);
        let wanted = json!({"metadata": {}, "spec": {"ports": [{"port": 80}]}});
        let patch = json!({"metadata": {"labels": {"tier": null}}, "spec": {"paused": null}});
        assert_eq!(three_way(&last, &wanted, &live), Some(patch));
    }

    #[test]
    fn a_patch_undoes_an_edit_that_was_made_beside_the_file() {
        let file = json!({"spec": {"replicas": 2}});
        assert_eq!(three_way(&file, &file, &json!({"spec": {"replicas": 5}})), Some(file));
    }
}
