//! What can be wrong with a source of manifests, and how to put it right.

use std::io;

use crate::{MAX_BYTES, MAX_COPIED_BYTES, MAX_DEPTH};

/// A fault, and the file and position where it lies.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {fault}")]
pub struct Error {
    pub place: String,
    pub fault: Fault,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    #[error("cannot be read: {0}; check the path and its permissions")]
    Unreadable(io::Error),
    #[error("is not UTF-8 text; save it as UTF-8")]
    NotUtf8,
    #[error("is for kustomize; run `kubectl kustomize` on its directory, and pipe the result to `-f -`")]
    Kustomization,
    #[error("holds no .yaml, .yml or .json file; name a file, or add -R to look in subdirectories")]
    EmptyDirectory,
    #[error("is larger than {} MiB; split it into several files", MAX_BYTES >> 20)]
    TooLarge,
    #[error("is nested more than {MAX_DEPTH} levels deep; flatten it")]
    TooDeep,
    #[error("aliases expand to more than {} MiB; use fewer of them, or split the file", MAX_COPIED_BYTES >> 20)]
    TooManyAliases,
    #[error("invalid YAML: {0}; check the indentation (spaces only) and the quotes")]
    Yaml(String),
    #[error("invalid JSON: {0}; check the commas, quotes and brackets")]
    Json(String),
    #[error("a key appears twice; remove one, or put a line with --- between two objects")]
    RepeatedKey,
    #[error("a key is not plain text; quote it, and render any {{{{ template }}}} first")]
    ComplexKey,
    #[error("<< takes a mapping or a list of mappings; correct it, or quote the key")]
    BadMerge,
    #[error("an alias stands inside its own anchor; write the value out")]
    CircularAlias,
    #[error("JSON has no infinity or NaN; quote the value")]
    NotFinite,
    #[error("a !!binary value is not base64; encode it, or remove the tag")]
    NotBase64,
    #[error("holds more than one document; keep only one")]
    SeveralDocuments,
    #[error("is not an object; write each manifest as a mapping with apiVersion and kind")]
    NotAnObject,
    #[error("{0} is missing or is not a string; set it")]
    Missing(&'static str),
    #[error("items is not a list; write the objects as a list")]
    BadItems,
}

impl Fault {
    pub(crate) fn at(self, place: impl Into<String>) -> Error {
        Error { place: place.into(), fault: self }
    }
}

/// A fault on one line of a text whose name is not yet known.
pub(crate) struct LineFault {
    pub line: usize,
    pub fault: Fault,
}

impl LineFault {
    pub fn within(self, source_name: &str) -> Error {
        self.fault.at(format!("{source_name}, line {}", self.line))
    }
}
