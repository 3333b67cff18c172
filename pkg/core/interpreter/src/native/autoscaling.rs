//! HorizontalPodAutoscaler.

use serde_json::Value;

use super::fields::pick;
use super::status::Status;
use super::{Reports, Rules};

pub const AUTOSCALER: Rules = Rules {
    reflect: |observed| Some(pick(&observed["status"], &["currentReplicas", "desiredReplicas"]).into()),
    aggregate: Some(aggregate),
    ..Rules::PLAIN
};

fn aggregate(template: &Value, reports: &Reports) -> Status {
    let mut status = Status::of(template);
    status.set_required_count("desiredReplicas", reports.sum("desiredReplicas"));
    if template["apiVersion"] == "autoscaling/v1" {
        status.set_required_count("currentReplicas", reports.sum("currentReplicas"));
    } else {
        status.set_count("currentReplicas", reports.sum("currentReplicas"));
    }
    status
}
