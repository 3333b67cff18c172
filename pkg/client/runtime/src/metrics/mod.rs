//! Prometheus metrics, in the process-wide registry. Names are Karmada's where it has the same measure.

mod ages;

use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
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

/// A histogram of seconds, for what can take days.
///
/// # Panics
/// See [`counter`].
pub fn long_histogram(name: &str, help: &str, labels: &[&str]) -> HistogramVec {
    let buckets = vec![1.0, 10.0, 60.0, 300.0, 1800.0, 3600.0, 14_400.0, 86_400.0];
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

/// Publishes when a certificate ends, and how long it was issued for.
pub fn certificate(name: &str, expires: Timestamp, lifetime: Duration) {
    static ENDS: LazyLock<GaugeVec> =
        LazyLock::new(|| gauge("convoy_certificate_expiry_timestamp_seconds", "When a certificate ends", &["name"]));
    static LIVES: LazyLock<GaugeVec> =
        LazyLock::new(|| gauge("convoy_certificate_lifetime_seconds", "How long it was issued for", &["name"]));
    ENDS.with_label_values(&[name]).set(expires.as_duration().as_secs_f64());
    LIVES.with_label_values(&[name]).set(lifetime.as_secs_f64());
}
