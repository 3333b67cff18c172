//! The ResourceQuotas that a FederatedResourceQuota puts into members, and its status.

use std::collections::BTreeMap;
use std::sync::Arc;

use convoy_api::{
    ClusterQuota, FederatedResourceQuota, FederatedResourceQuotaStatus, Metadata, QuotaAssignment, RawJson,
    ResourceList, SystemWork, Work, keys,
};
use serde::Deserialize;
use serde_json::json;

pub fn works(quota: &FederatedResourceQuota) -> Vec<SystemWork> {
    let namespace = quota.metadata.namespace();
    let name = quota.metadata.name();
    let work = |assignment: &QuotaAssignment| {
        let manifest = json!({
            "apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"namespace": namespace, "name": name},
            "spec": {"hard": assignment.hard},
        });
        let labels = keys::QUOTA.to(Some((namespace, name))).into();
        SystemWork { labels, ..SystemWork::new(&assignment.cluster_name, RawJson::from(&manifest)) }
    };
    let by_cluster: BTreeMap<_, _> = quota.spec.static_assignments.iter().map(|it| (&it.cluster_name, it)).collect();
    by_cluster.into_values().map(work).collect()
}

/// Computes the quota's status. If quotas are enforced on the hub, `charged` is the usage of the namespace's bindings.
/// Otherwise the usage is the sum of the members' reports.
pub fn status(
    quota: &FederatedResourceQuota,
    works: &[Arc<Work>],
    charged: Option<ResourceList>,
) -> FederatedResourceQuotaStatus {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Reported {
        hard: ResourceList,
        used: ResourceList,
    }
    let applied = works.iter().filter(|work| !work.metadata.is_terminating() && work.is_applied());
    let reports = applied.map(|work| {
        let reported = work.reported().and_then(|it| serde_json::from_str(&it.status.as_ref()?.text()).ok());
        let Reported { hard, used } = reported.unwrap_or_default();
        ClusterQuota { cluster_name: work.cluster().to_owned(), hard, used }
    });
    let mut aggregated_status: Vec<_> = reports.collect();
    aggregated_status.sort_by(|a, b| a.cluster_name.cmp(&b.cluster_name));

    let overall = quota.spec.overall.clone();
    let mut overall_used = ResourceList::new();
    match charged {
        Some(charged) => overall_used.extend(charged.into_iter().filter(|(name, _)| overall.contains_key(name))),
        None => {
            for (name, amount) in aggregated_status.iter().flat_map(|report| &report.used) {
                *overall_used.entry(name.clone()).or_default() += *amount;
            }
        }
    }
    FederatedResourceQuotaStatus { overall, overall_used, aggregated_status }
}
