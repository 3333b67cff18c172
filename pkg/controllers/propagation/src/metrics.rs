//! Karmada's metrics of claiming, scheduling and eviction, for the dashboards that read them.

use std::sync::LazyLock;
use std::time::Instant;

use convoy_api::TemplateId;
use convoy_planner::ScheduleResult;
use convoy_runtime::metrics::{counter, gauge, histogram, outcome};
use convoy_scheduler::Trigger;
use prometheus::{GaugeVec, HistogramVec, IntCounterVec};

const EVICTION_QUEUES: [&str; 2] = ["binding-eviction", "cluster-binding-eviction"];
const ATTEMPT: &[&str] = &["result", "schedule_type"];

struct Metrics {
    matching: HistogramVec,
    applying: HistogramVec,
    applications: IntCounterVec,
    arrivals: IntCounterVec,
    attempts: IntCounterVec,
    scheduling: HistogramVec,
    deciding: HistogramVec,
    eviction_depth: GaugeVec,
    eviction_kinds: GaugeVec,
    evicting: HistogramVec,
    evictions: IntCounterVec,
}

static ALL: LazyLock<Metrics> = LazyLock::new(|| Metrics {
    matching: histogram("resource_match_policy_duration_seconds", "Time to find a template's policy", &[]),
    applying: histogram("resource_apply_policy_duration_seconds", "Time to store a template's binding", &["result"]),
    applications: counter("policy_apply_attempts_total", "Reconciles that store a binding", &["result"]),
    arrivals: counter("karmada_scheduler_queue_incoming_bindings_total", "Calls for a decision", &["event"]),
    attempts: counter("karmada_scheduler_schedule_attempts_total", "Scheduling decisions", ATTEMPT),
    scheduling: histogram("karmada_scheduler_e2e_scheduling_duration_seconds", "Time to estimate and decide", ATTEMPT),
    deciding: histogram(
        "karmada_scheduler_scheduling_algorithm_duration_seconds",
        "Time to decide",
        &["schedule_step"],
    ),
    eviction_depth: gauge("eviction_queue_depth", "Bindings that wait to be evicted", &["name"]),
    eviction_kinds: gauge("eviction_kind_total", "The same, by cluster and kind", &["member_cluster", "resource_kind"]),
    evicting: histogram("eviction_processing_latency_seconds", "Time to plan an eviction by taint", &["name"]),
    evictions: counter("eviction_processing_total", "Evictions by taint", &["name", "result"]),
});

pub(crate) fn matched(started: Instant) {
    ALL.matching.with_label_values(&[""; 0]).observe(started.elapsed().as_secs_f64());
}

pub(crate) fn applied<T, E>(started: Instant, result: &Result<T, E>) {
    ALL.applying.with_label_values(&[outcome(result)]).observe(started.elapsed().as_secs_f64());
    ALL.applications.with_label_values(&[outcome(result)]).inc();
}

/// One scheduling of one binding.
pub(crate) struct Attempt {
    kind: &'static str,
    started: Instant,
}

impl Attempt {
    pub fn begin(cause: Trigger, earlier: Option<&ScheduleResult>, is_new: bool) -> Self {
        let event = match cause {
            _ if is_new => "BindingAdd",
            _ if earlier.is_some_and(ScheduleResult::is_refusal) => "ScheduleAttemptFailure",
            Trigger::PlacementChanged => "PolicyChanged",
            Trigger::TerminatingTarget => "ClusterChanged",
            _ => "BindingUpdate",
        };
        ALL.arrivals.with_label_values(&[event]).inc();
        let kind = if cause == Trigger::ReplicasChanged { "ScaleSchedule" } else { "ReconcileSchedule" };
        Self { kind, started: Instant::now() }
    }

    /// Filtering, scoring, selecting and assigning are one function, and are timed as one.
    pub fn decide(self, decide: impl FnOnce() -> Option<ScheduleResult>) -> Option<ScheduleResult> {
        let schedule_result = ALL.deciding.with_label_values(&["All"]).observe_closure_duration(decide);
        let labels = [
            if schedule_result.as_ref().is_some_and(ScheduleResult::is_refusal) { "error" } else { "scheduled" },
            self.kind,
        ];
        ALL.attempts.with_label_values(&labels).inc();
        ALL.scheduling.with_label_values(&labels).observe(self.started.elapsed().as_secs_f64());
        schedule_result
    }
}

fn eviction_queue(id: &TemplateId) -> &'static str {
    EVICTION_QUEUES[usize::from(id.namespace.is_empty())]
}

/// `waiting` gives each binding with a cluster that it is to leave.
pub(crate) fn evictions_waiting<'a>(waiting: impl Iterator<Item = (&'a TemplateId, &'a String)>) {
    for name in &EVICTION_QUEUES {
        ALL.eviction_depth.with_label_values(&[name]).set(0.0);
    }
    ALL.eviction_kinds.reset();
    for (id, cluster) in waiting {
        ALL.eviction_depth.with_label_values(&[eviction_queue(id)]).inc();
        ALL.eviction_kinds.with_label_values(&[cluster, &id.kind]).inc();
    }
}

pub(crate) fn evicted<T, E>(id: &TemplateId, started: Instant, result: &Result<T, E>) {
    ALL.evicting.with_label_values(&[eviction_queue(id)]).observe(started.elapsed().as_secs_f64());
    ALL.evictions.with_label_values(&[eviction_queue(id), outcome(result)]).inc();
}
