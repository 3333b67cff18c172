//! Which endpoints of a Service go to which clusters.
//!
//! Each EndpointSlice of a provider is first stored on the hub, in a Work called a *record*. The copies for consumers,
//! and the slices of a derived Service, are made from the records. So a hub that has just started, and has not read the
//! providers yet, withdraws no endpoints.

mod claim;
mod copies;
mod records;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use convoy_api::{Cluster, Metadata, RawJson, Work, keys};

pub use self::claim::{CLAIMANT, bind, claim, markers, unbind};
pub use self::copies::{derived_ports, dispatched, imported};
pub use self::records::{Purposes, recorded, records};

pub const SLICE_VERSION: &str = "discovery.k8s.io/v1";
pub const SLICE_KIND: &str = "EndpointSlice";

/// The namespace and the name of a Service.
pub type Service<'a> = (&'a str, &'a str);

/// What a Work does for a Service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// Stores a provider's slice.
    Record,
    /// Puts a slice into a consumer.
    Copy,
    /// Tells Karmada's agent in a provider to write records.
    Marker,
}

pub fn role_of(work: &Work) -> Option<(Service<'_>, Role)> {
    let (meta, labels) = (&work.metadata, work.metadata.labels());
    let service = keys::SHARED_SERVICE.read(labels).or_else(|| keys::EXPORTED_SERVICE.read(labels))?;
    let role = match (meta.label(keys::COLLECTED_FOR), meta.annotation(keys::PROVIDER)) {
        (_, Some(_)) => Role::Copy,
        (Some(_), None) => Role::Record,
        (None, None) => work.is_hub_only().then_some(Role::Marker)?,
    };
    Some((service, role))
}

/// Whether the endpoints recorded for this cluster can be trusted.
pub fn is_alive(cluster: &Cluster) -> bool {
    cluster.is_ready() && !cluster.metadata.is_terminating()
}

fn manifest_of(work: &Arc<Work>) -> Option<&RawJson> {
    if work.metadata.is_terminating() { None } else { work.spec.workload.manifests.first() }
}
