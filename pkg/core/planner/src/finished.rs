//! Keeps work that has run to its end from being placed again.

use convoy_api::{Metadata, ResourceBinding, Work, keys};
use convoy_safe_removal::{Action, Decision, RemovalInputs};
use convoy_work::render::belongs_to_binding;

use crate::ObservedState;

pub(crate) fn is_marked(binding: &ResourceBinding) -> bool {
    binding.metadata.annotation(keys::FINISHED_FOR) == Some(&binding.spec.resource.uid)
}

fn copies<'a>(observed: &ObservedState<'a>) -> impl Iterator<Item = &'a Work> + use<'a> {
    observed.copies().filter(|work| belongs_to_binding(work) && !work.metadata.is_terminating())
}

/// Whether the workload has run to its end in every one of its clusters.
pub(crate) fn has_finished(binding: &ResourceBinding, observed: &ObservedState<'_>) -> bool {
    if copies(observed).next().is_none() {
        return is_marked(binding);
    }
    copies(observed).all(|work| work.has_finished(&observed.template.reference.uid))
        && binding.spec.clusters.iter().all(|target| copies(observed).any(|work| work.cluster() == target.name))
}

/// Leaves a finished workload where it ran, except in the clusters that are being drained or deleted, or that its
/// Tenant no longer allows.
pub(crate) fn stay(binding: &mut ResourceBinding, observed: &ObservedState<'_>) {
    crate::schedule::keep_lasting(binding, observed.fleet);
    let spec = &mut binding.spec;
    let is_allowed =
        |name: &str| observed.fleet.get(name).is_some_and(|it| convoy_selector::is_within(spec.tenancy.as_ref(), it));
    spec.clusters.retain(|target| is_allowed(&target.name));
    spec.graceful_eviction_tasks.clear();
    let is_target = |work: &Work| binding.spec.clusters.iter().any(|target| target.name == work.cluster());
    if !copies(observed).all(is_target) {
        binding.metadata.set_annotation(keys::FINISHED_FOR, Some(&observed.template.reference.uid));
    }
}

/// A finished copy serves nobody, so it needs no replacement before it goes.
pub(crate) fn steps(removal: &RemovalInputs<'_>) -> Decision {
    let steps = removal.members.iter().map(|member| match (member.share, member.deployed) {
        (Some(share), Some(_)) => Action::Run(share).into(),
        (None, Some(_)) => Action::Remove.into(),
        (_, None) => Action::Leave.into(),
    });
    Decision { steps: steps.collect(), is_move: false }
}
