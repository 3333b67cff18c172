//! The workloads that run in one cluster and in no other.

use convoy_api::{
    BindingSpec, BindingStatus, ClusterResourceBinding, Metadata, ResourceBinding, TemplateId, Work, keys, names,
};
use kube::api::DynamicObject;
use serde::Deserialize;

use crate::Error;
use crate::server::Server;

pub(crate) async fn last_copies(hub: &Server, cluster: &str, force: bool) -> Result<Vec<String>, Error> {
    let namespaced = match hub.list::<ResourceBinding>("").await {
        // An agent's login sees only its own Works.
        Err(error) if error.code() == Some(403) => {
            let works = hub.list::<Work>(&names::execution_namespace(cluster)).await.map_err(|_| error)?;
            let runs_pods = |work: &DynamicObject| {
                let manifest = &work.data["spec"]["workload"]["manifests"][0];
                manifest["spec"]["replicas"].as_i64().is_some_and(|count| count > 0)
                    || work.metadata.annotation(keys::REPLICAS).is_some_and(|count| count != "0")
                    || ["Pod", "Job", "DaemonSet", "CronJob"].iter().any(|kind| manifest["kind"] == *kind)
            };
            return if !force && works.iter().any(runs_pods) {
                Err(Error::MayBeLastCopies(cluster.into()))
            } else {
                Ok(Vec::new())
            };
        }
        listed => listed?,
    };
    let bindings = [namespaced, hub.list::<ClusterResourceBinding>("").await?].concat();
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
