//! Ends the evictions that are over, and calls off those that are no longer needed.

use std::collections::BTreeSet;

use convoy_api::{BindingSpec, Metadata, ResourceBinding, TargetCluster, keys, whole_seconds_up};
use convoy_features::Gate;
use convoy_safe_removal::{Fate, fate};
use convoy_selector::matches_cluster;
use jiff::Timestamp;

use crate::evict::settles_at;
use crate::{ObservedState, Planner};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EvictionOutcome {
    Ended(String),
    CalledOff(String),
}

impl Planner {
    pub fn close_evictions(&self, binding: &mut ResourceBinding, at: &ObservedState<'_>) -> Vec<EvictionOutcome> {
        let mut closed = Vec::new();
        for task in &mut binding.spec.graceful_eviction_tasks {
            task.creation_timestamp.get_or_insert(whole_seconds_up(at.now));
        }
        // Calling one off changes what the others are measured against.
        for task in binding.spec.graceful_eviction_tasks.clone() {
            let (before, name) = (binding.clone(), task.from_cluster);
            let situation = self.removal_inputs(&before, at, &BTreeSet::new());
            let Some(site) = situation.sites.iter().find(|site| site.cluster == name) else { continue };
            closed.push(match fate(&situation, site, self.gates.is_on(Gate::SafeRemoval)) {
                Fate::GoesOn => continue,
                Fate::Ended => EvictionOutcome::Ended(name.clone()),
                Fate::CalledOff(shares) => {
                    set_shares(&mut binding.spec, &shares);
                    schedule_from_term_of(binding, &name, at);
                    EvictionOutcome::CalledOff(name.clone())
                }
            });
            binding.spec.graceful_eviction_tasks.retain(|task| task.from_cluster != name);
        }
        closed
    }

    /// The times to come at which a task may act differently, with no other change.
    pub fn task_deadlines(&self, binding: &ResourceBinding, at: &ObservedState<'_>) -> Vec<Timestamp> {
        let of_task = |task: &convoy_api::GracefulEvictionTask| {
            [self.evictions.end_of_grace(task), at.fleet.get(&task.from_cluster).and_then(|it| settles_at(it))]
        };
        binding.spec.graceful_eviction_tasks.iter().flat_map(of_task).flatten().filter(|time| *time > at.now).collect()
    }
}

fn set_shares(spec: &mut BindingSpec, shares: &[(&str, i32)]) {
    let is_counted = spec.is_counted();
    spec.clusters.retain(|target| shares.iter().all(|(name, _)| *name != target.name));
    for (name, share) in shares.iter().filter(|(_, share)| *share > 0) {
        spec.clusters.push(TargetCluster { name: (*name).to_owned(), replicas: if is_counted { *share } else { 0 } });
    }
    spec.clusters.sort_by(|a, b| a.name.cmp(&b.name));
}

/// The policy may have changed since the eviction, and the eviction may have moved on to a later affinity term.
fn schedule_from_term_of(binding: &mut ResourceBinding, cluster: &str, at: &ObservedState<'_>) {
    binding.metadata.set_annotation(keys::APPLIED_PLACEMENT, None);
    let mut terms = binding.spec.placement.iter().flat_map(|placement| &placement.cluster_affinities);
    let term = terms.find(|term| at.fleet.get(cluster).is_some_and(|found| matches_cluster(&term.affinity, found)));
    if let Some(term) = term {
        binding.metadata.set_annotation(keys::AFFINITY_IN_USE, Some(&term.affinity_name));
    }
}
