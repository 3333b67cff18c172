//! Statuses other than rollouts.

use serde_json::{Value, json};

use super::{NOW, aggregate, object, report, settle, silent, true_conditions, unreachable};
use crate::Interpreter;

fn outcome(kind: &str) -> Value {
    json!([{"type": kind, "status": "True"}])
}

#[test]
fn members_without_controllers_cause_no_write() {
    let daemons =
        json!({"currentNumberScheduled": 0, "desiredNumberScheduled": 0, "numberMisscheduled": 0, "numberReady": 0});
    let budget = json!({"currentHealthy": 0, "desiredHealthy": 0, "disruptionsAllowed": 0, "expectedPods": 0});
    for (api_version, kind, fresh) in [
        ("apps/v1", "Deployment", json!({})),
        ("apps/v1", "ReplicaSet", json!({"replicas": 0})),
        ("apps/v1", "StatefulSet", json!({"replicas": 0, "availableReplicas": 0})),
        ("apps/v1", "DaemonSet", daemons),
        ("batch/v1", "Job", json!({})),
        ("batch/v1", "CronJob", json!({})),
        ("v1", "Pod", json!({"phase": "Pending", "qosClass": "BestEffort"})),
        ("v1", "Service", json!({"loadBalancer": {}})),
        ("v1", "PersistentVolumeClaim", json!({"phase": "Pending"})),
        ("v1", "PersistentVolume", json!({"phase": "Pending", "lastPhaseTransitionTime": "2020-01-01T00:00:00Z"})),
        ("networking.k8s.io/v1", "Ingress", json!({"loadBalancer": {}})),
        ("policy/v1", "PodDisruptionBudget", budget),
        ("autoscaling/v2", "HorizontalPodAutoscaler", json!({"desiredReplicas": 0, "currentMetrics": null})),
    ] {
        let mut template = object(api_version, kind, json!({}));
        template["status"] = fresh.clone();
        for reports in [vec![], vec![report("east", &template, fresh.clone()), silent("west")]] {
            assert_eq!(settle(&mut template, &reports), fresh, "{kind}");
        }
    }
}

#[test]
fn rules_go_by_group_as_well_as_kind() {
    let (interpreter, custom) = (Interpreter::default(), object("example.com/v1", "Job", json!({})));
    assert!(interpreter.has_status_rule("batch/v1", "Job") && !interpreter.has_status_rule("example.com/v1", "Job"));
    assert_eq!(interpreter.replicas(&custom).unwrap(), None);
}

#[test]
fn a_job_completes_once_every_cluster_has() {
    let mut job = object("batch/v1", "Job", json!({}));
    let finish = |cluster, hour: u8| {
        let (start, end) = (format!("2029-01-01T0{hour}:00:00Z"), format!("2029-01-01T0{hour}:30:00Z"));
        let status =
            json!({"succeeded": 1, "startTime": start, "completionTime": end, "conditions": outcome("Complete")});
        report(cluster, &job, status)
    };
    let (east, west) = (finish("east", 1), finish("west", 2));
    assert_eq!(settle(&mut job, &[east.clone(), silent("west")]), json!({"succeeded": 1}));
    assert_eq!(settle(&mut job, &[]), json!({"succeeded": 1}), "a counter may not fall");

    let status = settle(&mut job, &[east, west]);
    assert_eq!(true_conditions(&status), ["SuccessCriteriaMet", "Complete"]);
    assert_eq!([&status["startTime"], &status["completionTime"]], ["2029-01-01T01:00:00Z", "2029-01-01T02:30:00Z"]);
    assert_eq!(settle(&mut job, &[]), status);
}

#[test]
fn a_job_fails_with_its_first_cluster() {
    let mut job = object("batch/v1", "Job", json!({}));
    let failed = report("west", &job, json!({"failed": 1, "conditions": outcome("Failed")}));
    let running = report("east", &job, json!({"active": 2, "ready": 2}));
    let status = settle(&mut job, &[running, failed]);
    assert_eq!(true_conditions(&status), ["FailureTarget", "Failed"]);
    assert!(status["active"].is_null() && status["ready"].is_null() && status["startTime"] == NOW);
}

#[test]
fn a_pod_is_ready_only_in_all_its_clusters() {
    let mut pod = object("v1", "Pod", json!({}));
    let containers = json!([{"name": "web", "ready": true, "state": {"running": {}}}]);
    let running = json!({"phase": "Running", "conditions": outcome("Ready"), "containerStatuses": containers});
    let [east, west] = ["east", "west"].map(|name| report(name, &pod, running.clone()));
    assert_eq!(settle(&mut pod, &[east.clone(), silent("west")])["phase"], "Pending");
    assert_eq!(true_conditions(&settle(&mut pod, &[east.clone(), west.clone()])), ["Ready"]);

    let status = settle(&mut pod, &[east, unreachable(west)]);
    assert!(true_conditions(&status).is_empty());
    assert_eq!([0, 1].map(|index| &status["containerStatuses"][index]["ready"]), [true, false]);
}

#[test]
fn a_container_that_ended_is_never_written_straight_back_to_running() {
    let mut pod = object("v1", "Pod", json!({"restartPolicy": "Never"}));
    let in_state = |state: Value| [report("east", &pod, json!({"containerStatuses": [{"name": "a", "state": state}]}))];
    let (ended, running) = (in_state(json!({"terminated": {"exitCode": 1}})), in_state(json!({"running": {}})));
    settle(&mut pod, &ended);
    pod["status"] = aggregate(&pod, &running, NOW.parse().unwrap());
    assert!(pod["status"]["containerStatuses"].is_null());
    assert_eq!(settle(&mut pod, &running)["containerStatuses"][0]["state"], json!({"running": {}}));
}

#[test]
fn load_balancer_addresses_are_merged_and_go_with_the_type() {
    let mut service = object("v1", "Service", json!({"type": "LoadBalancer"}));
    let with = |name, addresses: Value| report(name, &service, json!({"loadBalancer": {"ingress": addresses}}));
    let reports = [with("a", json!([{"hostname": "lb"}, {"ip": "192.0.2.1"}])), with("b", json!([{"hostname": "lb"}]))];
    let merged = json!([{"ip": "192.0.2.1", "ipMode": "VIP"}, {"hostname": "lb"}]);
    assert_eq!(settle(&mut service, &reports)["loadBalancer"]["ingress"], merged);
    service["spec"]["type"] = "ClusterIP".into();
    assert_eq!(settle(&mut service, &reports), json!({"loadBalancer": {}}));
}

#[test]
fn a_claim_is_bound_when_all_its_copies_are() {
    for (other, expected) in [("Bound", "Bound"), ("Pending", "Pending"), ("Lost", "Lost")] {
        let mut claim = object("v1", "PersistentVolumeClaim", json!({}));
        let reports = [("a", other), ("b", "Bound")].map(|(name, phase)| report(name, &claim, json!({"phase": phase})));
        assert_eq!(settle(&mut claim, &reports)["phase"], expected);
    }
}
