//! The cached form of an object of any kind: a template on the hub, or its copy in a member.

use convoy_api::{ObjectMeta, RawJson, fingerprint};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Cached;
use crate::{Error, RawObject, Resource};

#[derive(Debug)]
pub struct Unstructured {
    pub meta: ObjectMeta,
    /// A hash of everything but the metadata and the status.
    pub content_hash: String,
    json: RawJson,
}

impl Unstructured {
    /// The whole object, with `apiVersion` and `kind`.
    pub fn value(&self) -> Value {
        // This cannot fail, because the JSON was parsed when the object entered the cache.
        self.json.parse().unwrap_or_default()
    }

    /// The object in a form to edit and send back. `managedFields` is removed, because the cached list may be partial, and
    /// the API server keeps its own list when a request has none.
    pub fn to_replace(&self) -> Value {
        let mut object = self.value();
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata.remove("managedFields");
        }
        object
    }

    /// True if the objects are equal, or differ only in their status or in the API server's bookkeeping.
    pub fn same_apart_from_status(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.meta, &other.meta);
        self.content_hash == other.content_hash
            && (&ours.uid, ours.generation, &ours.deletion_timestamp)
                == (&theirs.uid, theirs.generation, &theirs.deletion_timestamp)
            && (&ours.labels, &ours.annotations) == (&theirs.labels, &theirs.annotations)
    }
}

impl Cached for Unstructured {
    fn decode(raw: &RawObject, resource: &Resource) -> Result<Self, Error> {
        let PackedUnstructured { content_hash, json } = PackedUnstructured::decode(raw, resource)?;
        Ok(Self { meta: raw.meta.clone(), content_hash, json })
    }
}

/// An [`Unstructured`] in a fraction of the memory. Each read parses the metadata again, so this suits only a cache
/// that is not indexed or scanned.
pub struct PackedUnstructured {
    content_hash: String,
    json: RawJson,
}

impl PackedUnstructured {
    pub fn open(&self) -> Unstructured {
        let meta = RawObject::new(self.json.clone()).map(|raw| raw.meta).unwrap_or_default();
        Unstructured { meta, content_hash: self.content_hash.clone(), json: self.json.clone() }
    }
}

impl Cached for PackedUnstructured {
    fn decode(raw: &RawObject, resource: &Resource) -> Result<Self, Error> {
        // Most of `managedFields` is dropped to save memory. A Service keeps all its managers, because rendering needs
        // to know who set its node ports.
        let text = raw.json.text();
        let is_service = resource.api_version == "v1" && resource.kind == "Service";
        let is_copy = raw.meta.labels.as_ref().is_some_and(|labels| labels.contains_key(convoy_api::keys::MANAGED));
        let text = if is_service { text } else { with_fewer_managers(&text, is_copy)?.into() };
        let mut fields: serde_json::Map<String, Value> = serde_json::from_str(&text)?;
        let (metadata, status) = (fields.remove("metadata").unwrap_or_default(), fields.remove("status"));
        // The items of a list of a built-in kind come without these two.
        fields.insert("apiVersion".into(), resource.api_version.as_str().into());
        fields.insert("kind".into(), resource.kind.as_str().into());
        let mut object = Value::Object(fields);
        let content_hash = fingerprint(&object);
        object["metadata"] = metadata;
        if let Some(status) = status {
            object["status"] = status;
        }
        Ok(Self { content_hash, json: RawJson::from(&object).packed() })
    }
}

/// Removes the field managers that do not use server-side apply. A copy that something in its member has written to keeps
/// them all, because an update must tell who wrote what.
///
/// This works on the text, because as a parsed tree those entries would be the greater part of most objects.
fn with_fewer_managers(text: &str, is_copy: bool) -> serde_json::Result<String> {
    #[derive(Deserialize)]
    struct Head<'a> {
        #[serde(borrow)]
        metadata: Managed<'a>,
    }
    #[derive(Deserialize)]
    struct Managed<'a> {
        #[serde(borrow, rename = "managedFields")]
        managers: Option<&'a RawValue>,
    }
    #[derive(Deserialize)]
    struct Manager {
        operation: String,
        #[serde(default, rename = "manager")]
        name: String,
        subresource: Option<String>,
    }
    let Some(all) = serde_json::from_str::<Head<'_>>(text)?.metadata.managers else { return Ok(text.to_owned()) };
    let entries: Vec<&RawValue> = serde_json::from_str(all.get())?;
    let read =
        entries.into_iter().filter_map(|entry| Some((entry, serde_json::from_str::<Manager>(entry.get()).ok()?)));
    let managers: Vec<_> = read.collect();
    let is_members =
        |it: &Manager| it.subresource.as_deref() != Some("status") && !convoy_api::is_hubs_manager(&it.name);
    if is_copy && managers.iter().any(|(_, manager)| is_members(manager)) {
        return Ok(text.to_owned());
    }
    let kept: Vec<_> = managers.iter().filter(|(_, it)| it.operation == "Apply").map(|(entry, _)| entry).collect();
    let start = all.get().as_ptr().addr() - text.as_ptr().addr();
    Ok([&text[..start], &serde_json::to_string(&kept)?, &text[start + all.get().len()..]].concat())
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_appliers_among_the_field_managers_are_kept() {
        let managers = json!([{"manager": "edit", "operation": "Update"}, {"manager": "flux", "operation": "Apply"}]);
        let object = json!({"data": {"ø": managers}, "metadata": {"name": "prices", "managedFields": managers}});
        let raw = RawObject::new(RawJson::from(&object)).unwrap();
        let document = PackedUnstructured::decode(&raw, &Resource::of::<ConfigMap>()).unwrap().open();
        assert_eq!(document.value()["metadata"]["managedFields"], json!([managers[1]]));
        assert_eq!((&document.value()["data"], &document.meta), (&object["data"], &raw.meta));
    }

    #[test]
    fn a_copy_keeps_all_its_managers_once_its_member_has_written_to_it() {
        for (subresource, expected) in [(json!("status"), 0), (json!("scale"), 2), (Value::Null, 2)] {
            let other = json!({"manager": "controller", "operation": "Update", "subresource": subresource});
            let managers = json!([{"manager": "convoy", "operation": "Update"}, other]);
            let object =
                json!({"metadata": {"labels": {convoy_api::keys::MANAGED: "true"}, "managedFields": managers}});
            let raw = RawObject::new(RawJson::from(&object)).unwrap();
            let document = PackedUnstructured::decode(&raw, &Resource::of::<ConfigMap>()).unwrap().open();
            assert_eq!(document.value()["metadata"]["managedFields"].as_array().unwrap().len(), expected);
        }
    }
}
