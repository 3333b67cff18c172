//! Answers the planner's questions about one binding from the hub's caches, locks and rate limits.

use std::time::{Duration, Instant};

use convoy_api::{BindingSpec, ResourceBinding, TemplateId};
use convoy_planner::{Cause, Environment, ObservedState, PendingEviction, ScheduleResult};
use convoy_quota_controller::QuotaReservation;
use convoy_runtime::{Priority, Regarding};
use tokio::sync::MutexGuard;

use crate::{Propagation, metrics};

const EVICTION_RETRY: Duration = Duration::from_secs(10);

/// Keep this until the binding is stored. It holds the locks that stop two bindings from taking the same capacity or
/// the same quota.
pub(crate) struct HubEnvironment<'a> {
    controller: &'a Propagation,
    id: &'a TemplateId,
    observed: &'a ObservedState<'a>,
    eviction_start: Instant,
    scheduling_lock: Option<MutexGuard<'a, ()>>,
    pub reservation: Option<QuotaReservation>,
    /// The reasons and messages of the events to record once the binding is stored.
    pub events: Vec<(&'static str, String)>,
}

impl<'a> HubEnvironment<'a> {
    pub fn new(controller: &'a Propagation, id: &'a TemplateId, observed: &'a ObservedState<'a>) -> Self {
        let eviction_start = Instant::now();
        Self { controller, id, observed, eviction_start, scheduling_lock: None, reservation: None, events: Vec::new() }
    }
}

impl Environment for HubEnvironment<'_> {
    async fn schedule(&mut self, binding: &mut ResourceBinding) -> Option<ScheduleResult> {
        let (result, lock) = self.controller.schedule(self.id, binding).await;
        self.scheduling_lock = lock;
        result
    }

    fn priority_class(&self, name: &str) -> Option<i32> {
        self.controller.priority_class(name)
    }

    fn closes_evictions(&self) -> bool {
        self.controller.config.graceful_eviction
    }

    fn admit_evictions(&mut self, pending: &mut Vec<PendingEviction>) {
        self.controller.admit_evictions(self.id, self.observed, pending);
    }

    fn on_eviction(&mut self, eviction: &PendingEviction, result: &Result<bool, String>) {
        let cluster = &eviction.cluster;
        let why = match eviction.cause {
            Cause::Taint => {
                metrics::evicted(self.id, self.eviction_start, result);
                "it has a NoExecute taint that is not tolerated"
            }
            Cause::Application => "it has been unhealthy there for too long",
        };
        match result {
            Ok(true) => self.events.push(("EvictionStarted", format!("Leaves cluster {cluster}: {why}"))),
            Ok(false) => {}
            Err(problem) => {
                let regarding = Regarding(self.observed.template.reference.clone());
                let message = format!("Cannot leave cluster {cluster}: {problem}");
                self.controller.recorder.warning(&regarding, "EvictWorkloadFromClusterFailed", message);
                self.controller.queue.add_after(self.id.clone(), Priority::Status, EVICTION_RETRY);
            }
        }
    }

    fn has_quota(&self) -> bool {
        self.controller.quota_usage.as_ref().is_some_and(|usage| usage.limits(&self.id.namespace))
    }

    async fn exceeded_quota(&mut self, old: Option<&BindingSpec>, new: &BindingSpec) -> Option<String> {
        // A binding that does not grow always fits, so it does not wait for the namespace's lock.
        if convoy_quota::growth(old, new).is_empty() {
            return None;
        }
        if self.reservation.is_none() {
            self.reservation = Some(self.controller.quota_usage.as_ref()?.account(&self.id.namespace).await);
        }
        self.reservation.as_ref()?.refusal(old, new)
    }
}
