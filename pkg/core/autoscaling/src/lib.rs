//! Computes how many replicas the load calls for, as Kubernetes' HPA does, and when CronFederatedHPA rules run.

mod decide;
mod follow;
mod pace;
mod pod;
mod propose;
mod readings;
#[cfg(test)]
mod tests;
mod timetable;

use convoy_api::{Behavior, Metric, MetricTarget, MetricValue, ResourceMetric, Targeted};
use jiff::SignedDuration;

pub use self::decide::{ClusterLoad, Decision, History, Load, Verdict};
pub use self::follow::replicas_to_follow;
pub use self::pace::with_defaults;
pub use self::pod::Pod;
pub use self::readings::{Answers, add_up_objects, merge_series};
pub use self::timetable::{Due, advance, record};

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub tolerance: f64,
    pub downscale_window: SignedDuration,
    /// For this long after a pod starts, its CPU usage counts only once the pod is Ready.
    pub cpu_initialization: SignedDuration,
    /// A pod that became unready within this time of its start is treated as never having been Ready.
    pub initial_readiness_delay: SignedDuration,
}

/// The metric that a FederatedHPA uses if it lists none.
pub fn default_metric() -> Metric<Targeted> {
    let amount = MetricValue { average_utilization: Some(80), ..MetricValue::default() };
    let amount = Targeted { target: MetricTarget { amount, ..MetricTarget::default() } };
    Metric { resource: Some(ResourceMetric { name: "cpu".to_owned(), amount }), ..Metric::default() }
}

/// The fractions by which a metric may be below and above its target without causing any scaling.
fn tolerances(behavior: Option<&Behavior>, settings: &Settings) -> [f64; 2] {
    [behavior.and_then(|it| it.scale_down.as_ref()), behavior.and_then(|it| it.scale_up.as_ref())].map(|rules| {
        rules.and_then(|rules| rules.tolerance).map_or(settings.tolerance, |given| float(given.millis()) / 1000.0)
    })
}

#[expect(clippy::cast_precision_loss, reason = "a ratio needs no more digits")]
fn float(number: i64) -> f64 {
    number as f64
}

#[expect(clippy::cast_possible_truncation, reason = "the cast saturates, and maxReplicas bounds the result")]
fn whole(number: f64) -> i32 {
    number as i32
}
