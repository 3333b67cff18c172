//! StatefulSet.

use convoy_api::DependentObjectReference;
use serde_json::Value;

use super::fields::{items, number, text};
use super::rollout::{self, wanted_replicas};
use super::status::Status;
use super::{Reports, Rules};

const REFLECTED: [&str; 7] = [
    "replicas",
    "currentReplicas",
    "updatedReplicas",
    "readyReplicas",
    "availableReplicas",
    "currentRevision",
    "updateRevision",
];

pub const STATEFUL_SET: Rules = Rules {
    adjust_dependencies: drop_templated_claims,
    reflect: |observed| Some(rollout::reflect(observed, &REFLECTED).into()),
    is_healthy,
    aggregate: Some(aggregate),
    ..Rules::REPLICATED
};

/// Claims named in `volumeClaimTemplates` are not dependencies, since each member's StatefulSet controller creates its
/// own.
fn drop_templated_claims(template: &Value, dependencies: &mut Vec<DependentObjectReference>) {
    let claims = items(&template["spec"]["volumeClaimTemplates"]);
    let is_templated = |name: &str| claims.iter().any(|claim| claim["metadata"]["name"] == name);
    dependencies.retain(|dependency| dependency.kind != "PersistentVolumeClaim" || !is_templated(&dependency.name));
}

fn rolling_update(object: &Value) -> &Value {
    &object["spec"]["updateStrategy"]["rollingUpdate"]
}

/// The number of pods that a rollout updates. Pods with an ordinal below the partition stay at the old revision.
fn replicas_to_update(object: &Value) -> i64 {
    if rollout::is_on_delete(object) {
        return 0;
    }
    wanted_replicas(object) - number(&rolling_update(object)["partition"]).max(0)
}

fn is_healthy(observed: &Value) -> bool {
    let count = |field| number(&observed["status"][field]);
    rollout::is_observed(observed)
        && count("updatedReplicas") >= replicas_to_update(observed)
        && count("availableReplicas") >= count("updatedReplicas").max(wanted_replicas(observed))
}

fn aggregate(template: &Value, reports: &Reports) -> Status {
    let replicas = reports.sum("replicas");
    let mut updated = reports.sum("updatedReplicas").min(replicas);
    let (ready, available) = rollout::ready_and_available(reports);
    let (mut current_revision, update_revision) = revisions(reports);
    let done = rollout::everywhere(template, reports, |report| rollout::is_healthy_and_current(template, report));
    // A partition holds pods back in every member, and an override may set another. kubectl knows only the template's, so
    // it would wait for pods that no member is going to update.
    if done && !rollout::is_on_delete(template) {
        updated = updated.max(replicas_to_update(template)).min(replicas);
        if rolling_update(template).is_null() {
            current_revision = update_revision;
        }
    }

    let mut status = Status::of(template);
    status.set_required_count("replicas", replicas);
    status.set_count("currentReplicas", reports.sum("currentReplicas").min(replicas));
    status.set_count("updatedReplicas", updated);
    status.set_count("readyReplicas", ready);
    status.set_required_count("availableReplicas", available);
    status.set("currentRevision", current_revision);
    status.set("updateRevision", update_revision);

    let looks_updated = if rolling_update(template).is_null() {
        current_revision == update_revision
    } else {
        updated >= replicas_to_update(template)
    };
    let looks_done = looks_updated && ready >= wanted_replicas(template);
    rollout::observe(&mut status, template, reports, looks_done && !done);
    status
}

/// The `currentRevision` and `updateRevision` to report. Overrides give members different revisions, so the pair is
/// taken from a single member, preferring one that is still updating.
fn revisions(reports: &Reports) -> (&str, &str) {
    let pairs = reports.iter().map(|report| &report.status);
    let pairs = pairs.map(|status| (text(&status["currentRevision"]), text(&status["updateRevision"])));
    pairs.min_by_key(|(current, update)| (current == update, update.is_empty())).unwrap_or_default()
}
