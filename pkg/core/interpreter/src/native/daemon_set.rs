//! DaemonSet.

use serde_json::Value;

use super::fields::number;
use super::status::Status;
use super::{Reports, Rules, pod_spec, rollout};

const REFLECTED: [&str; 7] = [
    "currentNumberScheduled",
    "desiredNumberScheduled",
    "updatedNumberScheduled",
    "numberReady",
    "numberAvailable",
    "numberUnavailable",
    "numberMisscheduled",
];

pub const DAEMON_SET: Rules = Rules {
    pod_spec: Some(pod_spec::IN_TEMPLATE),
    reflect: |observed| Some(rollout::reflect(observed, &REFLECTED).into()),
    is_healthy,
    aggregate: Some(aggregate),
    ..Rules::PLAIN
};

fn is_healthy(observed: &Value) -> bool {
    let count = |field| number(&observed["status"][field]);
    rollout::is_observed(observed)
        && (rollout::is_on_delete(observed) || count("updatedNumberScheduled") >= count("desiredNumberScheduled"))
        && count("numberAvailable") >= count("updatedNumberScheduled").max(count("desiredNumberScheduled"))
}

fn aggregate(template: &Value, reports: &Reports) -> Status {
    let updated = reports.sum("updatedNumberScheduled");
    let available = reports.live_sum("numberAvailable");
    let out_of_reach = reports.sum("numberAvailable") - available;

    let mut status = Status::of(template);
    for field in ["currentNumberScheduled", "desiredNumberScheduled", "numberMisscheduled"] {
        status.set_required_count(field, reports.sum(field));
    }
    status.set_required_count("numberReady", reports.live_sum("numberReady"));
    status.set_count("updatedNumberScheduled", updated);
    status.set_count("numberAvailable", available);
    status.set_count("numberUnavailable", reports.sum("numberUnavailable") + out_of_reach);

    let looks_done = updated.min(available) >= reports.sum("desiredNumberScheduled");
    let done = reports.unanimous(|report| rollout::is_healthy_and_current(template, report));
    rollout::observe(&mut status, template, reports, looks_done && !done);
    status
}
