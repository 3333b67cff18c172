//! The cached form of an object of any kind: a template on the hub, or its copy in a member.

use convoy_api::{ObjectMeta, RawJson, fingerprint};
use serde_json::Value;

use super::Cached;
use crate::{Error, RawObject, Resource};

#[derive(Debug)]
pub struct Document {
    pub meta: ObjectMeta,
    /// Of everything but the metadata and the status.
    pub content_hash: String,
    json: RawJson,
}

impl Document {
    /// The whole object, with `apiVersion` and `kind`.
    pub fn value(&self) -> Value {
        // It was parsed once already, on its way in.
        self.json.parse().unwrap_or_default()
    }

    /// The object to edit and send back. Its cached `managedFields` are partial; with none, the server keeps its own.
    pub fn to_replace(&self) -> Value {
        let mut object = self.value();
        object["metadata"].as_object_mut().into_iter().for_each(|metadata| _ = metadata.remove("managedFields"));
        object
    }

    /// False if only the status or the bookkeeping of the API server differs.
    pub fn same_apart_from_status(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.meta, &other.meta);
        self.content_hash == other.content_hash
            && (&ours.uid, ours.generation, &ours.deletion_timestamp)
                == (&theirs.uid, theirs.generation, &theirs.deletion_timestamp)
            && (&ours.labels, &ours.annotations) == (&theirs.labels, &theirs.annotations)
    }
}

impl Cached for Document {
    fn decode(raw: &RawObject, resource: &Resource) -> Result<Self, Error> {
        let mut fields: serde_json::Map<String, Value> = raw.decode()?;
        let (mut metadata, status) = (fields.remove("metadata").unwrap_or_default(), fields.remove("status"));
        // The items of a list of a built-in kind come without these two.
        fields.insert("apiVersion".into(), resource.api_version.as_str().into());
        fields.insert("kind".into(), resource.kind.as_str().into());
        let mut object = Value::Object(fields);
        let content_hash = fingerprint(&object);
        if let Some(Value::Array(managers)) = metadata.get_mut("managedFields") {
            // Applying needs the server-side appliers. Rendering a Service needs to know who set its node ports.
            let is_service = resource.api_version == "v1" && resource.kind == "Service";
            managers.retain(|manager| is_service || manager["operation"] == "Apply");
        }
        object["metadata"] = metadata;
        if let Some(status) = status {
            object["status"] = status;
        }
        Ok(Self { meta: raw.meta.clone(), content_hash, json: RawJson::from(&object) })
    }
}
