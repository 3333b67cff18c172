//! Pod.

use serde_json::{Value, json};

use super::Rules;
use super::fields::{at, condition, holds, items, items_mut, keep, number, remove, set, text, unite};
use super::reports::{Report, Reports};
use super::status::{Condition, Status};

const CONTAINER_LISTS: [&str; 2] = ["/spec/containers", "/spec/initContainers"];
/// The fields that the member's scheduler and admission plugins set. The member's values are kept, whatever the hub's
/// admission chose.
const MEMBER_FIELDS: [&str; 6] = [
    "/spec/nodeName",
    "/spec/serviceAccountName",
    "/spec/serviceAccount",
    "/spec/volumes",
    "/spec/priority",
    "/spec/preemptionPolicy",
];

pub const POD: Rules = Rules {
    pod_spec: Some("/spec"),
    count: Some(|_| Ok(1)),
    // A member refuses a priority other than the one that it computes from its own PriorityClasses.
    prune: |pod| remove(pod, "/spec", &["priority", "preemptionPolicy"]),
    retain,
    is_healthy,
    aggregate: Some(aggregate),
    ..Rules::PLAIN
};

/// Most of a pod's spec is immutable, so an update must repeat whatever the member added at creation. A value that the
/// manifest contradicts is not retained, so that the member rejects the update and the user sees the error.
fn retain(desired: &mut Value, observed: &Value) {
    for pointer in MEMBER_FIELDS {
        keep(desired, observed, pointer);
    }
    let mut allowed = observed.clone();
    for list in CONTAINER_LISTS {
        for container in items_mut(desired, list) {
            if let Some(running) = items_mut(&mut allowed, list).iter_mut().find(|c| c["name"] == container["name"]) {
                keep(container, running, "/volumeMounts");
                keep(running, container, "/image");
            }
        }
    }
    // Tolerations can only be added, and scheduling gates only removed.
    unite(desired, observed, "/spec/tolerations", &["key", "operator", "value", "effect"]);
    if let Some(Value::Array(gates)) = desired.pointer_mut("/spec/schedulingGates") {
        gates.retain(|gate| items(&observed["spec"]["schedulingGates"]).contains(gate));
    }
    for (name, value) in allowed["spec"].as_object().into_iter().flatten() {
        let pointer = format!("/spec/{name}");
        if !matches!(name.as_str(), "schedulingGates" | "tolerations") && extends(value, at(desired, &pointer)) {
            set(desired, &pointer, value.clone());
        }
    }
}

/// Whether `fuller` is `value` with only fields, or objects in lists, added.
fn extends(fuller: &Value, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Object(fields) => fields.iter().all(|(name, field)| extends(&fuller[name], field)),
        Value::Array(entries) if entries.iter().all(Value::is_object) => {
            entries.iter().all(|entry| items(fuller).iter().any(|candidate| extends(candidate, entry)))
        }
        _ => fuller == value,
    }
}

fn is_healthy(observed: &Value) -> bool {
    let status = &observed["status"];
    status["phase"] == "Succeeded" || (status["phase"] == "Running" && holds(status, "Ready"))
}

fn aggregate(template: &Value, reports: &Reports) -> Status {
    let mut status = Status::of(template);
    status.set("phase", reports.first_phase(&["Failed", "Pending", "Running", "Succeeded"]));
    for list in ["containerStatuses", "initContainerStatuses"] {
        let entries = reports.iter().flat_map(|report| container_statuses(report, list));
        status.set(list, entries.filter(|entry| !is_revived(template, list, entry)).collect::<Value>());
    }
    for kind in ["PodScheduled", "Initialized", "ContainersReady", "Ready"] {
        let mentions = |status: &Value| !condition(status, kind).is_null();
        if !mentions(status.json()) && !reports.iter().any(|report| mentions(&report.status)) {
            continue;
        }
        let is_met = |report: &Report| report.is_live() && holds(&report.status, kind);
        let (holds, reason, message) = match reports.names(|report| !is_met(report)) {
            Some(names) => (false, "NotInEveryCluster", format!("Does not hold in {names}.")),
            None if reports.is_empty() => (false, "NotPlaced", "Placed in no cluster.".to_owned()),
            None => (true, "InEveryCluster", "Holds in every cluster.".to_owned()),
        };
        status.set_condition(&Condition { kind, holds, reason, message: &message }, "lastProbeTime", &reports.now);
    }
    status
}

/// One cluster's container statuses. Each name is prefixed with the cluster, because the API server tracks a
/// container's state by name and would confuse the copies in different clusters.
fn container_statuses<'a>(report: &'a Report, list: &str) -> impl Iterator<Item = Value> + use<'a> {
    items(&report.status[list]).iter().map(|container| {
        json!({
            "name": format!("{}/{}", report.cluster, text(&container["name"])),
            "ready": report.is_live() && container["ready"] == true,
            "state": container["state"].as_object().cloned().unwrap_or_default(),
            "lastState": {},
            "restartCount": number(&container["restartCount"]),
            "image": text(&container["image"]),
            "imageID": "",
        })
    })
}

/// Whether a container that had terminated permanently is no longer terminated, which happens when its pod is recreated
/// in the member. The API server rejects that transition, so the entry is left out of one write.
fn is_revived(template: &Value, list: &str, entry: &Value) -> bool {
    let ended_for_good = |ending: &Value| match text(&template["spec"]["restartPolicy"]) {
        "Never" => !ending.is_null(),
        "OnFailure" => ending["exitCode"] == 0,
        _ => false,
    };
    let mut previous = items(&template["status"][list]).iter().filter(|old| old["name"] == entry["name"]);
    entry["state"]["terminated"].is_null() && previous.any(|old| ended_for_good(&old["state"]["terminated"]))
}
