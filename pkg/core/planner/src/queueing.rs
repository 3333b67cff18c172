//! A job's way into the queue, and back into it. The queue itself, which sees all jobs, is in `convoy-job-queue`.

use std::sync::Arc;

use convoy_api::{
    Metadata, QueuedJob, Recall, RecallCause, ResourceBinding, Work, has_hold_label, keys, whole_seconds,
};
use convoy_scheduler::{Reason, is_handled, places_by_capacity};
use convoy_work::render::belongs_to_binding;
use jiff::SignedDuration;

use crate::{Claimed, ObservedState, PlacedBinding, Planner, ScheduleResult, Template, finished, run_once};

/// For how long a job keeps away from a cluster that could not schedule its pods.
const AVOIDANCE: SignedDuration = SignedDuration::from_mins(5);

pub(crate) fn is_for_the_queue(binding: &ResourceBinding, template: &Template) -> bool {
    convoy_interpreter::is_batch(&template.reference.api_version, &template.reference.kind)
        && convoy_interpreter::other_manager(&template.object).is_none()
        && binding.spec.placement.as_ref().is_some_and(places_by_capacity)
}

/// Gives a job with pods its place in the queue, which no later edit changes.
pub(crate) fn enrol(binding: &mut ResourceBinding, template: &Template, claimed: &Claimed, is_new: bool) {
    let has_pods = binding.spec.replicas > 0 || binding.spec.components.iter().any(|part| part.replicas > 0);
    let (earlier, meta) = (binding.spec.queue.take(), &template.meta);
    if has_pods && is_for_the_queue(binding, template) {
        let first = || QueuedJob {
            submitted: meta.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default(),
            // This is the version from before the claim was written, so it has the order in which jobs were created.
            sequence: claimed.marked.resource_version.as_deref().and_then(|it| it.parse().ok()).unwrap_or(0),
            imported: is_new && claimed.was_marked,
            ..QueuedJob::default()
        };
        let preemptible = meta.label(keys::PREEMPTIBLE) == Some("true") && !has_hold_label(meta);
        binding.spec.queue = Some(QueuedJob { preemptible, ..earlier.unwrap_or_else(first) });
    }
}

/// Whether only the queue may give the binding its clusters. A job that has a copy somewhere moves and scales as any
/// workload does.
pub fn is_waiting(binding: &ResourceBinding, works: &[Arc<Work>], scheduler_name: &str) -> bool {
    binding.spec.queue.is_some()
        && binding.spec.clusters.is_empty()
        && !works.iter().any(|work| belongs_to_binding(work) && !work.is_only_dry_run())
        && !finished::is_marked(binding)
        && binding.metadata.annotation(keys::MOVE_RECORD).is_none()
        && is_handled(binding, scheduler_name)
}

impl Planner {
    /// Takes a placed job off its clusters.
    pub(crate) fn begin_recall(&self, binding: &mut ResourceBinding, cause: RecallCause, observed: &ObservedState<'_>) {
        let (template, spec) = (observed.template, &mut binding.spec);
        let Some(queue) = spec.queue.as_mut().filter(|_| !spec.clusters.is_empty()) else { return };
        let needs = self.interpreter.dependencies(&template.object).unwrap_or_default();
        let must_return = needs.iter().any(|need| need.kind == convoy_storage::CLAIM.1)
            && template.meta.annotation(keys::DATA) != Some("leave");
        let is_allowed = match cause {
            RecallCause::Preempted => queue.preemptible,
            RecallCause::Unschedulable => !must_return && !has_hold_label(&template.meta),
        };
        if is_allowed {
            let (time, clusters) = (whole_seconds(observed.now), std::mem::take(&mut spec.clusters));
            queue.recall = Some(Recall { cause, time, clusters, must_return });
            spec.graceful_eviction_tasks.clear();
            binding.set_move_record(None);
            binding.metadata.set_annotation(keys::AFFINITY_IN_USE, Some(""));
        }
    }
}

/// Returns whether a recalled job still has copies. It gets no new cluster until they have gone, so it never runs twice.
pub(crate) fn awaits_its_copies(
    binding: &mut ResourceBinding,
    observed: &ObservedState<'_>,
    placed: &mut PlacedBinding,
) -> bool {
    let Some(Recall { cause, time, .. }) = binding.spec.recall().cloned() else { return false };
    let clusters: Vec<_> = observed.copies().filter(|work| belongs_to_binding(work)).map(Work::cluster).collect();
    if !clusters.is_empty() {
        run_once::correct(binding, &[], observed);
        let why = match cause {
            RecallCause::Preempted => "A job of a higher priority has preempted it.",
            RecallCause::Unschedulable => "No node took its pods, so it was taken back.",
        };
        let message = format!("{why} It returns to the queue once it has stopped in {}.", clusters.join(", "));
        placed.schedule_result =
            Some(ScheduleResult::Unschedulable { reason: Reason::Unschedulable.as_str(), message });
    } else if cause == RecallCause::Unschedulable && time + AVOIDANCE > observed.now {
        placed.avoids_until = Some(time + AVOIDANCE);
    } else if cause == RecallCause::Unschedulable {
        end_recall(binding);
    }
    !clusters.is_empty()
}

/// For a job that has finished before its copies were removed.
pub(crate) fn call_off_recall(binding: &mut ResourceBinding) {
    if let Some(recall) = binding.spec.recall() {
        binding.spec.clusters = recall.clusters.clone();
    }
    end_recall(binding);
}

pub(crate) fn end_recall(binding: &mut ResourceBinding) {
    if let Some(queue) = &mut binding.spec.queue {
        queue.recall = None;
    }
}

/// The Work as it must be stored before it is deleted, so that it stays until the job's pods have gone.
pub(crate) fn recalled(work: &Work) -> Arc<Work> {
    let mut work = work.clone();
    work.metadata.set_annotation(keys::FOREGROUND, Some(keys::RECALLED));
    work.spec.preserve_resources_on_deletion.take_if(|preserves| *preserves);
    work.into()
}
