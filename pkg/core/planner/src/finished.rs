//! Keeps work that has run to its end from being placed again.

use std::collections::BTreeSet;

use convoy_api::{Metadata, ResourceBinding, TemplateReference, Work, keys};
use convoy_interpreter::runs_once;
use convoy_safe_removal::{Action, Decision, MemberState, Order, RemovalInputs};
use convoy_work::render::{belongs_to_binding, origin_of};

use crate::ObservedState;
use crate::observed_state::reflected;

/// Whether the Work's copy of this template has run to its end. Karmada's agents do not say so, and for them the reported
/// status is read.
pub fn has_run_to_end(work: &Work, template: &TemplateReference) -> bool {
    let is_of_template =
        || work.spec.workload.manifests.first().and_then(origin_of).is_some_and(|it| it.uid == template.uid);
    match work.reported().and_then(|reported| reported.finished_for.as_ref()) {
        Some(uid) => *uid == template.uid,
        None => {
            runs_once(&template.api_version, &template.kind)
                && convoy_interpreter::has_finished(&template.api_version, &template.kind, &reflected(work))
                && is_of_template()
        }
    }
}

pub(crate) fn is_marked(binding: &ResourceBinding) -> bool {
    binding.metadata.annotation(keys::FINISHED_FOR) == Some(&binding.spec.resource.uid)
}

fn copies<'a>(observed: &ObservedState<'a>) -> impl Iterator<Item = &'a Work> + use<'a> {
    observed.copies().filter(|work| belongs_to_binding(work) && !work.metadata.is_terminating())
}

fn has_copy(observed: &ObservedState<'_>, cluster: &str) -> bool {
    copies(observed).any(|work| work.cluster() == cluster)
}

/// The clusters whose copy has run to its end, if the workload has requests for a quota to charge.
pub(crate) fn clusters(binding: &ResourceBinding, observed: &ObservedState<'_>) -> Vec<String> {
    let has_requests = binding.spec.replica_requirements.is_some() || !binding.spec.components.is_empty();
    let finished = copies(observed).filter(|work| has_requests && has_run_to_end(work, &observed.template.reference));
    finished.map(|work| work.cluster().to_owned()).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Whether all of the workload has run to its end.
pub(crate) fn has_finished(binding: &ResourceBinding, observed: &ObservedState<'_>) -> bool {
    if copies(observed).next().is_none() {
        return is_marked(binding);
    }
    if !copies(observed).all(|work| has_run_to_end(work, &observed.template.reference)) {
        return false;
    }
    let Some(mut record) = binding.run_record().filter(|record| record.counts_completions && !is_marked(binding))
    else {
        return binding.spec.clusters.iter().all(|target| has_copy(observed, &target.name));
    };
    // A copy that was to leave may have finished first, and its successor then has nothing to do.
    record.leaving.retain(|cluster, _| !has_copy(observed, cluster));
    record.shares.retain(|cluster, _| has_copy(observed, cluster) || record.leaving.contains_key(cluster));
    record.unassigned() == 0
}

/// Whether a copy may remain in the cluster although the scheduler has not chosen it.
pub(crate) fn may_stay(binding: &ResourceBinding, observed: &ObservedState<'_>, cluster: &str) -> bool {
    let cluster = observed.fleet.get(cluster).filter(|cluster| !cluster.metadata.is_terminating());
    cluster.is_some_and(|cluster| convoy_selector::is_within(binding.spec.tenancy.as_ref(), cluster))
}

/// Leaves a finished workload where it ran, except in the clusters that are being drained or deleted, or that its
/// Tenant no longer allows.
pub(crate) fn stay(binding: &mut ResourceBinding, observed: &ObservedState<'_>) {
    let mut clusters = std::mem::take(&mut binding.spec.clusters);
    clusters.retain(|target| has_copy(observed, &target.name) && may_stay(binding, observed, &target.name));
    binding.spec.clusters = clusters;
    binding.spec.graceful_eviction_tasks.clear();
    let is_target = |work: &Work| binding.spec.clusters.iter().any(|target| target.name == work.cluster());
    if !copies(observed).all(is_target) {
        binding.metadata.set_annotation(keys::FINISHED_FOR, Some(&observed.template.reference.uid));
    }
}

/// The steps for work that runs once, or `None` if an unfinished copy is leaving, which is an ordinary move. A finished copy
/// serves nobody, so it needs no replacement before it goes. A new share of a Job's parallelism moves none of its work.
pub(crate) fn steps(
    binding: &ResourceBinding,
    observed: &ObservedState<'_>,
    removal: &RemovalInputs<'_>,
) -> Option<Decision> {
    let has_finished = has_finished(binding, observed);
    let mut leaving =
        removal.members.iter().filter(|it| it.share.is_none()).filter_map(|it| observed.work_in(it.cluster));
    let applies = has_finished
        || binding.metadata.annotation(keys::RUN_RECORD).is_some()
            && leaving.all(|work| has_run_to_end(work, &observed.template.reference));
    let steps = removal.members.iter().map(|member| match (member.share, member.deployed) {
        (Some(share), copy) if copy.is_some() || !has_finished => Action::Run(share).into(),
        (None, Some(_)) => Action::Remove.into(),
        _ => Action::Leave.into(),
    });
    applies.then(|| Decision { steps: steps.collect(), is_move: false })
}

/// A Job's completions are fixed when it is created, and what a leaving copy has left undone is known only once it has
/// stopped. So no new copy starts before that, even if the parallelism leaves room for one.
pub(crate) fn await_leavers(
    binding: &ResourceBinding,
    removal: &RemovalInputs<'_>,
    mut decision: Decision,
) -> Decision {
    let may_still_run = |member: &MemberState<'_>| {
        member.share.is_none()
            && !member.is_vouched_for
            && member.deployed.is_some_and(|it| it.replicas > 0 || it.is_going)
    };
    if removal.order == Order::StopFirst
        && removal.members.iter().any(may_still_run)
        && binding.run_record().is_some_and(|record| record.counts_completions)
    {
        for (member, step) in removal.members.iter().zip(&mut decision.steps).filter(|(it, _)| it.deployed.is_none()) {
            (step.action, step.dry_run) = (Action::Leave, member.share);
        }
    }
    decision
}
