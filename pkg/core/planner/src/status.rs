//! Computes a binding's status from its Works.

use std::collections::BTreeMap;
use std::sync::Arc;

use convoy_api::{
    APPLIED, AUTHORIZED, AggregatedStatusItem, BindingStatus, CONTESTED, Condition, Conditions, DISPATCHING,
    FULLY_APPLIED, Health, HeldCopy, INTERPRETED, KIND_SERVED, MOVE_STALLED, Metadata, ORDINALS_APPLIED, READABLE,
    ResourceBinding, SCHEDULED, Work,
};
use convoy_scheduler::Scheduled;
use jiff::Timestamp;

use crate::{ScheduleResult, targets, template_status};

/// What the last reconcile of a binding found, for the binding's status to report.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReconcileOutcome {
    /// `None` if the binding belongs to another scheduler.
    pub schedule_result: Option<ScheduleResult>,
    /// By cluster: why its Work could not be written.
    pub failures: BTreeMap<String, String>,
    /// Why the template could not be interpreted, so that the binding or a Work is as it was.
    pub fault: Option<String>,
    /// The first thing that a policy asks for and its author may not do.
    pub refusal: Option<crate::Refusal>,
    /// See [`crate::ordinals_problem`].
    pub ordinals_problem: Option<String>,
    /// See [`crate::lacking_kind`].
    pub lacking_kind: Option<String>,
    pub held: Vec<HeldCopy>,
    /// One of the `held` copies has been held for too long.
    pub has_stalled: bool,
}

impl ReconcileOutcome {
    /// What a stalled move waits for.
    pub fn stall(&self) -> Option<String> {
        let oldest = self.held.iter().min_by_key(|copy| copy.since).filter(|_| self.has_stalled)?;
        Some(format!("The copy in {} is still held: {}", oldest.cluster_name, oldest.message))
    }
}

pub struct AggregatedStatus {
    status: BindingStatus,
    /// The reports from which the template's status is aggregated. A target that has no Work gets an empty report.
    pub reports: Vec<AggregatedStatusItem>,
    /// A Ready cluster has yet to report on its present Work, so the status is about to change.
    pub awaits_report: bool,
    fault: Option<String>,
}

impl AggregatedStatus {
    /// Returns the status. It reports the first failure of a script or a webhook: that of the reconcile, that of a
    /// Work, or the one that is passed in.
    pub fn finish(mut self, aggregation_fault: Option<String>, now: Timestamp) -> BindingStatus {
        match self.fault.or(aggregation_fault) {
            Some(fault) => {
                self.status.conditions.set(Condition::new(INTERPRETED, false, "InterpretFailed", fault, now));
            }
            None => self.status.conditions.unset(INTERPRETED),
        }
        self.status
    }
}

pub fn binding_status(
    binding: &ResourceBinding,
    works: &[Arc<Work>],
    outcome: &ReconcileOutcome,
    is_ready: impl Fn(&str) -> bool,
    now: Timestamp,
) -> AggregatedStatus {
    let live =
        works.iter().filter(|work| !work.metadata.is_terminating() && convoy_work::render::belongs_to_binding(work));
    let mut by_cluster: BTreeMap<&str, Option<&Work>> = targets(binding).into_keys().map(|name| (name, None)).collect();
    by_cluster.extend(live.map(|work| (work.cluster(), Some(&**work))));

    let mut status = binding.status.clone().unwrap_or_default();
    let (mut reports, mut awaits_report) = (Vec::new(), false);
    // The outcome of a finished copy still counts after that copy has been removed.
    let has_ended = crate::finished::is_marked(binding);
    let is_final = |old: &AggregatedStatusItem| {
        let (kind, reported) = (&binding.spec.resource, old.status.as_ref().and_then(|status| status.parse().ok()));
        convoy_interpreter::has_finished(&kind.api_version, &kind.kind, &reported.unwrap_or_default())
    };
    status
        .aggregated_status
        .retain(|old| has_ended && !by_cluster.contains_key(old.cluster_name.as_str()) && is_final(old));
    reports.extend(status.aggregated_status.iter().cloned());
    for (name, work) in by_cluster {
        let mut report = work.map(|work| report_of(work, is_ready(name))).unwrap_or_default();
        name.clone_into(&mut report.cluster_name);
        let failure = outcome.failures.get(name);
        if let Some(failure) = failure {
            (report.applied, report.applied_message) = (false, failure.clone());
        }
        awaits_report |= failure.is_none()
            && is_ready(name)
            && work.is_none_or(|work| work.current_condition(DISPATCHING).is_none());
        status.aggregated_status.extend((work.is_some() || failure.is_some()).then(|| report.clone()));
        if let Some(work) = work {
            template_status::count_overridden_replicas(&mut report, work);
        }
        reports.push(report);
    }

    status.conditions.unset(READABLE);
    match &outcome.refusal {
        Some(refusal) => {
            status.conditions.set(Condition::new(AUTHORIZED, false, refusal.reason, &refusal.message, now));
        }
        None => status.conditions.unset(AUTHORIZED),
    }
    match &outcome.ordinals_problem {
        Some(problem) => status.conditions.set(Condition::new(ORDINALS_APPLIED, false, "Refused", problem, now)),
        None => status.conditions.unset(ORDINALS_APPLIED),
    }
    match &outcome.lacking_kind {
        Some(message) => status.conditions.set(Condition::new(KIND_SERVED, false, "MissingAPI", message, now)),
        None => status.conditions.unset(KIND_SERVED),
    }
    status.held_copies.clone_from(&outcome.held);
    match outcome.stall() {
        Some(message) => status.conditions.set(Condition::new(MOVE_STALLED, true, "HeldTooLong", message, now)),
        None => status.conditions.unset(MOVE_STALLED),
    }
    let drifted = works.iter().filter(|work| !work.metadata.is_terminating() && work.has_drifted());
    match drifted.map(|work| work.cluster()).collect::<std::collections::BTreeSet<_>>() {
        clusters if clusters.is_empty() => status.conditions.unset(convoy_api::DRIFTED),
        clusters => {
            let message = format!("Changed in {}; `convoyctl diff` shows how", Vec::from_iter(clusters).join(", "));
            status.conditions.set(Condition::new(convoy_api::DRIFTED, true, "ChangedInMember", message, now));
        }
    }
    let fights =
        works.iter().filter_map(|work| Some((work.cluster(), work.status.as_ref()?.conditions.find(CONTESTED)?)));
    match fights.min_by_key(|(cluster, _)| *cluster) {
        Some((cluster, fight)) => {
            let message = format!("In {cluster}, {}", fight.message);
            status.conditions.set(Condition::new(CONTESTED, true, &fight.reason, message, now));
        }
        None => status.conditions.unset(CONTESTED),
    }
    if let Some(schedule_result) = &outcome.schedule_result {
        record_schedule_result(&mut status, schedule_result, binding, now);
    }
    if !reports.is_empty() && reports.iter().all(|report| report.applied) {
        let message = "All works have been successfully applied";
        status.conditions.set(Condition::new(FULLY_APPLIED, true, "FullyAppliedSuccess", message, now));
    } else {
        let message = "Failed to apply all works, see status.aggregatedStatus for details";
        status.conditions.set(Condition::new(FULLY_APPLIED, false, "FullyAppliedFailed", message, now));
    }
    template_status::count_other_completions(&mut reports, binding);
    let in_works =
        || works.iter().find_map(|work| Some(work.status.as_ref()?.conditions.find(INTERPRETED)?.message.clone()));
    AggregatedStatus { status, reports, awaits_report, fault: outcome.fault.clone().or_else(in_works) }
}

fn record_schedule_result(
    status: &mut BindingStatus,
    schedule_result: &ScheduleResult,
    binding: &ResourceBinding,
    now: Timestamp,
) {
    match schedule_result {
        ScheduleResult::Scheduled { affinity, time } => {
            status.conditions.set(Condition::new(SCHEDULED, true, Scheduled::REASON, Scheduled::MESSAGE, now));
            status.scheduler_observing_affinity_name.clone_from(affinity);
            status.scheduler_observed_generation = binding.metadata.generation();
            status.last_scheduled_time = Some(*time);
        }
        ScheduleResult::Unschedulable { reason, message } => {
            status.conditions.set(Condition::new(SCHEDULED, false, reason, message, now));
        }
    }
}

fn report_of(work: &Work, cluster_is_ready: bool) -> AggregatedStatusItem {
    let applied = work.current_condition(APPLIED);
    let applied_message = match applied {
        Some(applied) if applied.is_true() => "",
        Some(failed) => &failed.message,
        None if work.is_only_dry_run() => match work.current_condition(convoy_api::ACCEPTED) {
            Some(refused) if !refused.is_true() => &refused.message,
            _ => "It starts when its old copy has stopped",
        },
        None if work.is_suspended() => "Dispatching is suspended",
        None if !cluster_is_ready => "The cluster is not Ready",
        None => match work.current_condition(DISPATCHING) {
            Some(paused) if !paused.is_true() => &paused.message,
            _ => "The cluster has not reported yet",
        },
    };
    let collected = work.reported();
    AggregatedStatusItem {
        cluster_name: String::new(),
        status: collected.and_then(|collected| collected.status.clone()),
        applied: applied.is_some_and(Condition::is_true),
        applied_message: applied_message.to_owned(),
        health: collected.filter(|_| cluster_is_ready).map_or(Health::Unknown, |collected| collected.health),
    }
}
