//! What is at stake if a cluster leaves now: last copies, and workloads with bound claims.

use std::collections::{BTreeMap, BTreeSet};

use convoy_api::{ClusterResourceBinding, Metadata, ResourceBinding, TemplateId, Work, keys, names};
use convoy_safe_removal::{move_in_the_way, name_claims, obstacle_to_departure};
use kube::api::DynamicObject;
use serde::de::DeserializeOwned;

use crate::Error;
use crate::server::Server;

#[derive(Default)]
pub(crate) struct Stakes {
    /// The workloads that prevent the removal unless `--force` is given.
    pub obstacles: Vec<String>,
    /// The bound claims of every workload there, which stay whatever happens to the workload.
    pub claims: Vec<String>,
}

/// Skips objects that cannot be decoded, as the hub does.
fn typed<T: DeserializeOwned>(objects: Vec<DynamicObject>) -> impl Iterator<Item = T> {
    objects.into_iter().filter_map(|object| serde_json::from_value(serde_json::json!(object)).ok())
}

fn may_run_pods(work: &Work) -> bool {
    let manifest = work.manifest().unwrap_or_default();
    manifest["spec"]["replicas"].as_i64().is_some_and(|count| count > 0)
        || work.metadata.annotation(keys::REPLICAS).is_some_and(|count| count != "0")
        || ["Pod", "Job", "DaemonSet", "CronJob"].iter().any(|kind| manifest["kind"] == *kind)
}

pub(crate) async fn stakes(hub: &Server, cluster: &str, is_reachable: bool, force: bool) -> Result<Stakes, Error> {
    let works: Vec<Work> = typed(hub.list::<Work>(&names::execution_namespace(cluster)).await?).collect();
    let mut stakes = Stakes::default();
    let id_of = |work: &Work| Some(TemplateId::from(&work.spec.workload.manifests.first()?.reference()));
    for work in &works {
        let claims = work.reported().and_then(|reported| reported.claims.as_ref()).filter(|claims| claims.count > 0);
        stakes
            .claims
            .extend(claims.zip(id_of(work)).map(|(claims, id)| format!("the {} of {id}", name_claims(claims))));
    }
    let namespaced = match hub.list::<ResourceBinding>("").await {
        // An agent's credentials may read only its own Works, so they cannot show whether a workload runs elsewhere.
        Err(error) if error.code() == Some(403) => {
            let may_lose = !force && is_reachable && works.iter().any(may_run_pods);
            return if may_lose { Err(Error::MayBeLastCopies(cluster.into())) } else { Ok(stakes) };
        }
        listed => listed?,
    };
    let bindings = typed::<ResourceBinding>([namespaced, hub.list::<ClusterResourceBinding>("").await?].concat());
    let clusters = hub.clusters().await?;
    let staying =
        clusters.iter().map(|other| &other.metadata).filter(|it| !it.is_terminating() && it.name() != cluster);
    let staying: BTreeSet<_> = staying.map(Metadata::name).collect();
    let works: BTreeMap<_, _> = works.iter().filter_map(|work| Some((id_of(work)?, work))).collect();
    for binding in bindings.filter(|binding| !binding.metadata.is_terminating()) {
        stakes.obstacles.extend(move_in_the_way(&binding, cluster));
        let Some(work) = works.get(&TemplateId::from(&binding.spec.resource)) else { continue };
        let reports = binding.status.iter().flat_map(|status| &status.aggregated_status);
        let others = reports.filter(|report| report.applied && staying.contains(report.cluster_name.as_str()));
        let others: Vec<_> = others.map(|report| report.health).collect();
        let obstacle = obstacle_to_departure(&binding.spec, work, &others, is_reachable);
        stakes.obstacles.extend(obstacle.map(|obstacle| obstacle.describe(&binding.spec)));
    }
    Ok(stakes)
}
