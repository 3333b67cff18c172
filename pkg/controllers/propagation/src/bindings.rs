//! Places one binding with the planner, stores it, and records the events that follow.

use std::sync::Arc;
use std::time::Instant;

use convoy_api::{ResourceBinding, TemplateId};
use convoy_planner::{Bound, Claimed, EvictionOutcome, ObservedState, PlacedBinding, ScheduleResult, Template};
use convoy_runtime::{Error, Key, Regarding};
use jiff::Timestamp;

use crate::Propagation;
use crate::environment::HubEnvironment;

pub(crate) struct Stored {
    pub binding: Arc<ResourceBinding>,
    pub verdict: Option<ScheduleResult>,
    /// A quota keeps the template's edits from the members.
    pub is_withheld: bool,
}

impl Propagation {
    pub(crate) async fn sync_binding(
        &self,
        id: &TemplateId,
        template: &Template,
        claimed: &Claimed,
        Bound { mut binding, disagreements }: Bound,
        existing: Option<Arc<ResourceBinding>>,
    ) -> Result<Stored, Error> {
        let key = Key::of(&binding.metadata);
        if existing.is_none() {
            self.check_name_is_free(id, &key)?;
        }
        self.hub.mark_as_own(&mut binding.metadata);

        let works = self.lookup.works.get(id);
        let fleet = self.fleet();
        let is_refused = self.last_schedule_result(id, &binding).is_some_and(|verdict| verdict.is_refusal());
        let observed = ObservedState { template, works: &works, fleet: &fleet, is_refused, now: Timestamp::now() };
        let mut environment = HubEnvironment::new(self, id, &observed);
        let placing =
            self.planner.place_binding(claimed, &mut binding, existing.as_deref(), &observed, &mut environment);
        let mut placed = placing.await.map_err(Error::Blocked)?;
        tracing::debug!(result = ?placed.schedule_result, clusters = ?binding.spec.clusters, "placed the binding");
        self.requeue_for_deadlines(id, &placed);

        let written = match &existing {
            Some(old) if old.metadata == binding.metadata && old.spec == binding.spec => Ok(old.clone()),
            Some(_) => self.hub.bindings.replace(&key, &binding).await,
            None => self.hub.bindings.create(&key, &binding).await,
        };
        // A write whose answer was lost may have been stored. It must be counted against the quota before the next
        // binding in the namespace is, so the binding is read back while the lock is still held.
        if environment.reservation.is_some() && written.as_ref().is_err_and(|error| !error.is_stale()) {
            self.hub.bindings.refresh(&key).await?;
        }
        let mut stored = written?;
        // A queueing webhook suspends bindings as they are created. This one was created with its clusters, which it
        // must give up until the queue admits it.
        if existing.is_none()
            && let Some(unscheduled) = convoy_planner::unscheduled_if_suspended(&stored)
        {
            stored = self.hub.bindings.replace(&key, &unscheduled).await?;
            placed.schedule_result = None;
        }
        let old = existing.as_ref().map(|old| &old.spec);
        if self.planner.scheduling.overcommit_protection && old.is_none_or(|old| old.clusters != stored.spec.clusters) {
            self.assumptions.record(id, old, &stored.spec, Instant::now());
        }
        if let Some(time) = self.planner.next_failback(&stored, &self.fleet(), Timestamp::now()) {
            self.requeue_at(id, time);
        }

        let regarding = Regarding(template.reference.clone());
        let verdict = placed.schedule_result.as_ref();
        self.record_binding_event(&regarding, existing.as_deref(), &stored, verdict, &disagreements);
        self.record_warnings(&regarding, &stored, &placed);
        for (reason, message) in placed.closed_evictions.iter().map(closing_event).chain(environment.events) {
            self.recorder.normal(&self.regarding(&stored), reason, &message);
            self.recorder.normal(&regarding, reason, message);
        }
        Ok(Stored { binding: stored, verdict: placed.schedule_result, is_withheld: placed.withholds_edits })
    }

    /// A binding's name leaves out the API group, so two templates can ask for the same name.
    fn check_name_is_free(&self, id: &TemplateId, key: &Key) -> Result<(), Error> {
        match self.hub.bindings.get(key) {
            Some(other) if self.binding_of(id).is_none() => {
                let (kind, name) = (other.spec.resource.gvk(), &other.spec.resource.name);
                Err(Error::Blocked(format!("binding {key} belongs to {kind} {name}; rename one of the two")))
            }
            _ => Ok(()),
        }
    }

    /// No watch event announces that a deadline has passed.
    fn requeue_for_deadlines(&self, id: &TemplateId, placed: &PlacedBinding) {
        let evictions = placed.upcoming_evictions.iter().map(|eviction| eviction.due);
        for time in evictions.chain(placed.task_deadlines.iter().copied()).chain(placed.move_progress.recheck_at) {
            self.requeue_at(id, time);
        }
    }

    fn record_warnings(&self, regarding: &Regarding, binding: &ResourceBinding, placed: &PlacedBinding) {
        if placed.move_progress.has_failed
            && let Some(record) = binding.move_record()
        {
            let origins = record.from.iter().map(|origin| origin.name.as_str()).collect::<Vec<_>>().join(", ");
            let message = format!("Its new copy did not become healthy in time, so it returns to {origins}");
            self.recorder.warning(regarding, "MoveFailed", message);
        }
        if placed.withholds_edits
            && let Some(ScheduleResult::Unschedulable { message, .. }) = &placed.schedule_result
        {
            self.recorder.warning(regarding, "ApplyPolicyFailed", message);
        }
    }
}

fn closing_event(outcome: &EvictionOutcome) -> (&'static str, String) {
    match outcome {
        EvictionOutcome::Ended(name) => ("EvictWorkloadFromClusterSucceed", format!("Evicted from cluster {name}")),
        EvictionOutcome::CalledOff(name) => {
            ("EvictionCalledOff", format!("Stays in cluster {name}: the cause has cleared, and nothing replaced it"))
        }
    }
}
