//! Reconciles one template, and is the only writer of its claim, its binding, its rollout and its Works.
//!
//! This file sorts out the templates that are deleted, unreadable or restored. Any other goes through
//! [`convoy_planner::Planner::reconcile`], which has the order of the steps, and [`environment`] makes each step's writes.

mod authors;
mod bindings;
mod deletion;
mod environment;
mod placement;
mod releases;
mod restarts;
mod restore;
mod revisions;
mod staging;
mod works;

use std::sync::Arc;

use convoy_api::{DataMovePhase, Metadata, ObjectMeta, ResourceBinding, TemplateId};
use convoy_data_copy_controller::Copier;
use convoy_member_client::MemberClients;
use convoy_planner::ReconcileOutcome;
use convoy_policy::{Claim, controller_of};
use convoy_quota_controller::QuotaUsage;
use convoy_runtime::{Action, BlockingPool, Error, Key, ReconcileError, Unstructured};
use jiff::Timestamp;

use self::environment::HubEnvironment;
use crate::Config;
use crate::authorizer::Authorizer;
use crate::cache::{Cache, Kind, binding_keys};
use crate::checks::MetricChecks;
use crate::companions::Companions;
use crate::events::Events;
use crate::evictions::EvictionRateLimiter;
use crate::outcomes::Outcomes;
use crate::queues::Queues;
use crate::scheduler::Scheduler;

/// It keeps no state of its own. What must outlast a reconcile is kept by one of these parts.
pub(crate) struct BindingReconciler {
    pub config: Config,
    pub cache: Arc<Cache>,
    pub queues: Queues,
    pub events: Events,
    pub authorizer: Authorizer,
    pub outcomes: Arc<Outcomes>,
    pub scheduler: Arc<Scheduler>,
    pub eviction_limiter: Arc<EvictionRateLimiter>,
    pub companions: Arc<Companions>,
    pub copier: Copier,
    pub metric_checks: Arc<MetricChecks>,
    pub quota_usage: Option<Arc<QuotaUsage>>,
    pub member_clients: Arc<MemberClients>,
    pub blocking_pool: Arc<BlockingPool>,
}

fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

impl BindingReconciler {
    pub async fn reconcile(self: Arc<Self>, id: TemplateId) -> Result<Action, ReconcileError> {
        let was_admitted = self.scheduler.is_admitted(&id);
        let result = self.reconcile_template(&id).await;
        if was_admitted && !result.as_ref().is_err_and(ReconcileError::is_stale) {
            self.scheduler.check_admitted(&id);
        }
        self.scheduler.reconcile_ended(&id);
        // A failed prune must be retried even if the template waits for an edit.
        self.cache.rollouts.prune_snapshots(&id).await?;
        result
    }

    async fn reconcile_template(&self, id: &TemplateId) -> Result<Action, ReconcileError> {
        if binding_keys(id).any(|key| self.cache.hub.bindings.unreadable(&key).is_some()) {
            return Ok(Action::await_change());
        }
        let binding = self.cache.binding_of(id);
        match &binding {
            Some(binding) if self.must_be_replaced(&binding.metadata) => {
                return Ok(self.drop_restored(binding).await?.into());
            }
            Some(binding) if binding.metadata.is_terminating() => {
                return Ok(self.finish_deletion(id, binding).await?.into());
            }
            Some(_) => {}
            None => self.forget_binding(id),
        }
        if Box::pin(self.follow_deletion_in_release(id, binding.as_deref())).await? {
            return Ok(Action::await_change());
        }
        let key = Key::new(&id.namespace, &id.name);
        let preferred = binding.as_ref().map(|binding| binding.spec.resource.gvk());
        let kind = self
            .cache
            .templates
            .loaded_for(id, preferred.as_ref())
            .filter(|kind| kind.store.unreadable(&key).is_none());
        let Some(kind) = kind else { return Ok(self.leave_departing_clusters(binding).await?.into()) };
        let owner = binding.as_ref().and_then(|binding| controller_of(&binding.metadata));
        let document =
            kind.store.get(&key).filter(|document| owner.is_none_or(|owner| owner.uid == document.meta.uid()));
        let Some(document) = document else { return Ok(self.collect_garbage(id, &kind, binding).await?.into()) };
        if document.meta.is_terminating() || self.has_unreadable_holder(&document.meta) {
            return Ok(self.leave_departing_clusters(binding).await?.into());
        }

        let mut environment = HubEnvironment::new(self, id, kind, document, binding);
        Box::pin(environment.screen_policies()).await?;
        let result = Box::pin(self.cache.planner.reconcile(&mut environment)).await;
        if result.is_err() {
            // A deadline, such as that of an eviction, must not wait for the backoff or the edit that a failure needs.
            self.queues.templates.requeue(id.clone(), environment.action);
        }
        result.map(|()| environment.action)
    }

    fn has_unreadable_holder(&self, template: &ObjectMeta) -> bool {
        Claim::on(template)
            .is_some_and(|claim| self.cache.hub.policies.unreadable(&Key::new(&claim.namespace, &claim.name)).is_some())
    }

    fn goes_everywhere(&self, kind: &Kind, template: &Unstructured) -> bool {
        self.config.namespace
            && kind.name == self.cache.templates.namespaces.name
            && self.cache.planner.scope.copies_namespace(&template.meta)
    }

    /// Removes departing clusters from a binding whose template cannot be read or interpreted. Without this, one bad
    /// template would keep a cluster from ever being unjoined.
    async fn leave_departing_clusters(&self, binding: Option<Arc<ResourceBinding>>) -> Result<(), Error> {
        let Some(old) = binding else { return Ok(()) };
        let mut binding = (*old).clone();
        convoy_planner::leave_departing(&mut binding, &self.cache.fleet());
        if binding.spec != old.spec {
            convoy_planner::note_history(&old, &mut binding, &self.cache.fleet(), Timestamp::now());
            self.cache.hub.bindings.replace(&Key::of(&binding.metadata), &binding).await?;
        }
        Ok(())
    }

    /// Passes the outcome on to the status and the scheduler. If copies are held and their move has not yet stalled,
    /// returns a requeue for the time at which it will have.
    fn record_outcome(&self, id: &TemplateId, binding: &ResourceBinding, mut outcome: ReconcileOutcome) -> Action {
        // A copy that is made while the workload serves may take as long as it needs.
        let is_serving = binding.data_move().is_some_and(|record| record.phase == DataMovePhase::Preparing);
        let is_copying = is_serving && outcome.held.iter().any(|copy| copy.reason == "CopyingData");
        let oldest = outcome.held.iter().map(|copy| copy.since).min().filter(|_| !is_copying);
        let stalls_at = oldest.and_then(|since| since.checked_add(self.cache.planner.evictions.stall_after).ok());
        outcome.has_stalled = stalls_at.is_some_and(|time| time <= Timestamp::now());
        if let Some(message) = outcome.stall() {
            self.events.record_stall_event(binding, &message);
        }
        let action = if outcome.has_stalled { Action::await_change() } else { Action::requeue_at(stalls_at) };
        self.scheduler.record_result(id, binding, outcome.schedule_result.as_ref());
        self.outcomes.record(id, binding, outcome);
        action
    }

    fn forget_binding(&self, id: &TemplateId) {
        if self.outcomes.forget(id) {
            self.eviction_limiter.leave(id);
        }
        self.scheduler.forget(id);
        self.metric_checks.forget(id);
        self.copier.run(id, None);
    }
}
