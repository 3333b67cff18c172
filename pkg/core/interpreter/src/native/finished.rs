//! Tells whether work that runs once has ended, well or badly.

use convoy_api::split_api_version;
use serde_json::Value;

use super::fields::{at, holds, text};

pub fn has_finished(api_version: &str, kind: &str, status: &Value) -> bool {
    let is_among = |pointer, endings: &[&str]| endings.contains(&text(at(status, pointer)));
    match (split_api_version(api_version).0, kind) {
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
        _ => false,
    }
}
