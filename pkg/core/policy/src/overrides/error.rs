//! Why an overrider failed, and how to put it right.

use convoy_api::{Metadata, OverridePolicy};

#[derive(Debug, thiserror::Error)]
#[error("{policy}: {field}: {fault}")]
pub struct Error {
    /// The policy's kind and name.
    pub policy: String,
    /// The overrider's path in the policy.
    pub field: String,
    pub fault: Fault,
}

impl Error {
    pub(crate) fn new(policy: &OverridePolicy, field: String, fault: Fault) -> Self {
        let policy = match (policy.metadata.namespace(), policy.metadata.name()) {
            ("", name) => format!("ClusterOverridePolicy {name}"),
            (namespace, name) => format!("OverridePolicy {namespace}/{name}"),
        };
        Self { policy, field, fault }
    }
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    #[error("{0:?} is not a JSON pointer; start it with /")]
    NotAPointer(String),
    #[error("{0} does not exist; correct the path (a / in a key is written ~1), or add the value or its parent first")]
    Missing(String),
    #[error("{path} is not an item of a list of {length}; use an index from 0, or from -1 for the last item")]
    BadIndex { path: String, length: usize },
    #[error("{0} is not an object or a list; point at a place inside one")]
    NotAContainer(String),
    #[error("{0} is not a string; point at a field that holds text")]
    NotText(String),
    #[error("the whole document cannot be removed; name a part of it")]
    RootRemoved,
    #[error("the path or the result is nested more than {} levels deep; flatten it", convoy_manifest::MAX_DEPTH)]
    TooDeep,
    #[error("the field is not valid JSON at line {line}, column {column}; correct it, or patch it as yaml")]
    NotJson { line: usize, column: usize },
    #[error("the field is not one YAML document: {0}")]
    NotYaml(Box<convoy_manifest::Error>),
    #[error("{0} is not an image reference; correct it to [registry/]repository[:tag][@digest]")]
    MalformedImage(String),
    #[error("the result at {0} is not a valid image reference; change the value, or the operator")]
    MalformedResult(String),
    #[error("{0} of container {1:?} is not a list; correct the template")]
    NotAList(&'static str, String),
    #[error("an override may not change {0}; remove this overrider")]
    IdentityChanged(&'static str),
    #[error("metadata.{0} would not be a map of strings; quote numbers and booleans")]
    MalformedMetadata(&'static str),
    #[error(transparent)]
    Expression(Box<convoy_expression::Error>),
}
