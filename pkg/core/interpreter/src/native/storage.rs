//! PersistentVolumeClaim and PersistentVolume.

use serde_json::Value;

use super::Rules;
use super::fields::{fill, keep, remove};
use super::reports::Reports;
use super::status::Status;

pub const CLAIM: Rules = Rules {
    prune: |claim| remove(claim, "/metadata/annotations", &["volume.kubernetes.io/selected-node"]),
    retain: retain_claim,
    is_healthy: |observed| observed["status"]["phase"] == "Bound",
    aggregate: Some(aggregate_claim),
    ..Rules::PLAIN
};

pub const VOLUME: Rules = Rules { retain: retain_volume, aggregate: Some(aggregate_volume), ..Rules::PLAIN };

fn retain_claim(desired: &mut Value, observed: &Value) {
    keep(desired, observed, "/spec/volumeName");
    fill(desired, observed, "/spec/storageClassName");
    fill(desired, observed, "/spec/volumeAttributesClassName");
}

fn retain_volume(desired: &mut Value, observed: &Value) {
    keep(desired, observed, "/spec/claimRef");
    fill(desired, observed, "/spec/nodeAffinity");
    fill(desired, observed, "/spec/volumeAttributesClassName");
}

fn aggregate_claim(template: &Value, reports: &Reports) -> Status {
    let mut status = Status::of(template);
    status.set("phase", reports.first_phase(&["Lost", "Pending", "Bound"]));
    for field in ["capacity", "accessModes"] {
        let first = reports.iter().next().map(|report| &report.status[field]);
        let agreed = first.filter(|first| reports.unanimous(|report| report.status[field] == **first));
        status.set(field, agreed.cloned());
    }
    status
}

fn aggregate_volume(template: &Value, reports: &Reports) -> Status {
    let phase = reports.first_phase(&["Failed", "Pending", "Available", "Bound", "Released"]);
    let mut status = Status::of(template);
    if status.json()["phase"] != phase {
        status.set("phase", phase);
        status.set("lastPhaseTransitionTime", reports.now.as_str());
    }
    status
}
