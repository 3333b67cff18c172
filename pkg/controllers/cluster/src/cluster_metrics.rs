//! A member's state as Prometheus metrics.

use std::sync::LazyLock;
use std::time::Duration;

use convoy_api::{ClusterStatus, Conditions, READY, ResourceList};
use convoy_runtime::metrics;
use prometheus::{GaugeVec, HistogramVec};

type Reading = fn(&ClusterStatus) -> Option<f64>;

const READINGS: [(&str, &str, Reading); 9] = [
    ("cluster_ready_state", "1 while the member is Ready", |s| Some(u8::from(s.conditions.is_true(READY)).into())),
    ("cluster_node_number", "Nodes", |s| Some(s.node_summary.as_ref()?.total_num.into())),
    ("cluster_ready_node_number", "Ready nodes", |s| Some(s.node_summary.as_ref()?.ready_num.into())),
    ("cluster_cpu_allocatable_number", "Cores", |s| amount(&s.resource_summary.as_ref()?.allocatable, "cpu")),
    ("cluster_cpu_allocated_number", "Cores requested", |s| amount(&s.resource_summary.as_ref()?.allocated, "cpu")),
    ("cluster_memory_allocatable_bytes", "Memory", |s| amount(&s.resource_summary.as_ref()?.allocatable, "memory")),
    ("cluster_memory_allocated_bytes", "Memory requested", |s| {
        amount(&s.resource_summary.as_ref()?.allocated, "memory")
    }),
    ("cluster_pod_allocatable_number", "Places for pods", |s| {
        amount(&s.resource_summary.as_ref()?.allocatable, "pods")
    }),
    ("cluster_pod_allocated_number", "Pods on nodes", |s| amount(&s.resource_summary.as_ref()?.allocated, "pods")),
];

const LABELS: &[&str] = &["member_cluster"];

static GAUGES: LazyLock<[GaugeVec; 9]> =
    LazyLock::new(|| READINGS.map(|(name, help, _)| metrics::gauge(name, help, LABELS)));
static SYNC_SECONDS: LazyLock<HistogramVec> =
    LazyLock::new(|| metrics::histogram("cluster_sync_status_duration_seconds", "Time to probe a member", LABELS));

#[expect(clippy::cast_precision_loss, reason = "a metric is a float")]
fn amount(resources: &ResourceList, name: &str) -> Option<f64> {
    resources.get(name).map(|quantity| quantity.millis() as f64 / 1000.0)
}

/// The metric series of one member. They are removed when this value is dropped.
pub(crate) struct ClusterMetrics(String);

impl ClusterMetrics {
    pub fn of(cluster: &str) -> Self {
        Self(cluster.to_owned())
    }

    pub fn set(&self, status: &ClusterStatus) {
        for (gauge, (_, _, read)) in GAUGES.iter().zip(READINGS) {
            gauge.with_label_values(&[&self.0]).set(read(status).unwrap_or_default());
        }
    }

    pub fn probed(&self, took: Duration) {
        SYNC_SECONDS.with_label_values(&[&self.0]).observe(took.as_secs_f64());
    }
}

impl Drop for ClusterMetrics {
    fn drop(&mut self) {
        // An error only says that the series was never set.
        for gauge in GAUGES.iter() {
            drop(gauge.remove_label_values(&[&self.0]));
        }
        drop(SYNC_SECONDS.remove_label_values(&[&self.0]));
    }
}
