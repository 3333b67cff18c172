//! Finds the workloads and data that would be lost if a cluster left the federation now. The hub and `convoyctl unjoin`
//! both use this check.

use convoy_api::{BindingSpec, BoundClaims, Health, Metadata, ResourceBinding, Work, keys};
use convoy_storage::ClaimSources;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// No other cluster runs the workload as well as this one does.
    LastCopy,
    /// Its replicas would start on empty volumes in another cluster.
    BoundClaims(BoundClaims),
}

pub fn runs_pods(binding: &BindingSpec) -> bool {
    binding.replicas > 0
        || !binding.components.is_empty()
        || ["DaemonSet", "CronJob"].contains(&binding.resource.kind.as_str())
}

/// Whether the annotation of a template or a manifest lets its replicas move without their data.
pub fn may_leave_claims(object: &Value) -> bool {
    object["metadata"]["annotations"][keys::DATA] == "leave"
}

/// The bound claims that keep a Work's replicas in their cluster, as far as the hub has heard.
pub fn claims_of(work: &Work) -> Option<BoundClaims> {
    let manifest = work.manifest()?;
    let reported = work.reported().and_then(|reported| reported.claims.clone());
    let claims = reported.unwrap_or_else(|| ClaimSources::of(&manifest).presumed());
    (claims.count > 0 && work.status.is_some() && !may_leave_claims(&manifest)).then_some(claims)
}

/// `others` has the health of each copy that is applied in a cluster that stays. Nothing is removed from a cluster
/// that is not `is_reachable`, so no last copy is at stake there.
pub fn obstacle_to_departure(
    binding: &BindingSpec,
    work: &Work,
    others: &[Health],
    is_reachable: bool,
) -> Option<Obstacle> {
    if work.metadata.is_terminating()
        || work.is_only_dry_run()
        || convoy_storage::holds_data(&binding.resource.api_version, &binding.resource.kind)
    {
        return None;
    }
    // A copy that does not run yet is no stand-in for one that does.
    let here = work.reported().map_or(Health::Unknown, |reported| reported.health);
    let is_last = others.iter().all(|other| *other > here);
    // Where every chosen cluster has a full copy, no other takes over.
    let would_be_replaced = binding.is_divided()
        || binding.placement.as_ref().is_some_and(|placement| {
            !placement.spread_constraints.is_empty() || !placement.cluster_affinities.is_empty()
        });
    if let Some(claims) = claims_of(work).filter(|_| is_last || would_be_replaced) {
        return Some(Obstacle::BoundClaims(claims));
    }
    let is_removed = is_reachable && binding.preserve_resources_on_deletion != Some(true);
    (is_last && is_removed && runs_pods(binding)).then_some(Obstacle::LastCopy)
}

impl Obstacle {
    /// Names the workload, with its claims if those are the obstacle.
    pub fn describe(&self, binding: &BindingSpec) -> String {
        let workload = convoy_api::TemplateId::from(&binding.resource);
        match self {
            Self::LastCopy => format!("the last copy of {workload}"),
            Self::BoundClaims(claims) => format!("{workload} with its {}", crate::name_claims(claims)),
        }
    }
}

/// Names the workload if its move still needs the cluster, which may have no Work of it any more.
pub fn move_in_the_way(binding: &ResourceBinding, cluster: &str) -> Option<String> {
    let is_needed = !binding.metadata.is_terminating() && binding.data_origin().as_deref() == Some(cluster);
    is_needed.then(|| format!("the move of {}", convoy_api::TemplateId::from(&binding.spec.resource)))
}
