//! JSON of no fixed shape.

use std::borrow::Cow;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::packing;

/// A JSON object kept as text, which takes a fraction of a parsed tree's memory.
#[derive(Clone, Deserialize)]
#[serde(from = "Box<RawValue>")]
pub struct RawJson(Form);

#[derive(Clone)]
enum Form {
    Plain(Arc<RawValue>),
    Packed(Arc<[u8]>),
}

impl RawJson {
    pub fn text(&self) -> Cow<'_, str> {
        match &self.0 {
            Form::Plain(raw) => raw.get().into(),
            Form::Packed(bytes) => packing::unpack(bytes).into(),
        }
    }

    /// Fails only for nesting deeper than 128 levels, or a number that no `f64` holds.
    pub fn parse(&self) -> serde_json::Result<Value> {
        serde_json::from_str(&self.text())
    }

    /// The same JSON, compressed. Use it for values that are kept for a long time and seldom read.
    #[must_use]
    pub fn packed(&self) -> Self {
        Self(Form::Packed(packing::pack(&self.text()).into()))
    }
}

impl From<Box<RawValue>> for RawJson {
    fn from(raw: Box<RawValue>) -> Self {
        Self(Form::Plain(raw.into()))
    }
}

impl From<&Value> for RawJson {
    fn from(value: &Value) -> Self {
        serde_json::value::to_raw_value(value).expect("a JSON value serializes").into()
    }
}

impl Serialize for RawJson {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Form::Plain(raw) => raw.serialize(serializer),
            Form::Packed(bytes) => {
                RawValue::from_string(packing::unpack(bytes)).map_err(serde::ser::Error::custom)?.serialize(serializer)
            }
        }
    }
}

/// The API server escapes characters that serde does not, so different texts may be the same value.
impl PartialEq for RawJson {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text() || matches!((self.parse(), other.parse()), (Ok(a), Ok(b)) if a == b)
    }
}

/// Prints only the length, because the text may be a Secret.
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

/// A hash for detecting changes. It is stored on the hub, so it must stay the same between releases; otherwise an
/// upgrade would make every object look changed.
pub fn fingerprint(value: &Value) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(value.to_string().as_bytes()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]
        #[test]
        fn packing_changes_nothing(text in ".{0,200}", repeats in 0..400_usize) {
            let value = json!({"kind": "Deployment", "data": text.repeat(repeats)});
            let packed = RawJson::from(&value).packed();
            prop_assert_eq!(serde_json::to_string(&packed).unwrap(), value.to_string());
            prop_assert_eq!(packed.parse().unwrap(), value);
        }
    }
}
