//! The workloads that run in one cluster and in no other.

use convoy_api::{BindingSpec, BindingStatus, ClusterResourceBinding, ResourceBinding, TemplateId};
use serde::Deserialize;

use crate::Error;
use crate::server::Server;

pub(crate) async fn last_copies(hub: &Server, cluster: &str) -> Result<Vec<String>, Error> {
    let bindings = [hub.list::<ResourceBinding>("").await?, hub.list::<ClusterResourceBinding>("").await?].concat();
    let last = bindings.iter().filter_map(|binding| {
        let spec = BindingSpec::deserialize(&binding.data["spec"]).ok()?;
        let reports = BindingStatus::deserialize(&binding.data["status"]).unwrap_or_default().aggregated_status;
        let runs_pods = spec.replicas > 0
            || !spec.components.is_empty()
            || ["DaemonSet", "CronJob"].contains(&spec.resource.kind.as_str());
        let is_here =
            spec.clusters.iter().any(|it| it.name == cluster) || reports.iter().any(|it| it.cluster_name == cluster);
        let here = reports.iter().find(|report| report.cluster_name == cluster).map(|report| report.health);
        // A copy that does not run yet is no stand-in for one that does.
        let is_elsewhere = reports.iter().any(|other| {
            other.cluster_name != cluster && other.applied && here.is_none_or(|here| other.health <= here)
        });
        let is_last = runs_pods && is_here && !is_elsewhere && spec.preserve_resources_on_deletion != Some(true);
        is_last.then(|| TemplateId::from(&spec.resource).to_string())
    });
    Ok(last.collect())
}
