//! The labels and annotations by which a member object names its origin.

use convoy_api::{Metadata, ObjectMeta, keys};
use serde_json::{Map, Value};

/// The two maps of an object's metadata, each with the annotation that records the keys that Convoy set in it.
pub const KEY_RECORDS: [(&str, &str); 2] =
    [("labels", keys::MANAGED_LABELS), ("annotations", keys::MANAGED_ANNOTATIONS)];

const LABELS: [&str; 8] = [
    keys::WORK_NAMESPACE,
    keys::WORK_NAME,
    keys::MANAGED,
    keys::WORK_ID,
    keys::BINDING_ID,
    keys::CLUSTER_BINDING_ID,
    keys::POLICY_ID,
    keys::CLUSTER_POLICY_ID,
];

const ANNOTATIONS: [&str; 12] = [
    keys::POLICY_NAMESPACE,
    keys::POLICY_NAME,
    keys::CLUSTER_POLICY_NAME,
    keys::BINDING_NAMESPACE,
    keys::BINDING_NAME,
    keys::CLUSTER_BINDING_NAME,
    keys::WORK_NAMESPACE,
    keys::WORK_NAME,
    keys::TEMPLATE_UID,
    keys::TEMPLATE_GENERATION,
    keys::MANAGED_LABELS,
    keys::MANAGED_ANNOTATIONS,
];

/// The `labels` or `annotations` of a JSON object, made if missing or malformed.
pub fn metadata_map<'a>(object: &'a mut Value, name: &str) -> &'a mut Map<String, Value> {
    let metadata = fields(object).entry("metadata").or_insert(Value::Null);
    fields(fields(metadata).entry(name).or_insert(Value::Null))
}

fn fields(value: &mut Value) -> &mut Map<String, Value> {
    match value {
        Value::Object(fields) => fields,
        other => {
            *other = Map::new().into();
            fields(other)
        }
    }
}

/// Records the manifest's label and annotation keys in two annotations, so that a later update can tell a key that the
/// template dropped from a key that the member added.
pub fn record_managed_keys(manifest: &mut Value) {
    for (_, record) in KEY_RECORDS {
        metadata_map(manifest, "annotations").insert(record.to_owned(), Value::Null);
    }
    for (map, record) in KEY_RECORDS {
        let listed = metadata_map(manifest, map).keys().map(String::as_str).collect::<Vec<_>>().join(",");
        metadata_map(manifest, "annotations").insert(record.to_owned(), listed.into());
    }
}

/// Removes Convoy's bookkeeping labels and annotations, for example from an object that is left behind in its member.
pub fn remove_bookkeeping(object: &mut Value) {
    metadata_map(object, "labels").retain(|key, _| !LABELS.contains(&key.as_str()));
    metadata_map(object, "annotations")
        .retain(|key, _| !ANNOTATIONS.contains(&key.as_str()) && key != keys::CONFLICT_RESOLUTION);
    fields(&mut object["metadata"]).retain(|_, value| value.as_object().is_none_or(|map| !map.is_empty()));
}

/// Adds the label and annotations that say which Work owns the manifest. With `in_labels`, the Work is also named in
/// labels, as Karmada 1.9 expects, provided that the names fit in a label value.
pub fn name_work(manifest: &mut Value, work: &ObjectMeta, in_labels: bool) {
    const LONGEST_LABEL: usize = 63;
    let names = [(keys::WORK_NAMESPACE, work.namespace()), (keys::WORK_NAME, work.name())];
    let entries = || names.map(|(key, name)| (key.to_owned(), Value::from(name)));
    metadata_map(manifest, "labels").insert(keys::MANAGED.into(), "true".into());
    if in_labels && names.iter().all(|(_, name)| name.len() <= LONGEST_LABEL) {
        metadata_map(manifest, "labels").extend(entries());
    }
    metadata_map(manifest, "annotations").extend(entries());
    record_managed_keys(manifest);
}
