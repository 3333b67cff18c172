//! Tells whether work that runs once has started, and whether it has ended, well or badly.

use convoy_api::split_api_version;
use serde_json::Value;

use super::fields::{at, holds, number, text};

/// The fields by which a member's controller is told to delete a finished object.
const TIMES_TO_LIVE: [&str; 5] = [
    "/spec/completionPolicy/ttlSecondsAfterFinished",
    "/spec/runPolicy/ttlSecondsAfterFinished",
    "/spec/timeToLiveSeconds",
    "/spec/ttlSecondsAfterFinished",
    "/spec/ttlStrategy",
];

/// Whether objects of the kind run to an end, and are not meant to run again.
pub fn runs_once(api_version: &str, kind: &str) -> bool {
    has_ended(api_version, kind, &Value::Null).is_some()
}

/// Whether objects of the kind are batch jobs. A FlinkDeployment can end, but is usually a stream that does not.
pub fn is_batch(api_version: &str, kind: &str) -> bool {
    runs_once(api_version, kind) && kind != "FlinkDeployment"
}

/// Whether the status of a batch job shows that one of its pods has run.
pub fn has_started(api_version: &str, kind: &str, status: &Value) -> bool {
    let counts_any = |fields: &[&str]| fields.iter().any(|field| number(&status[field]) > 0);
    let is_running = |pointer| text(at(status, pointer)).eq_ignore_ascii_case("Running");
    has_finished(api_version, kind, status)
        || match split_api_version(api_version).0 {
            "batch" => counts_any(&["ready", "succeeded", "failed"]),
            "batch.volcano.sh" => counts_any(&["running", "succeeded", "failed"]),
            "kubeflow.org" => holds(status, "Running") || holds(status, "Restarting"),
            "ray.io" => is_running("/jobDeploymentStatus"),
            "sparkoperator.k8s.io" => is_running("/applicationState/state"),
            _ => is_running("/phase"),
        }
}

/// The kind and name of the object that controls a batch job's pods in a member.
pub fn pod_controller<'a>(kind: &'a str, name: &'a str, status: &'a Value) -> (&'a str, &'a str) {
    match status["rayClusterName"].as_str() {
        Some(cluster) if kind == "RayJob" => ("RayCluster", cluster),
        _ => (kind, name),
    }
}

pub fn has_finished(api_version: &str, kind: &str, status: &Value) -> bool {
    has_ended(api_version, kind, status) == Some(true)
}

/// Whether the member deletes this object by itself once it has finished.
pub fn expires(manifest: &Value) -> bool {
    runs_once(text(&manifest["apiVersion"]), text(&manifest["kind"]))
        && TIMES_TO_LIVE.iter().any(|pointer| !at(manifest, pointer).is_null())
}

/// `None` for a kind that has no end.
fn has_ended(api_version: &str, kind: &str, status: &Value) -> Option<bool> {
    let is_among = |pointer, endings: &[&str]| endings.contains(&text(at(status, pointer)));
    Some(match (split_api_version(api_version).0, kind) {
        ("batch", "Job") => {
            holds(status, "Complete") || holds(status, "Failed") || status["completionTime"].is_string()
        }
        ("apps.kruise.io", "BroadcastJob") => is_among("/phase", &["completed", "failed"]),
        ("argoproj.io", "Workflow") => is_among("/phase", &["Succeeded", "Failed", "Error"]),
        ("batch.volcano.sh", "Job") => is_among("/state/phase", &["Completed", "Failed", "Terminated"]),
        // A streaming job that has failed is not meant to have ended, so it may still fail over.
        ("flink.apache.org", "FlinkDeployment") => is_among("/jobStatus/state", &["FINISHED"]),
        ("kubeflow.org", "MPIJob" | "PyTorchJob" | "TFJob") => holds(status, "Succeeded") || holds(status, "Failed"),
        ("ray.io", "RayJob") => is_among("/jobDeploymentStatus", &["Complete", "Failed"]),
        ("sparkoperator.k8s.io", "SparkApplication") => is_among("/applicationState/state", &["COMPLETED", "FAILED"]),
        _ => return None,
    })
}
