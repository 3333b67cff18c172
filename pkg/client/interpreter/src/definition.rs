//! The part of a CRD that is cached: its `scale` subresources. Its schemas, which can take megabytes, are not decoded.

use convoy_interpreter::Scale;
use convoy_runtime::{Cached, Error, RawObject, Resource};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub struct Definition {
    pub scales: Vec<Scale>,
}

#[derive(Deserialize, Serialize)]
struct Outline {
    spec: Spec,
}

#[derive(Deserialize, Serialize)]
struct Spec {
    group: String,
    names: Value,
    versions: Vec<Version>,
}

#[derive(Deserialize, Serialize)]
struct Version {
    name: String,
    #[serde(default)]
    subresources: Value,
}

impl Cached for Definition {
    fn decode(raw: &RawObject, _: &Resource) -> Result<Self, Error> {
        Ok(Self { scales: Scale::of_definition(&json!(raw.decode::<Outline>()?)) })
    }
}
