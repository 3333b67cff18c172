//! JSON of no fixed shape.

use std::borrow::Cow;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

/// A JSON object kept as text, which takes a fraction of a parsed tree's memory.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RawJson(Arc<RawValue>);

impl RawJson {
    pub fn text(&self) -> &str {
        self.0.get()
    }

    /// Fails only for nesting deeper than 128 levels, or a number that no `f64` holds.
    pub fn parse(&self) -> serde_json::Result<Value> {
        serde_json::from_str(self.text())
    }
}

impl From<&Value> for RawJson {
    fn from(value: &Value) -> Self {
        Self(serde_json::value::to_raw_value(value).expect("a JSON value serializes").into())
    }
}

/// The API server escapes characters that serde does not, so different texts may be the same value.
impl PartialEq for RawJson {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text() || matches!((self.parse(), other.parse()), (Ok(a), Ok(b)) if a == b)
    }
}

/// The text may be a Secret.
impl std::fmt::Debug for RawJson {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "RawJson({} bytes)", self.text().len())
    }
}

impl JsonSchema for RawJson {
    fn schema_name() -> Cow<'static, str> {
        "RawJson".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}

/// The value of a patch operation. Null stands for none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PatchValue(pub Value);

impl JsonSchema for PatchValue {
    fn schema_name() -> Cow<'static, str> {
        "PatchValue".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-preserve-unknown-fields": true})
    }
}

/// A hash for noticing change. It is stored on the hub, so it must stay the same between releases.
pub fn fingerprint(value: &Value) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(value.to_string().as_bytes()))
}
