//! How a MultiClusterService claims its Service in place of any policy, and propagates it to the provider and consumer
//! clusters.

use std::collections::BTreeSet;
use std::sync::Arc;

use convoy_api::{
    BindingSpec, Cluster, ClusterAffinity, ConflictResolution, Metadata, MultiClusterService, ObjectMeta, Placement,
    RawJson, ResourceBinding, SystemWork, keys,
};
use serde_json::json;

pub const CLAIMANT: &str = "MultiClusterService";

fn id_of(shared: &MultiClusterService) -> &str {
    shared.metadata.label(keys::SHARED_SERVICE_ID).unwrap_or(shared.metadata.uid())
}

fn mark(meta: &mut ObjectMeta, label: &str, by: Option<&MultiClusterService>) {
    meta.set_label(label, by.map(|_| CLAIMANT));
    meta.set_label(keys::SHARED_SERVICE_ID, by.map(id_of));
    for (key, value) in keys::SHARED_SERVICE.to(by.map(|by| (by.metadata.namespace(), by.metadata.name()))) {
        meta.set_annotation(key, value.as_deref());
    }
}

/// Returns the Service's metadata with the claim of the MultiClusterService `by`, or with no claim if it is `None`.
pub fn claim(service: &ObjectMeta, by: Option<&MultiClusterService>) -> ObjectMeta {
    let mut meta = service.clone();
    mark(&mut meta, keys::CLAIMED_BY, by);
    meta
}

/// Makes the binding propagate the Service to the providers and consumers. This replaces any placement that a policy
/// had set.
pub fn bind(binding: &mut ResourceBinding, shared: &MultiClusterService) {
    mark(&mut binding.metadata, keys::BINDING_MANAGED_BY, Some(shared));
    let lists = [&shared.spec.provider_clusters, &shared.spec.consumer_clusters];
    let names: BTreeSet<_> = lists.into_iter().flatten().map(|cluster| cluster.name.clone()).collect();
    let affinity = ClusterAffinity { cluster_names: names.into_iter().collect(), ..ClusterAffinity::default() };
    let cluster_affinity = lists.iter().all(|list| !list.is_empty()).then_some(affinity);
    binding.spec = BindingSpec {
        placement: Some(Placement { cluster_affinity, ..Placement::default() }),
        conflict_resolution: ConflictResolution::Overwrite,
        scheduler_name: String::new(),
        failover: None,
        suspension: None,
        ..binding.spec.clone()
    };
}

/// Removes the MultiClusterService's claim from the binding. The Service stays in its clusters until a policy claims
/// it.
pub fn unbind(binding: &mut ResourceBinding) {
    mark(&mut binding.metadata, keys::BINDING_MANAGED_BY, None);
}

pub fn markers(shared: &MultiClusterService, fleet: &[Arc<Cluster>]) -> Vec<SystemWork> {
    let (namespace, name) = (shared.metadata.namespace(), shared.metadata.name());
    let manifest = RawJson::from(&json!({
        "apiVersion": "networking.karmada.io/v1alpha1", "kind": CLAIMANT, "spec": shared.spec,
        "metadata": {"namespace": namespace, "name": name, "labels": {keys::SHARED_SERVICE_ID: id_of(shared)}},
    }));
    let mut labels = Vec::from(keys::SHARED_SERVICE.to(Some((namespace, name))));
    labels.push((keys::SHARED_SERVICE_ID, Some(id_of(shared).to_owned())));
    let providers = fleet.iter().map(|cluster| cluster.metadata.name()).filter(|name| shared.spec.is_provided_by(name));
    providers
        .map(|name| SystemWork { labels: labels.clone(), is_hub_only: true, ..SystemWork::new(name, manifest.clone()) })
        .collect()
}
