//! Limits the rate of evictions by taint, across all bindings.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use convoy_api::TemplateId;
use convoy_planner::is_mostly_down;
use convoy_runtime::{Priority, metrics};
use indexmap::IndexMap;
use parking_lot::Mutex;
use prometheus::Gauge;
use tokio::sync::Notify;

use crate::cache::Cache;
use crate::queues::Queues;

static PAUSED: LazyLock<Gauge> = LazyLock::new(|| {
    let help = "1 while evictions wait because most clusters are not Ready";
    metrics::single_gauge("convoy_eviction_brake_engaged", help)
});
static WAITING: LazyLock<Gauge> =
    LazyLock::new(|| metrics::single_gauge("convoy_evictions_waiting", "Bindings that wait for their turn"));

const BRAKE_RECHECK: Duration = Duration::from_secs(1);

/// Grants evictions one at a time, in the order in which they became due.
pub(crate) struct EvictionRateLimiter {
    cache: Arc<Cache>,
    queues: Queues,
    /// The time between two grants.
    pause: Duration,
    /// The bindings that wait for a grant, each with a cluster that it is to leave.
    waiting: Mutex<IndexMap<TemplateId, String>>,
    granted: Mutex<HashSet<TemplateId>>,
    arrived: Notify,
}

impl EvictionRateLimiter {
    pub fn new(cache: &Arc<Cache>, queues: &Queues, pause: Duration) -> Arc<Self> {
        let (waiting, granted, arrived) = Default::default();
        Arc::new(Self { cache: cache.clone(), queues: queues.clone(), pause, waiting, granted, arrived })
    }

    /// Whether the binding may be evicted now. If not, it is enqueued when its turn comes.
    pub fn ask(&self, id: &TemplateId, cluster: &str) -> bool {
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

    /// Takes back a grant that has not been used, so that the binding has to wait for another.
    pub fn revoke(&self, id: &TemplateId) {
        self.granted.lock().remove(id);
    }

    pub async fn run(&self) {
        loop {
            let waiting = self.waiting.lock().len();
            let is_braked = waiting > 0 && is_mostly_down(&self.cache.fleet());
            WAITING.set(f64::from(u32::try_from(waiting).unwrap_or(u32::MAX)));
            crate::metrics::evictions_waiting(self.waiting.lock().iter());
            PAUSED.set(f64::from(is_braked));
            let next = if is_braked { None } else { self.waiting.lock().shift_remove_index(0) };
            match next {
                Some((id, _)) => {
                    self.granted.lock().insert(id.clone());
                    self.queues.templates.add(id, Priority::Fresh);
                    tokio::time::sleep(self.pause).await;
                }
                None if is_braked => tokio::time::sleep(BRAKE_RECHECK).await,
                None => self.arrived.notified().await,
            }
        }
    }
}
