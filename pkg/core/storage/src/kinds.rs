//! The kinds whose deletion destroys more than the object itself.

use convoy_api::split_api_version;
use serde_json::Value;

/// A group and a kind.
type GroupKind = (&'static str, &'static str);

pub const CLAIM: GroupKind = ("", "PersistentVolumeClaim");
pub const NAMESPACE: GroupKind = ("", "Namespace");
pub const DEFINITION: GroupKind = ("apiextensions.k8s.io", "CustomResourceDefinition");

const DATA_KINDS: [GroupKind; 4] = [
    CLAIM,
    ("", "PersistentVolume"),
    ("snapshot.storage.k8s.io", "VolumeSnapshot"),
    ("snapshot.storage.k8s.io", "VolumeSnapshotContent"),
];

/// Every kind that Convoy may leave in a member.
pub const LEFTOVER_KINDS: [GroupKind; 6] =
    [DATA_KINDS[0], DATA_KINDS[1], DATA_KINDS[2], DATA_KINDS[3], NAMESPACE, DEFINITION];

pub fn is_kind(api_version: &str, kind: &str, wanted: (&str, &str)) -> bool {
    (split_api_version(api_version).0, kind) == wanted
}

/// Whether deleting an object of this kind can destroy a volume or a snapshot.
pub fn holds_data(api_version: &str, kind: &str) -> bool {
    DATA_KINDS.into_iter().any(|wanted| is_kind(api_version, kind, wanted))
}

/// Whether deleting an object of this kind deletes other objects that it does not own.
pub fn is_container(api_version: &str, kind: &str) -> bool {
    is_kind(api_version, kind, NAMESPACE) || is_kind(api_version, kind, DEFINITION)
}

/// Whether a claim has a volume. The binder writes `volumeName` before the phase, and a `Lost` claim keeps it.
pub fn is_bound(claim: &Value) -> bool {
    claim["spec"]["volumeName"].as_str().is_some_and(|name| !name.is_empty())
        || matches!(claim["status"]["phase"].as_str(), Some("Bound" | "Lost"))
}

/// Whether deleting this member's object would destroy data. A claim that is not bound has none yet.
pub fn is_stored_data(api_version: &str, kind: &str, object: &Value) -> bool {
    holds_data(api_version, kind) && (!is_kind(api_version, kind, CLAIM) || is_bound(object))
}
