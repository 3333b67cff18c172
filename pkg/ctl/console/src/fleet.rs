//! A cluster's row, with its health and its capacity, and the rows of its leftovers.

use std::collections::HashMap;
use std::sync::Arc;

use convoy_api::{Cluster, Leftover, Metadata, READY, ResourceBinding, ResourceList};
use convoy_preview::cluster_concerns;
use serde_json::{Value, json};

use crate::picture::Picture;

pub(crate) fn names(cluster: &Cluster) -> String {
    [cluster.metadata.name(), &cluster.spec.region, &cluster.spec.provider].join(" ")
}

pub(crate) fn is_troubled(cluster: &Cluster) -> bool {
    !cluster_concerns(cluster).is_empty()
}

/// A Cluster's status has only its first hundred.
pub(crate) fn leftovers<'a>(clusters: &'a [Arc<Cluster>], picture: &Picture) -> Vec<(&'a str, &'a Leftover)> {
    let of_cluster = |cluster: &'a Arc<Cluster>| {
        let objects = cluster.status.iter().flat_map(|status| &status.leftovers).flat_map(|it| &it.objects);
        objects.map(move |leftover| (cluster.metadata.name(), leftover))
    };
    let namespace_of = |it: &'a Leftover| if it.kind == "Namespace" { &it.name } else { &it.namespace };
    clusters.iter().flat_map(of_cluster).filter(|(_, it)| picture.covers(namespace_of(it))).collect()
}

pub(crate) fn rows(clusters: &[Arc<Cluster>], bindings: &[Arc<ResourceBinding>]) -> Vec<Value> {
    let mut placed = HashMap::<&str, usize>::new();
    for binding in bindings {
        for name in convoy_planner::targets(binding).into_keys() {
            *placed.entry(name).or_default() += 1;
        }
    }
    clusters.iter().map(|cluster| row(cluster, placed.get(cluster.metadata.name()).copied().unwrap_or(0))).collect()
}

fn row(cluster: &Cluster, placed: usize) -> Value {
    let spec = &cluster.spec;
    let status = cluster.status.as_ref();
    let summary = status.and_then(|status| status.resource_summary.clone()).unwrap_or_default();
    let usage = |name: &str| {
        let millis = |list: &ResourceList| list.get(name).map_or(0, |quantity| quantity.millis());
        json!({"usedMillis": millis(&summary.allocated).saturating_add(millis(&summary.allocating)), "allMillis": millis(&summary.allocatable)})
    };
    let mut marks: Vec<_> = spec.taints.iter().map(|taint| format!("{}:{}", taint.key, taint.effect)).collect();
    marks.extend(cluster.metadata.is_terminating().then(|| "leaving".to_owned()));
    let concerns: Vec<_> = cluster_concerns(cluster).into_iter().map(|it| json!([it.reason, it.message])).collect();
    let ready = cluster.condition(READY);
    let nodes = status.and_then(|status| status.node_summary.clone()).unwrap_or_default();
    json!({
        "name": cluster.metadata.name,
        "isReady": cluster.is_ready(),
        "concerns": concerns,
        "oldSince": ready.filter(|ready| !ready.is_true()).map(|ready| ready.last_transition_time),
        "facts": [&format!("{:?}", spec.sync_mode), status.map_or("", |it| &it.kubernetes_version), &spec.provider, &spec.region],
        "marks": marks,
        "readyNodes": nodes.ready_num,
        "nodes": nodes.total_num,
        "cpu": usage("cpu"),
        "memory": usage("memory"),
        "pods": usage("pods"),
        "placed": placed,
    })
}
