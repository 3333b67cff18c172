//! A cluster's row: its health and its capacity.

use std::collections::HashMap;
use std::sync::Arc;

use convoy_api::{Cluster, Metadata, READY, ResourceBinding, ResourceList};
use serde_json::{Value, json};

pub(crate) fn names(cluster: &Cluster) -> String {
    [cluster.metadata.name(), &cluster.spec.region, &cluster.spec.provider].join(" ")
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
    let paused = format!("paused{}", convoy_api::pause_details(|key| cluster.metadata.annotation(key)));
    let switches = [(cluster.is_paused(), paused.as_str()), (cluster.metadata.is_terminating(), "leaving")];
    marks.extend(switches.into_iter().filter(|(holds, _)| *holds).map(|(_, word)| word.to_owned()));
    let nodes = status.and_then(|status| status.node_summary.clone()).unwrap_or_default();
    json!({
        "name": cluster.metadata.name,
        "isReady": cluster.is_ready(),
        "why": cluster.condition(READY).map_or("It has not been probed yet", |ready| &ready.message),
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
