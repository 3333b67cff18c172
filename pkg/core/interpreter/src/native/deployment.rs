//! Deployment.

use serde_json::Value;

use super::Rules;
use super::fields::{condition, holds, items, number, pick, remove};
use super::reports::{Report, Reports};
use super::rollout::{self, everywhere, is_current, wanted_replicas};
use super::status::{Condition, Status};

pub const DEADLINE_EXCEEDED: &str = "ProgressDeadlineExceeded";
const REPLICA_FAILURE: &str = "ReplicaFailure";

pub const DEPLOYMENT: Rules = Rules {
    prune,
    reflect: |observed| Some(reflect(observed)),
    is_healthy,
    aggregate: Some(aggregate),
    ..Rules::REPLICATED
};

fn prune(object: &mut Value) {
    let revisions = ["deployment.kubernetes.io/revision", "deployment.kubernetes.io/revision-history"];
    remove(object, "/metadata/annotations", &revisions);
}

fn reflect(observed: &Value) -> Value {
    let counters = ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas", "unavailableReplicas"];
    let mut status = rollout::reflect(observed, &counters);
    // Leave out the conditions' times and messages. They change when nothing else does, and each change would cost
    // writes on the hub.
    let brief = |condition| pick(condition, &["type", "status", "reason"]);
    let conditions: Vec<_> = items(&observed["status"]["conditions"]).iter().map(brief).collect();
    if !conditions.is_empty() {
        status.insert("conditions".to_owned(), conditions.into());
    }
    status.into()
}

fn is_healthy(observed: &Value) -> bool {
    let count = |field| number(&observed["status"][field]);
    rollout::is_observed(observed)
        && count("updatedReplicas") >= wanted_replicas(observed)
        && count("availableReplicas") >= count("updatedReplicas")
}

fn aggregate(template: &Value, reports: &Reports) -> Status {
    let replicas = reports.sum("replicas");
    let updated = reports.sum("updatedReplicas").min(replicas);
    let (ready, available) = rollout::ready_and_available(reports);
    let out_of_reach = reports.sum("availableReplicas") - available;

    let mut status = Status::of(template);
    status.set_count("replicas", replicas);
    status.set_count("updatedReplicas", updated);
    status.set_count("readyReplicas", ready);
    status.set_count("availableReplicas", available);
    status.set_count("unavailableReplicas", reports.sum("unavailableReplicas") + out_of_reach);

    let done = everywhere(template, reports, |report| {
        rollout::is_healthy_and_current(template, report) && report.count("replicas") <= report.count("updatedReplicas")
    });
    let stalled = reports.names(|report| {
        is_current(template, report) && condition(&report.status, "Progressing")["reason"] == DEADLINE_EXCEEDED
    });
    let looks_done = stalled.is_none() && updated >= wanted_replicas(template).max(replicas) && available >= updated;
    rollout::observe(&mut status, template, reports, looks_done && !done);

    // Set no conditions until a member's Deployment controller has reported some. Before then they would carry no
    // information, and would cost a write.
    let has_conditions = |status: &Value| !items(&status["conditions"]).is_empty();
    if done || has_conditions(status.json()) || reports.iter().any(|report| has_conditions(&report.status)) {
        set_availability(&mut status, template, reports);
        set_progress(&mut status, reports, done, stalled);
    }
    status
}

fn set_condition(status: &mut Status, reports: &Reports, kind: &str, (holds, reason, message): (bool, &str, String)) {
    status.set_condition(&Condition { kind, holds, reason, message: &message }, "lastUpdateTime", &reports.now);
}

fn set_availability(status: &mut Status, template: &Value, reports: &Reports) {
    // Karmada's agents report no conditions, so for their clusters use the reported health.
    let is_available = |report: &Report| match items(&report.status["conditions"]) {
        [] => rollout::is_healthy_and_current(template, report),
        _ => report.is_live() && holds(&report.status, "Available"),
    };
    let verdict = if everywhere(template, reports, is_available) {
        (true, "MinimumReplicasAvailable", "Available in every cluster.".to_owned())
    } else {
        let lacking = reports.names(|report| !is_available(report));
        let message = lacking.map_or("Placed in no cluster.".to_owned(), |names| format!("Not available in {names}."));
        (false, "MinimumReplicasUnavailable", message)
    };
    set_condition(status, reports, "Available", verdict);
}

fn set_progress(status: &mut Status, reports: &Reports, done: bool, stalled: Option<String>) {
    let verdict = match stalled {
        Some(names) => (false, DEADLINE_EXCEEDED, format!("The rollout has timed out in {names}.")),
        None if done => (true, "NewReplicaSetAvailable", "Rolled out in every cluster.".to_owned()),
        None => (true, "ReplicaSetUpdated", "Not yet rolled out in every cluster.".to_owned()),
    };
    set_condition(status, reports, "Progressing", verdict);

    if let Some(names) = reports.names(|report| report.is_live() && holds(&report.status, REPLICA_FAILURE)) {
        let message = format!("Pods cannot be created or deleted in {names}.");
        set_condition(status, reports, REPLICA_FAILURE, (true, "FailedInMember", message));
    } else {
        status.remove_condition(REPLICA_FAILURE);
    }
}
