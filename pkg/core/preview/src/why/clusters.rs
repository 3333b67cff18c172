//! What is wrong with a member as a whole.

use convoy_api::{Cluster, Metadata, READY, ResourceList, SyncMode};

use super::finding::command;
use super::{Finding, Stage};

pub(super) fn not_ready(cluster: &Cluster) -> Finding {
    let why = cluster.condition(READY).map_or("it has not been probed yet", |ready| &ready.message);
    let advice = match cluster.spec.sync_mode {
        SyncMode::Pull => "see that its agent runs, and reaches the hub",
        SyncMode::Push => "see that its API server runs, and that the hub reaches it with a valid token",
    };
    Finding::blocked("ClusterNotReady", format!("the cluster is not Ready: {why}"))
        .next(advice, command(&["describe", "cluster", cluster.metadata.name()]))
}

/// What needs attention in a member, whether or not it holds a workload up.
pub fn cluster_concerns(cluster: &Cluster) -> Vec<Finding> {
    let name = cluster.metadata.name();
    let describe = || command(&["describe", "cluster", name]);
    let mut found = Vec::new();
    if !cluster.is_ready() {
        found.push(not_ready(cluster));
    }
    if cluster.is_paused() {
        let details = convoy_api::pause_details(|key| cluster.metadata.annotation(key));
        let paused = Finding::blocked("Paused", format!("writes to it are paused{details}"));
        found.push(paused.next("end the pause once its reason is gone", command(&["resume", name])));
    }
    if let Some(status) = cluster.status.as_ref().filter(|_| cluster.is_ready()) {
        if status.node_summary.as_ref().is_none_or(|nodes| nodes.ready_num == 0) {
            let advice = "add or repair nodes, or keep new workloads away from it";
            let empty = Finding::blocked("NoNodes", "it has no ready nodes, so it can run no pod");
            found.push(empty.next(advice, command(&["cordon", name])));
        }
        let summary = status.resource_summary.clone().unwrap_or_default();
        let is_short = |resource: &&str| {
            let millis = |list: &ResourceList| list.get(*resource).map_or(0, |it| it.millis());
            let requested = millis(&summary.allocated).saturating_add(millis(&summary.allocating));
            (1..requested).contains(&millis(&summary.allocatable))
        };
        let short: Vec<_> = ["cpu", "memory", "pods"].into_iter().filter(is_short).collect();
        if !short.is_empty() {
            let message =
                format!("it is overcommitted: its pods request more {} than its nodes have", short.join(" and "));
            found
                .push(Finding::blocked("Overcommitted", message).next("add nodes, or move workloads away", describe()));
        }
    }
    found.into_iter().map(|it| Finding { cluster: Some(name.to_owned()), ..it.at(Stage::Member) }).collect()
}
