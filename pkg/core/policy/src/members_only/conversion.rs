//! Converts a custom object on the hub, where its CRD's own webhook does not run.
//!
//! Only that webhook knows how the fields of two versions relate. With the strategy `None`, the API server would drop each
//! field that the other version lacks. Here such a field waits in an annotation, and returns with its version.

use convoy_api::loose::text;
use convoy_api::{keys, split_api_version};
use serde_json::{Map, Value, json};

use super::{parsed_annotation, set_annotation};

const NOT_CONTENT: [&str; 4] = ["apiVersion", "kind", "metadata", "status"];

#[derive(Debug, thiserror::Error)]
#[error(
    "it has fields of version {written} that {read} lacks, and the hub does not run its CRD's conversion webhook; select \
     it as {written} in the policy, or write it as {read} and remove its annotation {}",
    keys::UNCONVERTED
)]
pub struct Unconverted {
    written: String,
    read: String,
}

/// Fails for an object that was read in a version which has no place for some of its fields.
pub fn check_whole(object: &Value) -> Result<(), Unconverted> {
    if object["metadata"]["annotations"][keys::UNCONVERTED].is_null() {
        return Ok(());
    }
    let waiting = parsed_annotation(object, keys::UNCONVERTED);
    match waiting.as_object().and_then(|versions| versions.keys().next()) {
        Some(written) => Err(Unconverted { written: written.clone(), read: version_of(object).to_owned() }),
        None => Ok(()),
    }
}

fn version_of(object: &Value) -> &str {
    split_api_version(text(&object["apiVersion"])).1
}

pub fn convert(object: &mut Value, api_version: &str, crd: &Value) {
    let (from, to) = (version_of(object).to_owned(), split_api_version(api_version).1);
    let schema = |name: &str| {
        let mut versions = crd["spec"]["versions"].as_array().into_iter().flatten();
        versions.find(|version| version["name"] == name).map_or(&Value::Null, |it| &it["schema"]["openAPIV3Schema"])
    };
    let mut waiting = parsed_annotation(object, keys::UNCONVERTED).as_object().cloned().unwrap_or_default();
    let mut unknown = Map::new();
    take_unknown(object, [schema(&from), schema(to)], "", &mut unknown);
    waiting.remove(&from);
    waiting.extend((!unknown.is_empty()).then(|| (from, unknown.into())));
    for (pointer, value) in waiting.remove(to).and_then(|it| it.as_object().cloned()).unwrap_or_default() {
        let (parent, name) = pointer.rsplit_once('/').unwrap_or_default();
        if let Some(Value::Object(fields)) = object.pointer_mut(parent) {
            fields.entry(name.replace("~1", "/").replace("~0", "~")).or_insert(value);
        }
    }
    set_annotation(object, keys::UNCONVERTED, (!waiting.is_empty()).then(|| json!(waiting).to_string()));
    object["apiVersion"] = api_version.into();
}

fn schema_of<'a>(parent: &'a Value, field: &str) -> &'a Value {
    parent["properties"].get(field).unwrap_or(&parent["additionalProperties"])
}

/// Moves what the API server would prune under the schema `to` into `found`. A default is dropped, since it comes back.
fn take_unknown(value: &mut Value, [from, to]: [&Value; 2], pointer: &str, found: &mut Map<String, Value>) {
    match value {
        Value::Object(fields) => fields.retain(|name, field| {
            let pointer = format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1"));
            let (own, other) = (schema_of(from, name), schema_of(to, name));
            let is_resource = pointer.rfind('/') == Some(0) || to["x-kubernetes-embedded-resource"] == true;
            if is_resource && NOT_CONTENT.contains(&name.as_str()) {
                return true;
            }
            if other.is_object() {
                take_unknown(field, [own, other], &pointer, found);
            }
            let is_known = !other.is_null() || to["x-kubernetes-preserve-unknown-fields"] == true;
            if !is_known && own["default"] != *field {
                found.insert(pointer, field.take());
            }
            is_known
        }),
        Value::Array(items) if to["items"].is_object() => {
            for (index, item) in items.iter_mut().enumerate() {
                take_unknown(item, [&from["items"], &to["items"]], &format!("{pointer}/{index}"), found);
            }
        }
        _ => {}
    }
}
