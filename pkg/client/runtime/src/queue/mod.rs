//! A work queue of keys: deduplicated, prioritised, fair between tenants, and with backoff per key.

mod aside;
mod backlog;

use std::fmt::Display;
use std::hash::Hash;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::Ordering;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use convoy_api::TemplateId;
use futures::FutureExt;
use parking_lot::Mutex;
use prometheus::{GaugeVec, HistogramVec, IntCounterVec};
use tokio::task::JoinSet;
use tokio::time::Instant;

pub use self::aside::release_worker_while;
use self::aside::{SIGNALS, Signals};
use self::backlog::{Backlog, Started};
use crate::metrics::{Ages, Aging};
use crate::{Cached, Cause, Error, Key, Priority, Store, metrics};

static DEPTH: LazyLock<GaugeVec> = LazyLock::new(|| metrics::gauge("workqueue_depth", "Keys that wait", &["name"]));
static RETRIES: LazyLock<IntCounterVec> =
    LazyLock::new(|| metrics::counter("workqueue_retries_total", "Reconciles that failed", &["name"]));
static WAITED: LazyLock<HistogramVec> =
    LazyLock::new(|| metrics::histogram("workqueue_queue_duration_seconds", "Time that a key waited", &["name"]));
static WORKED: LazyLock<HistogramVec> =
    LazyLock::new(|| metrics::histogram("workqueue_work_duration_seconds", "Time that a reconcile took", &["name"]));

static OLDEST: LazyLock<Ages> =
    LazyLock::new(|| Ages::new("convoy_queue_age_seconds", "How long the oldest key that waits has waited", "name"));

tokio::task_local! {
    static QUEUED_AT: Instant;
}

/// When the key of the running reconcile was queued.
pub(crate) fn queued_at() -> Instant {
    QUEUED_AT.try_with(|at| *at).unwrap_or_else(|_| Instant::now())
}

pub trait QueueKey: Clone + Ord + Hash + Display + Send + Sync + 'static {
    /// Tenants take turns, so that one busy namespace or cluster does not hold up the others.
    fn tenant(&self) -> &str;
}

impl QueueKey for Key {
    fn tenant(&self) -> &str {
        &self.namespace
    }
}

impl QueueKey for TemplateId {
    fn tenant(&self) -> &str {
        &self.namespace
    }
}

pub struct Queue<K> {
    name: &'static str,
    backlog: Mutex<Backlog<K>>,
    signals: Arc<Signals>,
}

/// One queue's part of a depth gauge, which the queues of all members share.
struct ReportedDepth {
    gauge: prometheus::Gauge,
    share: f64,
}

impl ReportedDepth {
    fn set(&mut self, depth: usize) {
        let depth = f64::from(u32::try_from(depth).unwrap_or(u32::MAX));
        self.gauge.add(depth - std::mem::replace(&mut self.share, depth));
    }
}

impl Drop for ReportedDepth {
    fn drop(&mut self) {
        self.set(0);
    }
}

impl<K: QueueKey> Aging for Queue<K> {
    fn since(&self) -> Option<std::time::Instant> {
        self.backlog.lock().oldest().map(Instant::into_std)
    }
}

impl<K: QueueKey> Queue<K> {
    /// `name` labels the queue's metrics and log lines.
    pub fn new(name: &'static str) -> Arc<Self> {
        Self::ranked(name, |_| 0)
    }

    /// Within a priority, a key of higher rank goes first. `rank` must be quick, and must not use the queue.
    pub fn ranked(name: &'static str, rank: impl Fn(&K) -> i32 + Send + 'static) -> Arc<Self> {
        let queue = Arc::new(Self { name, backlog: Mutex::new(Backlog::new(Box::new(rank))), signals: Arc::default() });
        OLDEST.track(name, &queue);
        queue
    }

    pub fn add(&self, key: K, priority: Priority) {
        self.backlog.lock().add(key, priority, Instant::now());
        self.signals.wake.notify_one();
    }

    /// A later call never postpones an earlier one, so this also coalesces changes within a bounded delay.
    pub fn add_after(&self, key: K, priority: Priority, delay: Duration) {
        let (mut backlog, due) = (self.backlog.lock(), Instant::now() + delay);
        if backlog.next_due().is_none_or(|next| due < next) {
            self.signals.wake.notify_one();
        }
        backlog.add_at(key, priority, due);
    }

    /// Queues the key that an object stands for whenever another writer makes, edits or deletes it.
    pub fn follow<T: Cached>(
        self: &Arc<Self>,
        store: &Store<T>,
        keys: impl Fn(&Key, &T) -> Option<K> + Send + Sync + 'static,
    ) {
        let queue = self.clone();
        store.on_change(move |change| {
            for key in change.sides().filter(|_| change.cause != Cause::OwnWrite).filter_map(|it| keys(change.key, it))
            {
                queue.add(key, change.priority(Priority::Fresh));
            }
        });
    }

    /// Reconciles keys until dropped, at most `workers` at a time and never one key twice at once.
    pub async fn run<F>(&self, workers: usize, reconcile: impl Fn(K) -> F)
    where
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        let mut running = JoinSet::new();
        let mut depth = ReportedDepth { gauge: DEPTH.with_label_values(&[self.name]), share: 0.0 };
        loop {
            let aside = || self.signals.aside.load(Ordering::Relaxed);
            while let Some(started) = { self.backlog.lock().start(workers, aside(), Instant::now()) } {
                // Boxed, or each wrapper would copy its kilobytes.
                let work = SIGNALS.scope(self.signals.clone(), Box::pin(reconcile(started.key.clone())));
                running.spawn(attempt(self.name, started, work));
            }
            depth.set(self.backlog.lock().depth());
            let due = self.backlog.lock().next_due();
            tokio::select! {
                Some(Ok((started, succeeded))) = running.join_next() => {
                    self.backlog.lock().finish(started.key, started.priority, succeeded, Instant::now());
                }
                () = self.signals.wake.notified() => {}
                () = tokio::time::sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
            }
        }
    }
}

async fn attempt<K: QueueKey>(
    queue: &'static str,
    started: Started<K>,
    work: impl Future<Output = Result<(), Error>>,
) -> (Started<K>, bool) {
    WAITED.with_label_values(&[queue]).observe(started.queued_at.elapsed().as_secs_f64());
    let timer = WORKED.with_label_values(&[queue]).start_timer();
    let work = QUEUED_AT.scope(started.queued_at, started.priority.scope(work));
    let result = AssertUnwindSafe(work).catch_unwind().await;
    timer.observe_duration();
    let key = &started.key;
    match result {
        Ok(Ok(())) => return (started, true),
        Ok(Err(error)) if error.is_stale() => tracing::debug!(queue, %key, %error, "the cache was behind"),
        Ok(Err(error)) => tracing::warn!(queue, %key, %error, "reconcile failed, and will be retried"),
        Err(_) => tracing::error!(queue, %key, "reconcile panicked, and will be retried"),
    }
    RETRIES.with_label_values(&[queue]).inc();
    (started, false)
}
