//! Limits the rate of evictions by taint, across all bindings.

use std::collections::HashSet;
use std::sync::LazyLock;
use std::time::Duration;

use convoy_api::TemplateId;
use convoy_planner::{Cause, ObservedState, PendingEviction, is_mostly_down};
use convoy_runtime::{Priority, Regarding, metrics};
use indexmap::IndexMap;
use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus::Gauge;
use tokio::sync::Notify;

use crate::Propagation;

static PAUSED: LazyLock<Gauge> = LazyLock::new(|| {
    let help = "1 while evictions wait because most clusters are not Ready";
    metrics::single_gauge("convoy_eviction_brake_engaged", help)
});
static WAITING: LazyLock<Gauge> =
    LazyLock::new(|| metrics::single_gauge("convoy_evictions_waiting", "Bindings that wait for their turn"));

const BRAKE_RECHECK: Duration = Duration::from_secs(1);

/// The bindings that a taint evicts, in the order in which they became due.
#[derive(Default)]
pub(crate) struct EvictionRateLimiter {
    /// Each with a cluster that it is to leave.
    waiting: Mutex<IndexMap<TemplateId, String>>,
    granted: Mutex<HashSet<TemplateId>>,
    arrived: Notify,
}

impl EvictionRateLimiter {
    /// Whether the binding may be evicted now. If not, it is enqueued when its turn comes.
    fn ask(&self, id: &TemplateId, cluster: &str) -> bool {
        let is_granted = self.granted.lock().contains(id);
        if !is_granted && self.waiting.lock().insert(id.clone(), cluster.into()).is_none() {
            self.arrived.notify_one();
        }
        is_granted
    }

    pub fn leave(&self, id: &TemplateId) {
        self.granted.lock().remove(id);
        self.waiting.lock().shift_remove(id);
    }
}

impl Propagation {
    /// Removes the evictions that are switched off, and those by taint that wait for the rate limit or the brake.
    pub(crate) fn admit_evictions(
        &self,
        id: &TemplateId,
        observed: &ObservedState<'_>,
        pending: &mut Vec<PendingEviction>,
    ) {
        pending.retain(|eviction| eviction.cause == Cause::Taint || self.config.application_failover);
        let is_due_by_taint =
            |eviction: &PendingEviction| eviction.cause == Cause::Taint && eviction.due <= observed.now;
        let Some(first) = pending.iter().find(|eviction| is_due_by_taint(eviction)) else {
            if self.planner.evictions.by_taint {
                self.eviction_limiter.leave(id);
            }
            return;
        };
        if is_mostly_down(observed.fleet) {
            self.eviction_limiter.granted.lock().remove(id);
            let message = "Not evicted while more than half of the clusters are not Ready";
            self.recorder.warning(&Regarding(observed.template.reference.clone()), "EvictionPaused", message);
        }
        if !self.eviction_limiter.ask(id, &first.cluster) {
            pending.retain(|eviction| !is_due_by_taint(eviction));
        }
    }

    pub(crate) fn requeue_at(&self, id: &TemplateId, time: Timestamp) {
        let delay = Duration::try_from(Timestamp::now().duration_until(time)).unwrap_or_default();
        self.queue.add_after(id.clone(), Priority::Fresh, delay);
    }

    pub(crate) async fn pace_evictions(&self) {
        loop {
            let waiting = self.eviction_limiter.waiting.lock().len();
            let is_braked = waiting > 0 && is_mostly_down(&self.fleet());
            WAITING.set(f64::from(u32::try_from(waiting).unwrap_or(u32::MAX)));
            crate::metrics::evictions_waiting(self.eviction_limiter.waiting.lock().iter());
            PAUSED.set(f64::from(is_braked));
            let next = if is_braked { None } else { self.eviction_limiter.waiting.lock().shift_remove_index(0) };
            match next {
                Some((id, _)) => {
                    self.eviction_limiter.granted.lock().insert(id.clone());
                    self.queue.add(id, Priority::Fresh);
                    tokio::time::sleep(self.config.eviction_pause).await;
                }
                None if is_braked => tokio::time::sleep(BRAKE_RECHECK).await,
                None => self.eviction_limiter.arrived.notified().await,
            }
        }
    }
}
