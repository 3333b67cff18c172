//! Builds the objects that consumers get: copies of the recorded EndpointSlices, and the ports of a derived Service.

use std::sync::Arc;

use convoy_api::{
    Cluster, ImportSpec, ImportedPort, Metadata, MultiClusterServiceSpec, RawJson, SystemWork, Work, fingerprint, keys,
};
use serde_json::{Value, json};

use crate::records::{EXPORTED, SHARED, serves, with_metadata};
use crate::{SLICE_KIND, SLICE_VERSION, Service, is_alive, manifest_of};

/// Leaves room for the prefix of an imported slice, and for the suffix of its Work's name.
const MAX_NAME: usize = 220;

/// The slice of each record whose provider is alive, with the name that its copies get.
fn offered<'a>(
    records: &'a [Arc<Work>],
    purpose: &'a str,
    fleet: &'a [Arc<Cluster>],
) -> impl Iterator<Item = (&'a Work, String, Value)> {
    records.iter().filter(move |record| serves(record, purpose)).filter_map(|record| {
        fleet.iter().find(|cluster| cluster.metadata.name() == record.cluster()).filter(|cluster| is_alive(cluster))?;
        let slice = manifest_of(record)?.parse().ok()?;
        Some((&**record, copy_name(record.cluster(), slice["metadata"]["name"].as_str()?, fleet), slice))
    })
}

/// The name of a slice's copies, normally `PROVIDER-SLICE`. A hash is appended if that is too long, or if it could
/// collide: slice `x` of `eu-west` and slice `west-x` of `eu` would get the same name.
fn copy_name(provider: &str, slice: &str, fleet: &[Arc<Cluster>]) -> String {
    let mut name = format!("{provider}-{slice}");
    let is_stem =
        |other: &Arc<Cluster>| provider.strip_prefix(other.metadata.name()).is_some_and(|rest| rest.starts_with('-'));
    if name.len() <= MAX_NAME && !fleet.iter().any(is_stem) {
        return name;
    }
    let hash = fingerprint(&json!([provider, slice]));
    name.truncate(name.floor_char_boundary(MAX_NAME - hash.len() - 1));
    format!("{}-{hash}", name.trim_end_matches('.'))
}

/// The Works that give each consumer the slices of the other providers.
pub fn dispatched(
    service: Service<'_>,
    spec: &MultiClusterServiceSpec,
    records: &[Arc<Work>],
    fleet: &[Arc<Cluster>],
) -> Vec<SystemWork> {
    let consumers = fleet.iter().filter(|cluster| cluster.serves(SLICE_VERSION, SLICE_KIND));
    let consumers: Vec<_> =
        consumers.map(|cluster| cluster.metadata.name()).filter(|name| spec.is_consumed_by(name)).collect();
    let mut works = Vec::new();
    for (record, name, slice) in
        offered(records, SHARED, fleet).filter(|(record, ..)| spec.is_provided_by(record.cluster()))
    {
        let provider = record.cluster();
        let labels = json!({keys::SLICE_SERVICE: service.1, keys::SLICE_MANAGER: keys::SLICE_DISPATCHER});
        let metadata =
            json!({"namespace": service.0, "name": name, "labels": labels, "annotations": {keys::PROVIDER: provider}});
        let manifest = RawJson::from(&copy_for_other_cluster(&slice, metadata));
        works.extend(consumers.iter().filter(|consumer| **consumer != provider).map(|consumer| SystemWork {
            labels: keys::SHARED_SERVICE.to(Some(service)).into(),
            annotations: vec![(keys::PROVIDER, provider.to_owned())],
            ..SystemWork::new(consumer, manifest.clone())
        }));
    }
    works
}

/// The EndpointSlices of the derived Service, which are stored on the hub.
pub fn imported(service: Service<'_>, records: &[Arc<Work>], fleet: &[Arc<Cluster>]) -> Vec<Value> {
    let import = |(record, name, slice): (&Work, String, Value)| {
        let work = &record.metadata;
        let derived = format!("{}{}", keys::DERIVED_PREFIX, service.1);
        let id = work.label(keys::WORK_ID).unwrap_or(work.uid());
        let metadata = json!({
            "namespace": service.0,
            "name": format!("{}{name}", keys::IMPORTED_PREFIX),
            "labels": {keys::SLICE_SERVICE: derived, keys::SLICE_MANAGER: keys::SLICE_IMPORTER, keys::WORK_ID: id},
            "annotations": {keys::WORK_NAMESPACE: work.namespace, keys::WORK_NAME: work.name},
        });
        copy_for_other_cluster(&slice, metadata)
    };
    offered(records, EXPORTED, fleet).map(import).collect()
}

/// Copies a slice for use in another cluster, without `nodeName`. A consumer may have a node of the same name, and
/// would then treat the endpoint as local.
fn copy_for_other_cluster(slice: &Value, metadata: Value) -> Value {
    let mut copy = with_metadata(slice, metadata);
    for endpoint in copy["endpoints"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        endpoint.remove("nodeName");
    }
    copy
}

/// The ports of a derived Service, with the defaults that an API server fills in when it stores them.
pub fn derived_ports(import: &ImportSpec) -> Value {
    let port = |port: &ImportedPort| {
        let protocol = if port.protocol.is_empty() { "TCP" } else { &port.protocol };
        let mut stored = json!(ImportedPort { protocol: protocol.to_owned(), ..port.clone() });
        stored["targetPort"] = port.port.into();
        stored
    };
    import.ports.iter().map(port).collect()
}
