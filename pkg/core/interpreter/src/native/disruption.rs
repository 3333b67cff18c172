//! PodDisruptionBudget.

use serde_json::Value;

use super::fields::{number, pick};
use super::status::Status;
use super::{Reports, Rules};

const REFLECTED: [&str; 5] =
    ["currentHealthy", "desiredHealthy", "expectedPods", "disruptionsAllowed", "disruptedPods"];

pub const BUDGET: Rules = Rules {
    reflect: |observed| Some(pick(&observed["status"], &REFLECTED).into()),
    is_healthy: |budget| number(&budget["status"]["currentHealthy"]) >= number(&budget["status"]["desiredHealthy"]),
    aggregate: Some(aggregate),
    ..Rules::PLAIN
};

fn aggregate(template: &Value, reports: &Reports) -> Status {
    let mut status = Status::of(template);
    for field in ["desiredHealthy", "expectedPods"] {
        status.set_required_count(field, reports.sum(field));
    }
    for field in ["currentHealthy", "disruptionsAllowed"] {
        status.set_required_count(field, reports.live_sum(field));
    }
    let disrupted = reports.iter().flat_map(|report| {
        let pods = report.status["disruptedPods"].as_object().into_iter().flatten();
        pods.map(|(pod, time)| (format!("{}/{pod}", report.cluster), time.clone()))
    });
    status.set("disruptedPods", disrupted.collect::<Value>());
    status
}
