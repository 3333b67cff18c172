//! The health of custom kinds that have no script.

use serde_json::{Value, json};

use crate::convention_fault;

fn fault(status: &Value) -> String {
    let object = json!({"metadata": {"generation": 3}, "spec": {"replicas": 2}, "status": status});
    convention_fault(&object).unwrap_or_default()
}

fn conditions(list: &str) -> Value {
    let entries = list.split(' ').filter_map(|entry| entry.split_once('='));
    json!({"conditions": entries.map(|(kind, status)| json!({"type": kind, "status": status})).collect::<Value>()})
}

#[test]
fn a_status_that_tells_of_no_trouble_is_healthy() {
    for status in [
        Value::Null,
        json!({"size": 0}),
        json!({"phase": "RUNNING", "observedGeneration": "3", "readyReplicas": 2}),
        json!({"state": "Watching", "lastRun": {"phase": "Failed"}, "desiredState": "Pending"}),
        json!({"message": "failed once", "status": "A long sentence that mentions an error is a message, and no state."}),
        conditions("Ready=True BackupReady=False Degraded=False"),
        conditions("Available=True Progressing=True"),
        conditions("NoErrors=True Paused=False Notified=True Invalid=False"),
        conditions("Ready=False Ready=True"),
    ] {
        assert_eq!(fault(&status), "", "{status}");
    }
}

#[test]
fn each_convention_names_what_is_wrong() {
    let stale = json!({"conditions": [{"type": "Accepted", "status": "True", "observedGeneration": 2}]});
    let refused = json!({"conditions": [{"type": "Accepted", "status": "False", "reason": "NotAllowed"}]});
    for (status, expected) in [
        (json!({"conditions": []}), "its status is still empty"),
        (json!({"observedGeneration": 2}), "its controller has seen generation 2, and not yet 3"),
        (stale, "its condition Accepted is of an earlier generation"),
        (json!({"parents": [refused]}), "its condition Accepted is False (NotAllowed)"),
        (conditions("DatabaseAvailable=Unknown"), "its condition DatabaseAvailable is Unknown"),
        (conditions("Ready=True Stalled=True"), "its condition Stalled is True"),
        (conditions("example.com/NotReady=True"), "its condition example.com/NotReady is True"),
        (conditions("Progressing=True"), "its condition Progressing is True"),
        (json!({"phase": "Provisioning"}), "status.phase is Provisioning"),
        (json!({"store": {"health": "HEALTH_WARN"}}), "status.store.health is HEALTH_WARN"),
        (json!({"readyToUse": false, "size": 1}), "status.readyToUse is false"),
        (json!({"readyReplicas": 1}), "status.readyReplicas is 1 of 2"),
    ] {
        assert_eq!(fault(&status), expected);
    }
}
