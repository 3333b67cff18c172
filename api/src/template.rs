//! The identity of a template: a user's object on the hub.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;

use crate::{GroupVersionKind, Metadata, ObjectMeta, OwnerReference, RawJson, TemplateReference};

/// Names one object whatever version it is read in. `namespace` is empty for a cluster-scoped one.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, Deserialize)]
pub struct TemplateId {
    pub group: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl TemplateId {
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        let group = split_api_version(api_version).0.to_owned();
        Self { group, kind: kind.to_owned(), namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn of(object: &Value) -> Self {
        let meta = &object["metadata"];
        let text = |value| Value::as_str(value).unwrap_or_default();
        Self::new(text(&object["apiVersion"]), text(&object["kind"]), text(&meta["namespace"]), text(&meta["name"]))
    }
}

impl From<&TemplateReference> for TemplateId {
    fn from(reference: &TemplateReference) -> Self {
        Self::new(&reference.api_version, &reference.kind, &reference.namespace, &reference.name)
    }
}

impl From<&crate::WorkloadReference> for TemplateId {
    fn from(reference: &crate::WorkloadReference) -> Self {
        Self::new(&reference.api_version, &reference.kind, &reference.namespace, &reference.name)
    }
}

impl fmt::Display for TemplateId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{separator}{}", self.kind, self.namespace, self.name)
    }
}

/// Group and version. The core group is empty.
pub fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

impl RawJson {
    /// Reads the API version, kind, namespace and name of a manifest without building the rest of it. Missing parts are
    /// empty.
    pub fn reference(&self) -> TemplateReference {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Head {
            api_version: String,
            kind: String,
            metadata: Names,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Names {
            namespace: String,
            name: String,
        }
        let Head { api_version, kind, metadata } = serde_json::from_str(&self.text()).unwrap_or_default();
        let Names { namespace, name } = metadata;
        TemplateReference { api_version, kind, namespace, name, ..TemplateReference::default() }
    }
}

impl TemplateReference {
    pub fn new(kind: &GroupVersionKind, meta: &ObjectMeta) -> Self {
        Self {
            api_version: kind.api_version.clone(),
            kind: kind.kind.clone(),
            namespace: meta.namespace().to_owned(),
            name: meta.name().to_owned(),
            uid: meta.uid().to_owned(),
            resource_version: meta.resource_version.clone().unwrap_or_default(),
        }
    }

    /// A controller owner reference to this object, for a dependent that should be garbage-collected with it.
    pub fn as_controller(&self) -> OwnerReference {
        OwnerReference {
            api_version: self.api_version.clone(),
            kind: self.kind.clone(),
            name: self.name.clone(),
            uid: self.uid.clone(),
            controller: Some(true),
            block_owner_deletion: Some(true),
        }
    }

    pub fn gvk(&self) -> GroupVersionKind {
        GroupVersionKind::new(&self.api_version, &self.kind)
    }
}
