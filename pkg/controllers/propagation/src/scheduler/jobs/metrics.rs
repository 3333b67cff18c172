//! The metrics of the job queue.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use convoy_api::Quantity;
use convoy_job_queue::{Job, JobQueue, Verdict, capacity_of};
use convoy_runtime::metrics::{gauge, long_histogram, single_gauge};
use convoy_scheduler::Fleet;
use jiff::Timestamp;
use prometheus::{Gauge, GaugeVec, HistogramVec};

static JOBS: LazyLock<GaugeVec> =
    LazyLock::new(|| gauge("convoy_jobs", "Jobs of the queue, waiting or placed", &["state"]));
static OLDEST: LazyLock<Gauge> =
    LazyLock::new(|| single_gauge("convoy_job_oldest_wait_seconds", "The age of the oldest waiting job"));
static WAITS: LazyLock<HistogramVec> =
    LazyLock::new(|| long_histogram("convoy_job_wait_seconds", "Time that a job waited for room", &[]));
static REQUESTS: LazyLock<GaugeVec> =
    LazyLock::new(|| gauge("convoy_job_requests", "The requests of the placed jobs", &["job_namespace", "resource"]));
static CAPACITY: LazyLock<GaugeVec> =
    LazyLock::new(|| gauge("convoy_job_capacity", "The totals of the fleet, with what it can grow to", &["resource"]));

pub(super) fn count(job: &Job, verdict: &Verdict) {
    if let (Verdict::Admitted(_), Some(queue)) = (verdict, &job.binding.spec.queue) {
        let since = queue.recall.as_ref().map_or(queue.submitted, |recall| recall.time);
        WAITS.with_label_values(&[""; 0]).observe(Timestamp::now().duration_since(since).as_secs_f64());
    }
}

#[expect(clippy::cast_precision_loss, reason = "a gauge is a float")]
fn amount(resource: &str, quantity: Quantity) -> f64 {
    if resource == "cpu" { quantity.millis() as f64 / 1e3 } else { quantity.units() as f64 }
}

/// Remembers its series, so that it can remove those of a namespace whose jobs have all ended.
pub(super) struct Gauges(HashSet<[String; 2]>);

impl Gauges {
    pub fn new() -> Self {
        Self(HashSet::new())
    }

    pub fn update(&mut self, queue: &JobQueue, fleet: &Fleet) {
        let (waiting, placed) = queue.counts();
        for (state, count) in [("waiting", waiting), ("placed", placed)] {
            JOBS.with_label_values(&[state]).set(u32::try_from(count).unwrap_or(u32::MAX).into());
        }
        OLDEST.set(queue.oldest_waiting().map_or(0.0, |since| Timestamp::now().duration_since(since).as_secs_f64()));
        let earlier = std::mem::take(&mut self.0);
        for (namespace, usage) in queue.usage() {
            for (resource, quantity) in usage {
                REQUESTS.with_label_values(&[namespace, resource]).set(amount(resource, *quantity));
                self.0.insert([namespace.clone(), resource.clone()]);
            }
        }
        for series in earlier.difference(&self.0) {
            let _ = REQUESTS.remove_label_values(series);
        }
        if placed + waiting > 0 {
            for (resource, quantity) in capacity_of(fleet.clusters().map(Arc::as_ref)) {
                CAPACITY.with_label_values(&[&resource]).set(amount(&resource, quantity));
            }
        }
    }
}
