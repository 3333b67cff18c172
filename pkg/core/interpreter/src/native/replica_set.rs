//! ReplicaSet.

use serde_json::Value;

use super::fields::number;
use super::status::Status;
use super::{Reports, Rules, rollout};

pub const REPLICA_SET: Rules = Rules {
    reflect: |observed| Some(rollout::reflect(observed, &["replicas", "readyReplicas", "availableReplicas"]).into()),
    is_healthy,
    aggregate: Some(aggregate),
    ..Rules::REPLICATED
};

fn is_healthy(observed: &Value) -> bool {
    rollout::is_observed(observed)
        && number(&observed["status"]["availableReplicas"]) >= rollout::wanted_replicas(observed)
}

fn aggregate(template: &Value, reports: &Reports) -> Status {
    let (ready, available) = rollout::ready_and_available(reports);
    let mut status = Status::of(template);
    status.set_required_count("replicas", reports.sum("replicas"));
    // kstatus waits for this count too.
    status.set_count("fullyLabeledReplicas", reports.sum("replicas"));
    status.set_count("readyReplicas", ready);
    status.set_count("availableReplicas", available);
    rollout::observe(&mut status, template, reports, false);
    status
}
