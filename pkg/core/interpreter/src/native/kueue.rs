//! Keeps what Kueue changes when it admits a workload in a member, whatever the workload's kind.

use serde_json::Value;

use super::fields::{at, keep};

const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
const MIN_PARALLELISM: &str = "kueue.x-k8s.io/job-min-parallelism";
const SUSPEND: [&str; 2] = ["/spec/suspend", "/spec/runPolicy/suspend"];
const FROM_THE_FLAVOR: [&str; 5] =
    ["/spec/nodeSelector", "/spec/tolerations", "/spec/schedulingGates", "/metadata/labels", "/metadata/annotations"];

pub fn is_queued_by_kueue(object: &Value) -> bool {
    object["metadata"]["labels"][QUEUE_LABEL].is_string()
}

pub fn retain(desired: &mut Value, observed: &Value) {
    // Kueue suspends the Jobs of a CronJob, and never the CronJob.
    if !is_queued_by_kueue(observed) || observed["kind"] == "CronJob" {
        return;
    }
    let Some(pointer) = SUSPEND.into_iter().find(|pointer| at(observed, pointer).is_boolean()) else { return };
    keep(desired, observed, pointer);
    // While the workload waits in its queue, its pod templates are the user's and still take edits.
    if at(observed, pointer) == true {
        return;
    }
    // With this annotation, Kueue may admit a Job with fewer pods than it asks for.
    if observed["metadata"]["annotations"][MIN_PARALLELISM].is_string() {
        keep(desired, observed, "/spec/parallelism");
        keep(desired, observed, "/spec/completions");
    }
    if let Some(spec) = desired.get_mut("spec") {
        keep_in_pod_templates(spec, &observed["spec"]);
    }
}

fn keep_in_pod_templates(desired: &mut Value, observed: &Value) {
    if desired["spec"]["containers"].is_array() {
        for pointer in FROM_THE_FLAVOR {
            keep(desired, observed, pointer);
        }
        return;
    }
    match desired {
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(name, ours)| keep_in_pod_templates(ours, &observed[name]));
        }
        Value::Array(items) => {
            items.iter_mut().enumerate().for_each(|(index, ours)| keep_in_pod_templates(ours, &observed[index]));
        }
        _ => {}
    }
}
