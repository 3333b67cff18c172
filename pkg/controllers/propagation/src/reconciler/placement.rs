//! Answers the planner's questions while it places one binding, from the hub's scheduler, quotas and rate limits.

use std::sync::Arc;
use std::time::{Duration, Instant};

use convoy_api::{BindingSpec, CopyReport, CopyTask, Labels, OverridePolicy, RecallCause, ResourceBinding};
use convoy_planner::{
    Cause, ObservedState, PendingEviction, PlacementEnvironment, PriorityClass, ScheduleResult, is_mostly_down,
};
use convoy_quota_controller::QuotaReservation;
use convoy_runtime::{Action, Key, Priority, Resource};
use k8s_openapi::api::resource::v1::ResourceClaimTemplate;
use tokio::sync::MutexGuard;

use super::environment::HubEnvironment;
use crate::metrics;

const EVICTION_RETRY: Duration = Duration::from_secs(10);

/// What placing a binding has acquired. The locks stop two bindings from breaking an affinity rule or taking the same
/// quota, so they are held until the binding is stored.
pub(super) struct PlacementState<'a> {
    pub started: Instant,
    scheduling_lock: Option<MutexGuard<'a, ()>>,
    pub reservation: Option<QuotaReservation>,
    /// A message for each eviction that has begun, to be recorded once the binding is stored.
    pub started_evictions: Vec<String>,
}

impl PlacementState<'_> {
    pub fn new() -> Self {
        Self { started: Instant::now(), scheduling_lock: None, reservation: None, started_evictions: Vec::new() }
    }

    pub fn release_locks(&mut self) {
        self.scheduling_lock = None;
        self.reservation = None;
    }
}

impl PlacementEnvironment for HubEnvironment<'_> {
    async fn schedule(&mut self, binding: &mut ResourceBinding) -> Option<ScheduleResult> {
        let (result, lock) = self.reconciler.scheduler.schedule(self.id, binding, self.last_schedule_result()).await;
        self.placement.scheduling_lock = lock;
        result
    }

    async fn interpret<T>(&self, decision: impl FnOnce() -> T) -> T {
        self.reconciler.blocking_pool.run(&self.kind.name, decision).await
    }

    fn overrides(&self) -> Vec<Arc<OverridePolicy>> {
        self.selected_overrides()
    }

    fn workloads(&self) -> Vec<Arc<ResourceBinding>> {
        self.reconciler.cache.indexes.workloads_by_namespace.get(&self.id.namespace)
    }

    fn pod_labels(&self, workload: &ResourceBinding) -> Option<Labels> {
        let template = &workload.spec.resource;
        let kind = self.reconciler.cache.templates.loaded(&template.gvk())?;
        let found = kind.store.get(&Key::new(&template.namespace, &template.name));
        Some(found.map(|found| convoy_planner::pod_labels(&found.value())).unwrap_or_default())
    }

    fn priority_class(&self, name: &str) -> Option<PriorityClass> {
        self.reconciler.cache.priority_class(name)
    }

    /// These are not cached unless they are propagated, and only the workloads that name one pay for the read.
    async fn claim_template(&self, name: &str) -> Result<Option<serde_json::Value>, String> {
        let path = Resource::of::<ResourceClaimTemplate>().path(&Key::new(&self.id.namespace, name));
        self.reconciler.cache.hub.client.find(&path).await.map_err(|error| error.to_string())
    }

    fn recall(&self) -> Option<RecallCause> {
        self.binding.as_ref()?.spec.queue.as_ref().and_then(|_| self.reconciler.scheduler.recall(self.id))
    }

    fn copy_report(&self, task: &CopyTask) -> Option<CopyReport> {
        self.reconciler.copier.report(self.id, task)
    }

    fn closes_evictions(&self) -> bool {
        self.reconciler.config.graceful_eviction
    }

    /// Removes the evictions that are switched off, and those by taint that wait for the rate limit or the brake.
    fn admit_evictions(&mut self, observed: &ObservedState<'_>, pending: &mut Vec<PendingEviction>) {
        let (reconciler, id) = (self.reconciler, self.id);
        self.placement.started = Instant::now();
        pending.retain(|eviction| eviction.cause == Cause::Taint || reconciler.config.application_failover);
        let is_due_by_taint =
            |eviction: &PendingEviction| eviction.cause == Cause::Taint && eviction.due <= observed.now;
        let Some(first) = pending.iter().find(|eviction| is_due_by_taint(eviction)) else {
            if reconciler.cache.planner.evictions.by_taint {
                reconciler.eviction_limiter.leave(id);
            }
            return;
        };
        if is_mostly_down(observed.fleet) {
            reconciler.eviction_limiter.revoke(id);
            let message = "Not evicted while more than half of the clusters are not Ready";
            reconciler.events.recorder.warning(&self.regarding(), "EvictionPaused", message);
        }
        if !reconciler.eviction_limiter.ask(id, &first.cluster) {
            pending.retain(|eviction| !is_due_by_taint(eviction));
        }
    }

    fn on_eviction(&mut self, eviction: &PendingEviction, result: &Result<bool, String>) {
        let cluster = &eviction.cluster;
        let why = match eviction.cause {
            Cause::Taint => {
                metrics::evicted(self.id, self.placement.started, result);
                "it has a NoExecute taint that is not tolerated"
            }
            Cause::Application => "it has been unhealthy there for too long",
        };
        match result {
            Ok(true) => self.placement.started_evictions.push(format!("Leaves cluster {cluster}: {why}")),
            Ok(false) => {}
            Err(problem) => {
                let message = format!("Cannot leave cluster {cluster}: {problem}");
                self.reconciler.events.recorder.warning(&self.regarding(), "EvictWorkloadFromClusterFailed", message);
                self.requeue(Action::requeue(Priority::Status, EVICTION_RETRY));
            }
        }
    }

    fn has_quota(&self) -> bool {
        self.reconciler.quota_usage.as_ref().is_some_and(|usage| usage.limits(&self.id.namespace))
    }

    async fn exceeded_quota(&mut self, old: Option<&BindingSpec>, new: &BindingSpec) -> Option<String> {
        // A binding that does not grow always fits, so it does not wait for the namespace's lock.
        if convoy_quota::growth(old, new).is_empty() {
            return None;
        }
        if self.placement.reservation.is_none() {
            self.placement.reservation = Some(self.reconciler.quota_usage.as_ref()?.account(&self.id.namespace).await);
        }
        self.placement.reservation.as_ref()?.refusal(old, new)
    }
}
