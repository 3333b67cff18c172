//! Job and CronJob.
//!
//! The API server validates a Job's status strictly: counters never decrease, the start time never changes, `Complete`
//! needs `SuccessCriteriaMet` and `Failed` needs `FailureTarget` beside it, and a finished Job has a start time and no
//! active pods.

use serde_json::Value;

use super::fields::{condition, count, fill, holds, items, keep, pick, remove, text};
use super::status::{Condition, Status};
use super::{Reports, Rules, pod_spec};
use crate::Error;

const UID_LABELS: [&str; 2] = ["controller-uid", "batch.kubernetes.io/controller-uid"];
const NAME_LABELS: [&str; 2] = ["job-name", "batch.kubernetes.io/job-name"];
const POD_LABELS: &str = "/spec/template/metadata/labels";
const REFLECTED: [&str; 7] = ["active", "ready", "succeeded", "failed", "conditions", "startTime", "completionTime"];

pub const JOB: Rules = Rules {
    pod_spec: Some(pod_spec::IN_TEMPLATE),
    count: Some(pods_at_once),
    scale_field: Some("parallelism"),
    prune,
    retain,
    reflect: |observed| Some(pick(&observed["status"], &REFLECTED).into()),
    aggregate: Some(aggregate),
    ..Rules::PLAIN
};

pub const CRON_JOB: Rules =
    Rules { pod_spec: Some("/spec/jobTemplate/spec/template/spec"), aggregate: Some(aggregate_runs), ..Rules::PLAIN };

fn is_job(object: &Value) -> bool {
    object["apiVersion"] == "batch/v1" && object["kind"] == "Job"
}

pub fn is_indexed_job(object: &Value) -> bool {
    is_job(object) && object["spec"]["completionMode"] == "Indexed"
}

/// The controller that a Job's `managedBy` names, unless that is Kubernetes' own. No member would run such a Job.
pub fn other_manager(object: &Value) -> Option<&str> {
    object["spec"]["managedBy"].as_str().filter(|name| is_job(object) && *name != "kubernetes.io/job-controller")
}

fn pods_at_once(job: &Value) -> Result<i32, Error> {
    let parallelism = count(job, "/spec/parallelism")?.unwrap_or(1);
    Ok(parallelism.min(count(job, "/spec/completions")?.unwrap_or(parallelism)))
}

fn prune(job: &mut Value) {
    // If a member deleted its finished Job when the TTL expired, Convoy would create the Job again and it would run a
    // second time.
    remove(job, "/spec", &["ttlSecondsAfterFinished"]);
    if job["spec"]["manualSelector"] != true {
        remove(job, "/spec/selector/matchLabels", &UID_LABELS);
        remove(job, POD_LABELS, &UID_LABELS);
        remove(job, POD_LABELS, &NAME_LABELS);
    }
}

fn retain(desired: &mut Value, observed: &Value) {
    keep(desired, observed, "/spec/selector/matchLabels");
    keep(desired, observed, POD_LABELS);
    fill(desired, observed, "/spec/managedBy");
    // Rescheduling a divided Job changes a cluster's share, but `completions` is immutable unless the Job is indexed.
    if observed["spec"]["completionMode"] != "Indexed" {
        keep(desired, observed, "/spec/completions");
    }
}

fn times<'a>(reports: &'a Reports, field: &'a str) -> impl Iterator<Item = &'a str> {
    // Members write times in UTC and whole seconds, so the texts sort as the times do.
    reports.iter().filter_map(move |report| report.status[field].as_str())
}

/// Aggregates a Job's status. `Complete` and `Failed` are final, so they count even when the cluster that reported them
/// is no longer reachable.
fn aggregate(template: &Value, reports: &Reports) -> Status {
    let old = &template["status"];
    let mut status = Status::of(template);
    if holds(old, "Complete") || holds(old, "Failed") || reports.is_empty() && other_manager(template).is_some() {
        return status;
    }
    let failed_in =
        if holds(old, "SuccessCriteriaMet") { None } else { reports.names(|report| holds(&report.status, "Failed")) };
    let complete = reports.unanimous(|report| holds(&report.status, "Complete")) && !holds(old, "FailureTarget");
    let finished = complete || failed_in.is_some();

    let active = if finished { 0 } else { reports.sum("active") };
    status.set_count("active", active);
    status.set_count("ready", reports.live_sum("ready").min(active));
    for field in ["succeeded", "failed"] {
        status.set_count(field, reports.sum(field).max(status.number(field)));
    }
    let start = old["startTime"].as_str().or(times(reports, "startTime").min()).unwrap_or(&reports.now);
    if finished || reports.unanimous(|report| report.status["startTime"].is_string()) {
        status.set("startTime", start);
    }
    if complete {
        status.set("completionTime", times(reports, "completionTime").max().unwrap_or(&reports.now).max(start));
    }

    let mut set = |kind, holds, reason, message: &str| {
        status.set_condition(&Condition { kind, holds, reason, message }, "lastProbeTime", &reports.now);
    };
    if reports.unanimous(|report| holds(&report.status, "Suspended")) {
        set("Suspended", true, "JobSuspended", "Suspended in every cluster");
    } else if !condition(old, "Suspended").is_null() {
        set("Suspended", false, "JobResumed", "Not suspended in every cluster");
    }
    if let Some(names) = failed_in {
        let message = format!("Job executed failed in member clusters {names}");
        set("FailureTarget", true, "JobFailed", &message);
        set("Failed", true, "JobFailed", &message);
    } else if complete {
        set("SuccessCriteriaMet", true, "CompletionsReached", "Succeeded in every cluster");
        set("Complete", true, "Completed", "Job completed");
    }
    status
}

/// The status of a Job that no cluster has. kubectl shows a Job as Running unless it has ended or is suspended. Returns
/// `None` for any other kind, and for a Job whose status is not the hub's to change.
pub fn status_while_waiting(template: &Value, why: &str, now: jiff::Timestamp) -> Option<Value> {
    let has_ended = ["Complete", "Failed"].iter().any(|kind| holds(&template["status"], kind));
    (is_job(template) && !has_ended && other_manager(template).is_none()).then(|| {
        let mut status = Status::of(template);
        status.set_count("active", 0);
        status.set_count("ready", 0);
        let waiting = Condition { kind: "Suspended", holds: true, reason: "Unschedulable", message: why };
        status.set_condition(&waiting, "lastProbeTime", &convoy_api::whole_seconds(now).to_string());
        status.into()
    })
}

fn aggregate_runs(template: &Value, reports: &Reports) -> Status {
    let mut status = Status::of(template);
    status.set("active", reports.iter().flat_map(|report| items(&report.status["active"])).cloned().collect::<Value>());
    for field in ["lastScheduleTime", "lastSuccessfulTime"] {
        status.set(field, times(reports, field).fold(text(&template["status"][field]), Ord::max));
    }
    status
}
