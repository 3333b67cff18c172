//! Follows the moves that are under way: what they wait for, and whether they have stalled.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, LazyLock};

use convoy_api::{HeldCopy, Metadata, ResourceBinding, TemplateId, Work, keys};
use convoy_features::Gate;
use convoy_planner::{ReconcileOutcome, accompanies, confirmation};
use convoy_policy::Claim;
use convoy_runtime::{Priority, Regarding, metrics};
use dashmap::DashMap;
use jiff::Timestamp;
use prometheus::GaugeVec;

use crate::Propagation;

static MOVES: LazyLock<GaugeVec> =
    LazyLock::new(|| metrics::gauge("convoy_moves", "Bindings that hold copies beyond their clusters", &["state"]));

/// By policy, namespace and cluster: the objects that stay there for the sake of that policy's workloads.
pub(crate) type Companions = DashMap<(Claim, String, String), HashSet<TemplateId>>;

impl Propagation {
    /// The clusters that the binding has left, and where a workload that it accompanies still has a Work.
    pub(crate) fn accompanied_in(
        &self,
        id: &TemplateId,
        binding: &ResourceBinding,
        works: &[Arc<Work>],
    ) -> BTreeSet<String> {
        let is_left = |work: &&Arc<Work>| binding.spec.clusters.iter().all(|target| target.name != work.cluster());
        let left: Vec<_> = works.iter().filter(is_left).map(|work| work.cluster()).collect();
        let applies = !left.is_empty() && !binding.spec.is_workload() && self.planner.gates.is_on(Gate::SafeRemoval);
        let Some(claim) = Claim::on(&binding.metadata).filter(|_| applies) else { return BTreeSet::new() };
        // Noted before the workloads are read, so that a Work that goes meanwhile comes back here.
        for cluster in left {
            let key = (claim.clone(), id.namespace.clone(), cluster.to_owned());
            self.companions.entry(key).or_default().insert(id.clone());
        }
        let mut workloads = self.lookup.workloads_by_claim.get(&(claim, id.namespace.clone()));
        workloads.retain(|workload| accompanies(binding, workload));
        self.lookup.clusters_with_works_of(&workloads)
    }

    /// Has the companions of a workload that left a cluster, or a policy, looked at again.
    pub(crate) fn release_companions(&self, workload: &ResourceBinding, cluster: &str) {
        let Some(claim) = Claim::on(&workload.metadata).filter(|_| workload.spec.is_workload()) else { return };
        let waiting = self.companions.remove(&(claim, workload.metadata.namespace().to_owned(), cluster.to_owned()));
        for id in waiting.into_iter().flat_map(|(_, ids)| ids) {
            self.queue.add(id, Priority::Status);
        }
    }

    /// Whether a new status of the Work may allow the next step of a move, or start one.
    pub(crate) fn awaits_status_of(&self, id: &TemplateId, work: &Work) -> bool {
        work.metadata.is_terminating()
            || work.hold_mark().is_some()
            || work.spec.dry_run.is_some()
            || work.pending_restart().is_some()
            || self.hub.is_restored(&work.metadata)
            || convoy_storage::holds_data(&format!("{}/", id.group), &id.kind)
            || self.binding_of(id).is_some_and(|binding| {
                let spec = &binding.spec;
                !spec.graceful_eviction_tasks.is_empty()
                    || binding.metadata.annotation(keys::MOVE_RECORD).is_some()
                    || spec.failover.as_ref().is_some_and(|failover| failover.application.is_some())
                    || !work.spec.confirm.is_empty() && work.spec.confirm.starts_with(&confirmation(&binding))
                    || self.lookup.works.get(id).len() > spec.clusters.len() && spec.placement.is_some()
            })
    }

    /// Says whether the copies have been held for too long, and if not, comes back when they will have been.
    pub(crate) fn has_stalled(&self, id: &TemplateId, held: &[HeldCopy]) -> bool {
        let oldest = held.iter().map(|copy| copy.since).min();
        let Some(stalls_at) = oldest.and_then(|since| since.checked_add(self.planner.evictions.stall_after).ok())
        else {
            return false;
        };
        let has_stalled = stalls_at <= Timestamp::now();
        if !has_stalled {
            self.requeue_at(id, stalls_at);
        }
        has_stalled
    }

    pub(crate) fn record_stall_event(&self, binding: &ResourceBinding, findings: &ReconcileOutcome) {
        let Some(message) = findings.stall() else { return };
        for regarding in [self.regarding(binding), Regarding(binding.spec.resource.clone())] {
            self.recorder.warning(&regarding, "MoveStalled", &message);
        }
    }
}

pub(crate) fn count_moves(before: Option<&ReconcileOutcome>, after: Option<&ReconcileOutcome>) {
    for (findings, change) in [(before, -1.0), (after, 1.0)] {
        if let Some(findings) = findings.filter(|findings| !findings.held.is_empty()) {
            MOVES.with_label_values(&[if findings.has_stalled { "stalled" } else { "waiting" }]).add(change);
        }
    }
}

/// So that an alert on them has something to read before the first move.
pub(crate) fn publish_counts() {
    for state in ["stalled", "waiting"] {
        _ = MOVES.with_label_values(&[state]);
    }
}
