//! Carries out the evictions of one binding, and paces those by taint across all bindings.

use std::collections::HashSet;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use convoy_api::{ResourceBinding, TemplateId};
use convoy_planner::{Cause, EvictionOutcome, ObservedState, Template, is_mostly_down};
use convoy_runtime::{Priority, Regarding, metrics};
use indexmap::IndexMap;
use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus::Gauge;
use tokio::sync::Notify;

use crate::{Propagation, measures};

static PAUSED: LazyLock<Gauge> = LazyLock::new(|| {
    let help = "1 while evictions wait because most clusters are not Ready";
    metrics::single_gauge("convoy_eviction_brake_engaged", help)
});
static WAITING: LazyLock<Gauge> =
    LazyLock::new(|| metrics::single_gauge("convoy_evictions_waiting", "Bindings that wait for their turn"));

const RETRY: Duration = Duration::from_secs(10);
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
    /// Whether the binding may be evicted now. If not, it is called when it may.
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

/// Events that are due once the binding is stored.
pub(crate) type News = Vec<(&'static str, String)>;

impl Propagation {
    pub(crate) fn update_evictions(&self, id: &TemplateId, template: &Template, binding: &mut ResourceBinding) -> News {
        let (works, fleet, now) = (self.lookup.works.get(id), self.fleet(), Timestamp::now());
        let is_refused = self.last_verdict(id, binding).is_some_and(|verdict| verdict.is_refusal());
        let (at, mut news) = (ObservedState { template, works: &works, fleet: &fleet, is_refused, now }, News::new());
        if self.parts.graceful_eviction {
            news.extend(self.planner.close_evictions(binding, &at).into_iter().map(|closed| match closed {
                EvictionOutcome::Ended(name) => {
                    ("EvictWorkloadFromClusterSucceed", format!("Evicted from cluster {name}"))
                }
                EvictionOutcome::CalledOff(name) => (
                    "EvictionCalledOff",
                    format!("Stays in cluster {name}: the cause has cleared, and nothing replaced it"),
                ),
            }));
        }
        let mut pending_evictions = self.planner.pending_evictions(binding, &at);
        pending_evictions.retain(|threat| threat.cause == Cause::Taint || self.parts.application_failover);
        let tainted = pending_evictions.iter().find(|threat| threat.cause == Cause::Taint && threat.due <= now);
        let is_tainted = tainted.is_some();
        if !is_tainted && self.planner.evictions.by_taint {
            self.turns.leave(id);
        }
        let regarding = Regarding(template.reference.clone());
        let is_braked = is_tainted && is_mostly_down(&fleet);
        if is_braked {
            self.turns.granted.lock().remove(id);
            let message = "Not evicted while more than half of the clusters are not Ready";
            self.recorder.warning(&regarding, "EvictionPaused", message);
        }
        let has_turn = tainted.is_some_and(|threat| self.turns.ask(id, &threat.cluster));
        for threat in &pending_evictions {
            let cluster = &threat.cluster;
            let why = match threat.cause {
                _ if threat.due > now => {
                    self.requeue_at(id, threat.due);
                    continue;
                }
                Cause::Taint if has_turn => "it has a NoExecute taint that is not tolerated",
                Cause::Taint => continue,
                Cause::Application => "it has been unhealthy there for too long",
            };
            let (started, evicted) = (Instant::now(), self.planner.evict(binding, threat, &at));
            if threat.cause == Cause::Taint {
                measures::evicted(id, started, &evicted);
            }
            match evicted {
                Ok(true) => news.push(("EvictionStarted", format!("Leaves cluster {cluster}: {why}"))),
                Ok(false) => {}
                Err(problem) => {
                    let message = format!("Cannot leave cluster {cluster}: {problem}");
                    self.recorder.warning(&regarding, "EvictWorkloadFromClusterFailed", message);
                    self.deliveries.add_after(id.clone(), Priority::Status, RETRY);
                }
            }
        }
        self.planner.task_deadlines(binding, &at).into_iter().for_each(|time| self.requeue_at(id, time));
        news
    }

    pub(crate) fn requeue_at(&self, id: &TemplateId, time: Timestamp) {
        let delay = Duration::try_from(Timestamp::now().duration_until(time)).unwrap_or_default();
        self.deliveries.add_after(id.clone(), Priority::Fresh, delay);
    }

    pub(crate) async fn pace_evictions(&self) {
        loop {
            let waiting = self.turns.waiting.lock().len();
            let is_braked = waiting > 0 && is_mostly_down(&self.fleet());
            WAITING.set(f64::from(u32::try_from(waiting).unwrap_or(u32::MAX)));
            measures::evictions_waiting(self.turns.waiting.lock().iter());
            PAUSED.set(f64::from(is_braked));
            let next = if is_braked { None } else { self.turns.waiting.lock().shift_remove_index(0) };
            match next {
                Some((id, _)) => {
                    self.turns.granted.lock().insert(id.clone());
                    self.deliveries.add(id, Priority::Fresh);
                    tokio::time::sleep(self.parts.eviction_pause).await;
                }
                None if is_braked => tokio::time::sleep(BRAKE_RECHECK).await,
                None => self.turns.arrived.notified().await,
            }
        }
    }
}
