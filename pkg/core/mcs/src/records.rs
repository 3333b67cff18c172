//! The Works that store one provider's slices of one Service.

use std::sync::Arc;

use convoy_api::{Metadata, ObjectMeta, RawJson, SystemWork, Work, keys};
use serde_json::{Value, json};

use crate::{SLICE_KIND, SLICE_VERSION, Service, manifest_of};

pub(crate) const SHARED: &str = "MultiClusterService";
pub(crate) const EXPORTED: &str = "ServiceExport";

/// Why a cluster's slices are collected. `None` means not known yet, in which case the existing records decide.
#[derive(Clone, Copy, Debug)]
pub struct Purposes {
    pub is_shared: Option<bool>,
    pub is_exported: Option<bool>,
}

pub(crate) fn serves(record: &Work, purpose: &str) -> bool {
    record.metadata.label(keys::COLLECTED_FOR).is_some_and(|all| all.split('.').any(|one| one == purpose))
}

/// A member's slice in the form in which a record stores it, without the fields that can change while the endpoints
/// stay the same. `None` for a slice that was copied from another cluster.
pub fn recorded(meta: &ObjectMeta, slice: &Value) -> Option<RawJson> {
    if meta.label(keys::SLICE_MANAGER).is_some_and(|by| [keys::SLICE_IMPORTER, keys::SLICE_DISPATCHER].contains(&by)) {
        return None;
    }
    let labels = json!({keys::SLICE_SERVICE: meta.label(keys::SLICE_SERVICE)?});
    Some(RawJson::from(&with_metadata(
        slice,
        json!({"namespace": meta.namespace, "name": meta.name, "labels": labels}),
    )))
}

pub(crate) fn with_metadata(slice: &Value, metadata: Value) -> Value {
    let mut copy = json!({"apiVersion": SLICE_VERSION, "kind": SLICE_KIND, "addressType": slice["addressType"]});
    copy["metadata"] = metadata;
    for list in ["endpoints", "ports"] {
        copy[list] = slice[list].as_array().cloned().unwrap_or_default().into();
    }
    copy
}

/// The records that one cluster should have for a Service. `stored` are its existing records. `slices` is `None` while
/// the member's slices are not known, and the stored slices are then kept.
pub fn records(
    service: Service<'_>,
    cluster: &str,
    purposes: Purposes,
    slices: Option<Vec<RawJson>>,
    stored: &[Arc<Work>],
) -> Vec<SystemWork> {
    let [is_shared, is_exported] = [(purposes.is_shared, SHARED), (purposes.is_exported, EXPORTED)]
        .map(|(known, purpose)| known.unwrap_or_else(|| stored.iter().any(|record| serves(record, purpose))));
    let wanted_for: Vec<_> =
        [is_exported.then_some(EXPORTED), is_shared.then_some(SHARED)].into_iter().flatten().collect();
    if wanted_for.is_empty() {
        return Vec::new();
    }
    let mut labels = vec![(keys::COLLECTED_FOR, Some(wanted_for.join(".")))];
    labels.extend(keys::SHARED_SERVICE.to(is_shared.then_some(service)));
    labels.extend(keys::EXPORTED_SERVICE.to(is_exported.then_some(service)));
    let slices = slices.unwrap_or_else(|| stored.iter().filter_map(manifest_of).cloned().collect());
    slices
        .into_iter()
        .map(|slice| SystemWork { labels: labels.clone(), is_hub_only: true, ..SystemWork::new(cluster, slice) })
        .collect()
}
