//! Decides which bindings to check after a change, and which of those must be scheduled again.

use convoy_api::{BindingSpec, Cluster, DEFAULT_SCHEDULER, Metadata, Placement, ResourceBinding, keys};
use convoy_selector::{is_within, matches_cluster};
use jiff::Timestamp;

use crate::Fleet;
use crate::request::placement_of;
use crate::strategy::Strategy;

/// What a binding records of the last time that it was scheduled.
#[derive(Clone, Copy, Debug, Default)]
pub struct LastDecision<'a> {
    /// The text of the applied-placement annotation.
    pub applied_placement: Option<&'a str>,
    pub affinity_in_use: &'a str,
    pub time: Option<Timestamp>,
}

/// Why a binding must be scheduled again. If several reasons apply, the first is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// `rescheduleTriggeredAt` is later than the last decision. Only this trigger divides all replicas anew.
    Explicit,
    PlacementChanged,
    /// One of the binding's clusters is being deleted, or is gone.
    TerminatingTarget,
    ReplicasChanged,
    /// A cluster that the binding had to do without has recovered.
    Failback,
    /// The binding is Duplicated or has no replicas, so any change in the fleet may change its clusters.
    Always,
}

/// Whether the scheduler with this name is responsible for the binding.
pub fn is_handled(binding: &ResourceBinding, scheduler_name: &str) -> bool {
    let (metadata, spec) = (&binding.metadata, &binding.spec);
    let named = if spec.scheduler_name.is_empty() { DEFAULT_SCHEDULER } else { &spec.scheduler_name };
    let owner_labels = [keys::POLICY_ID, keys::CLUSTER_POLICY_ID, keys::BINDING_MANAGED_BY];
    named == scheduler_name
        && !metadata.is_terminating()
        && spec.suspension.as_ref().is_none_or(|suspension| suspension.scheduling != Some(true))
        && owner_labels.iter().any(|label| metadata.label(label).is_some())
}

/// Whether a cluster matches the binding's affinities or is one of its current clusters. When a cluster changes, call
/// this with both the old and the new object, because the change may have made it start or stop matching.
pub fn may_matter(spec: &BindingSpec, cluster: &Cluster) -> bool {
    is_in_affinity(spec, cluster) || spec.clusters.iter().any(|target| target.name == cluster.metadata.name())
}

/// A cache key for the binding's affinities. For bindings with equal keys, [`is_in_affinity`] gives the same answer for
/// every cluster.
pub fn affinity_key(spec: &BindingSpec) -> String {
    let placement = placement_of(spec);
    serde_json::to_string(&(&placement.cluster_affinity, &placement.cluster_affinities, &spec.tenancy))
        .unwrap_or_default()
}

pub fn is_in_affinity(spec: &BindingSpec, cluster: &Cluster) -> bool {
    let placement = placement_of(spec);
    let matches = |affinity| matches_cluster(affinity, cluster);
    if !is_within(spec.tenancy.as_ref(), cluster) {
        return false;
    }
    match placement.cluster_affinities.as_slice() {
        [] => placement.cluster_affinity.as_ref().is_none_or(matches),
        terms => terms.iter().any(|term| {
            matches(&term.affinity) || term.overflow_affinities.iter().any(|entry| matches(&entry.affinity))
        }),
    }
}

/// The text of the applied-placement annotation.
pub fn applied_placement(spec: &BindingSpec) -> String {
    // A placement holds only strings, numbers and maps with string keys, which always serialize.
    serde_json::to_string(placement_of(spec)).unwrap_or_default()
}

/// Returns why the binding must be scheduled again, or `None` if its previous result still stands.
pub fn trigger(spec: &BindingSpec, last: &LastDecision<'_>, fleet: &Fleet) -> Option<Trigger> {
    let placement = placement_of(spec);
    let is_gone_or_being_deleted = |name| fleet.get(name).is_none_or(|cluster| cluster.metadata.is_terminating());
    let is_outside_tenant = |name| fleet.get(name).is_some_and(|cluster| !is_within(spec.tenancy.as_ref(), cluster));
    if spec.reschedule_triggered_at.zip(last.time).is_some_and(|(asked, decided)| asked > decided) {
        Some(Trigger::Explicit)
    } else if placement_changed(placement, last) || spec.clusters.iter().any(|target| is_outside_tenant(&target.name)) {
        Some(Trigger::PlacementChanged)
    } else if spec.clusters.iter().any(|target| is_gone_or_being_deleted(&target.name)) {
        Some(Trigger::TerminatingTarget)
    } else if replicas_changed(spec) {
        Some(Trigger::ReplicasChanged)
    } else {
        (!spec.is_workload() || Strategy::of(placement) == Strategy::Duplicated).then_some(Trigger::Always)
    }
}

/// Compares parsed values and not text, because another scheduler may have written the annotation.
fn placement_changed(placement: &Placement, last: &LastDecision<'_>) -> bool {
    let Some(Ok(applied)) = last.applied_placement.map(serde_json::from_str::<Placement>) else { return true };
    if applied == *placement {
        return false;
    }
    let [was, is] = [&applied, placement]
        .map(|placement| placement.cluster_affinities.iter().find(|term| term.affinity_name == last.affinity_in_use));
    is.is_none()
        || was != is
        || applied.cluster_affinity != placement.cluster_affinity
        || applied.cluster_tolerations != placement.cluster_tolerations
        || applied.spread_constraints != placement.spread_constraints
        || applied.replica_scheduling != placement.replica_scheduling
}

pub(crate) fn replicas_changed(spec: &BindingSpec) -> bool {
    let mut counts = spec.clusters.iter().map(|target| i64::from(target.replicas));
    if !spec.components.is_empty() {
        spec.clusters.is_empty()
    } else if Strategy::of(placement_of(spec)) == Strategy::Duplicated {
        counts.any(|count| count != i64::from(spec.replicas))
    } else {
        counts.sum::<i64>() != i64::from(spec.replicas)
    }
}
