//! Compares generations, by which the hub tells whether a member's status describes the template's latest spec.

use convoy_api::{Health, keys};
use serde_json::{Map, Value};

use super::fields::{number, pick, text};
use super::reports::{Report, Reports};
use super::status::Status;

const TEMPLATE_GENERATION: &str = "resourceTemplateGeneration";

/// The named status fields, plus the member object's `generation` and `observedGeneration` and the generation of the
/// template that it was made from.
pub fn reflect(observed: &Value, fields: &[&str]) -> Map<String, Value> {
    let mut status = pick(&observed["status"], fields);
    status.extend(pick(&observed["status"], &["observedGeneration"]));
    status.extend(pick(&observed["metadata"], &["generation"]));
    if let Ok(generation) = text(&observed["metadata"]["annotations"][keys::TEMPLATE_GENERATION]).parse::<i64>() {
        status.insert(TEMPLATE_GENERATION.to_owned(), generation.into());
    }
    status
}

pub fn generation(object: &Value) -> i64 {
    number(&object["metadata"]["generation"])
}

/// Whether the member's controller has seen the object's latest spec.
pub fn is_observed(observed: &Value) -> bool {
    number(&observed["status"]["observedGeneration"]) == generation(observed)
}

/// Whether pods are updated only when someone deletes them, so that old ones are no sign of trouble.
pub fn is_on_delete(object: &Value) -> bool {
    object["spec"]["updateStrategy"]["type"] == "OnDelete"
}

pub fn wanted_replicas(object: &Value) -> i64 {
    object["spec"]["replicas"].as_i64().unwrap_or(1).max(0)
}

/// Whether the cluster has the template's latest generation, and its controller has acted on it.
pub fn is_current(template: &Value, report: &Report) -> bool {
    let status = &report.status;
    // Karmada 1.9's agent reports counts but no generations, so its reports have to be taken as current.
    let cannot_say = status.as_object().is_some_and(|fields| !fields.is_empty())
        && ["generation", "observedGeneration"].iter().all(|field| status[field].is_null());
    let says_so = number(&status["observedGeneration"]) >= number(&status["generation"]).max(1)
        && number(&status[TEMPLATE_GENERATION]) >= generation(template);
    report.is_live() && (says_so || cannot_say)
}

pub fn is_healthy_and_current(template: &Value, report: &Report) -> bool {
    report.health == Health::Healthy && is_current(template, report)
}

/// Whether every cluster passes `test`. With no target clusters, this is true only for a workload that wants no
/// replicas.
pub fn everywhere(template: &Value, reports: &Reports, test: impl Fn(&Report) -> bool) -> bool {
    reports.unanimous(test) || (reports.is_empty() && wanted_replicas(template) == 0)
}

/// Advances `observedGeneration` to the template's generation once every cluster is current.
///
/// Summed counts can hide a cluster that lags: two complete copies out of three already add up to more than
/// `spec.replicas`. The caller sets `mislead` if the sums would make `kubectl rollout status` report the rollout as
/// done too early, and `observedGeneration` is then kept below the template's generation.
pub fn observe(status: &mut Status, template: &Value, reports: &Reports, mislead: bool) {
    let latest = generation(template);
    let all_current = everywhere(template, reports, |report| is_current(template, report));
    let observed = if all_current { latest } else { status.number("observedGeneration") };
    status.set("observedGeneration", if mislead { observed.min(latest - 1).max(0) } else { observed });
}

/// The ready and the available replicas. They are capped, because the API server rejects more ready replicas than
/// replicas, and more available than ready.
pub fn ready_and_available(reports: &Reports) -> (i64, i64) {
    let ready = reports.live_sum("readyReplicas").min(reports.sum("replicas"));
    (ready, reports.live_sum("availableReplicas").min(ready))
}
