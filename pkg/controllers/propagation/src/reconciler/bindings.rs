//! Stores a binding that has been placed, and records the events that follow.

use std::sync::Arc;

use convoy_api::ResourceBinding;
use convoy_planner::{Bound, PlacedBinding};
use convoy_runtime::{Action, Error, Key};
use jiff::Timestamp;

use super::environment::HubEnvironment;

impl HubEnvironment<'_> {
    pub(super) async fn write_binding(
        &mut self,
        Bound { mut binding, disagreements }: Bound,
        placed: &mut PlacedBinding,
    ) -> Result<Arc<ResourceBinding>, Error> {
        let (reconciler, existing) = (self.reconciler, self.binding.clone());
        let cache = &reconciler.cache;
        if existing.is_none() {
            binding.metadata.name = Some(cache.hub.binding_key(self.id)?.name);
        }
        let key = Key::of(&binding.metadata);
        cache.hub.mark_as_own(&mut binding.metadata);
        if let Some(old) = &existing {
            convoy_planner::note_history(old, &mut binding, &cache.fleet(), Timestamp::now());
        }
        tracing::debug!(result = ?placed.schedule_result, clusters = ?binding.spec.clusters, "placed the binding");
        // No watch event announces that a deadline has passed.
        let evictions = placed.upcoming_evictions.iter().map(|eviction| eviction.due);
        let deadlines = evictions
            .chain(placed.task_deadlines.iter().copied())
            .chain(placed.move_progress.recheck_at)
            .chain(placed.avoids_until);
        self.requeue(Action::requeue_at(deadlines.min()));

        let written = match &existing {
            Some(old) if old.metadata == binding.metadata && old.spec == binding.spec => Ok(old.clone()),
            Some(_) => cache.hub.bindings.replace(&key, &binding).await,
            None => cache.hub.bindings.create(&key, &binding).await,
        };
        // A write whose answer was lost may have been stored. It must be counted against the quota before the next
        // binding in the namespace is, so the binding is read back while the lock is still held.
        if self.placement.reservation.is_some() && written.as_ref().is_err_and(|error| !error.is_stale()) {
            cache.hub.bindings.refresh(&key).await?;
        }
        let mut stored = written?;
        // A queueing webhook suspends bindings as they are created. This one was created with its clusters, which it
        // must give up until the queue admits it.
        if existing.is_none()
            && let Some(unscheduled) = convoy_planner::unscheduled_if_suspended(&stored)
        {
            stored = cache.hub.bindings.replace(&key, &unscheduled).await?;
            placed.schedule_result = None;
        }
        reconciler.scheduler.assume(self.id, existing.as_ref().map(|old| &old.spec), &stored.spec);
        self.requeue(Action::requeue_at(cache.planner.next_failback(&stored, &cache.fleet(), Timestamp::now())));

        let (events, regarding) = (&reconciler.events, self.regarding());
        events.record_binding_event(
            &regarding,
            existing.as_deref(),
            &stored,
            placed.schedule_result.as_ref(),
            &disagreements,
        );
        events.record_warnings(&regarding, &stored, placed);
        let started = std::mem::take(&mut self.placement.started_evictions);
        events.record_eviction_events(&regarding, &stored, &placed.closed_evictions, started);
        Ok(stored)
    }
}
