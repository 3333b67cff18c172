//! Decides which Works to write, and which to remove.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use convoy_api::{HeldCopy, Metadata, OverridePolicy, ResourceBinding, Work};
use convoy_features::Gate;
use convoy_safe_removal::pin;
use convoy_scheduler::Fleet;
use convoy_work::render::belongs_to_binding;

use crate::draft::{Draft, Mode};
use crate::{ObservedState, PinnedRevisions, Planner, with_removal_cause};

/// What the Works of one template depend on, besides its [`ObservedState`].
#[derive(Clone, Copy)]
pub struct WorkInputs<'a> {
    pub binding: Option<&'a ResourceBinding>,
    pub overrides: &'a [Arc<OverridePolicy>],
    /// Where a workload that depends on the template, or that it accompanies, still has a Work.
    pub needed_in: &'a BTreeSet<String>,
    /// The template is a Namespace that goes to every member.
    pub goes_everywhere: bool,
    /// The policy waits for something, or a quota is exceeded, so no edit may reach a member.
    pub is_blocked: bool,
    pub pins: &'a PinnedRevisions,
    pub limits: &'a crate::Limits,
}

#[derive(Debug, Default)]
pub struct WorkPlan {
    /// The Works to store. A Work with no uid is new.
    pub writes: Vec<Work>,
    /// The Works to delete, each as it must be stored first; see [`with_removal_cause`].
    pub removals: Vec<Arc<Work>>,
    /// Deleted Works whose objects were kept and are wanted again. They go without touching the member.
    pub revivals: Vec<Arc<Work>>,
    /// By cluster: why its Work cannot be rendered, and stays as it is.
    pub failures: BTreeMap<String, String>,
    /// One of the `failures` that came from the interpreter. It is retried, because it may pass by itself, whereas a
    /// bad override fails until it is edited.
    pub fault: Option<String>,
    pub held: Vec<HeldCopy>,
    /// The writes allow further steps, with no news from any member.
    pub continues: bool,
}

/// The clusters that a binding sends its template to, with the replicas of each where those are to be set.
pub fn targets(binding: &ResourceBinding) -> BTreeMap<&str, Option<i32>> {
    let spec = &binding.spec;
    let required =
        spec.required_by.iter().flat_map(|parent| &parent.clusters).map(|target| (target.name.as_str(), None));
    required
        .chain(spec.clusters.iter().map(|target| (target.name.as_str(), spec.is_counted().then_some(target.replicas))))
        .collect()
}

/// Returns the Works to remove when there is no template to follow. These are the Works in clusters that are leaving
/// the federation and, if the binding is being deleted, all of its Works.
pub fn abandoned_works(works: &[Arc<Work>], fleet: &Fleet, binding_goes: bool) -> Vec<Arc<Work>> {
    let is_leaving = |work: &Work| fleet.get(work.cluster()).is_some_and(|cluster| cluster.is_leaving());
    let live = works.iter().filter(|work| !work.metadata.is_terminating());
    let going = live.filter(|work| binding_goes && belongs_to_binding(work) || is_leaving(work));
    going.map(|work| with_removal_cause(work, None, None)).collect()
}

impl Planner {
    /// The next steps towards the binding's clusters.
    pub fn works(
        &self,
        observed: &ObservedState<'_>,
        work_inputs: &WorkInputs<'_>,
        new_id: impl Fn() -> String,
    ) -> WorkPlan {
        Draft::new(self, observed, work_inputs, Mode::NextStep, new_id).finish()
    }

    /// The Works as they will be once every move is over.
    pub fn final_works(
        &self,
        observed: &ObservedState<'_>,
        work_inputs: &WorkInputs<'_>,
        new_id: impl Fn() -> String,
    ) -> WorkPlan {
        Draft::new(self, observed, work_inputs, Mode::Final, new_id).finish()
    }

    /// As [`targets`], but with the replicas that stay with their claims, or that have returned, where they run.
    pub(crate) fn present_targets<'a>(
        &self,
        binding: &'a ResourceBinding,
        observed: &ObservedState<'a>,
    ) -> BTreeMap<&'a str, Option<i32>> {
        let mut wanted = targets(binding);
        // A copy that has just lost its place gets its mark only after the rollout's step.
        let may_be_held = |work: &Work| work.hold_mark().is_some() || !wanted.contains_key(work.cluster());
        let is_held = self.gates.is_on(Gate::SafeRemoval)
            && (observed.copies().any(may_be_held) || binding.data_move().is_some());
        let pinned = if is_held { pin(&self.removal_inputs(binding, observed, &BTreeSet::new())) } else { None };
        for member in pinned.iter().flat_map(|pinned| &pinned.removal.members) {
            match member.share {
                Some(share) => wanted.insert(member.cluster, binding.spec.is_counted().then_some(share)),
                None => wanted.remove(member.cluster),
            };
        }
        wanted
    }
}
