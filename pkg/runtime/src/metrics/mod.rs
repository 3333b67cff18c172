//! Prometheus metrics, in the process-wide registry. Names are Karmada's where it has the same measure.

mod ages;

use prometheus::{Gauge, GaugeVec, HistogramVec, IntCounterVec, TextEncoder};

pub(crate) use self::ages::{Ages, Aging};

/// # Panics
/// If the name is malformed or taken, as do [`gauge`] and [`histogram`].
pub fn counter(name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    prometheus::register_int_counter_vec!(name, help, labels).expect("a valid, unique metric")
}

/// # Panics
/// See [`counter`].
pub fn gauge(name: &str, help: &str, labels: &[&str]) -> GaugeVec {
    prometheus::register_gauge_vec!(name, help, labels).expect("a valid, unique metric")
}

/// A gauge with no labels.
///
/// # Panics
/// See [`counter`].
pub fn single_gauge(name: &str, help: &str) -> Gauge {
    prometheus::register_gauge!(name, help).expect("a valid, unique metric")
}

/// A histogram of seconds.
///
/// # Panics
/// See [`counter`].
pub fn histogram(name: &str, help: &str, labels: &[&str]) -> HistogramVec {
    let buckets = vec![0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0, 300.0];
    prometheus::register_histogram_vec!(name, help, labels, buckets).expect("a valid, unique metric")
}

/// The value of a `result` label.
pub fn outcome<T, E>(result: &Result<T, E>) -> &'static str {
    if result.is_ok() { "success" } else { "error" }
}

/// Every metric, in Prometheus' text format.
pub fn render() -> String {
    TextEncoder::new().encode_to_string(&prometheus::gather()).unwrap_or_default()
}
