use super::*;
use crate::pod_requests;

fn cpu(amount: i32) -> Value {
    json!({"resources": {"requests": {"cpu": amount}}})
}

fn requests(spec: &Value) -> Value {
    json!(pod_requests(spec).unwrap())
}

#[test]
fn sidecars_count_beside_the_containers_and_the_init_containers_after_them() {
    let mut sidecar = cpu(2);
    sidecar["restartPolicy"] = "Always".into();
    let with = |init: Value| requests(&json!({"containers": [cpu(1), cpu(1)], "initContainers": init}));
    assert_eq!(with(json!([sidecar])), json!({"cpu": "4"}));
    assert_eq!(with(json!([cpu(5), sidecar])), json!({"cpu": "5"}));
    assert_eq!(with(json!([sidecar, cpu(5)])), json!({"cpu": "7"}));
}

#[test]
fn a_limit_stands_in_only_for_a_missing_request() {
    let resources = json!({"requests": {"cpu": 0}, "limits": {"cpu": 2, "memory": "1Gi"}});
    let spec = json!({"containers": [{"resources": resources}, {"resources": null}], "initContainers": null});
    assert_eq!(requests(&spec), json!({"memory": "1Gi"}));
    assert!(pod_requests(&json!({"overhead": {"cpu": "lots"}})).is_err());
}

#[test]
fn pod_level_amounts_replace_the_sums_and_overhead_comes_on_top() {
    let with = |pod: Value| requests(&json!({"containers": [cpu(1)], "resources": pod, "overhead": {"cpu": "250m"}}));
    assert_eq!(with(json!({"requests": {"cpu": 3}})), json!({"cpu": "3250m"}));
    assert_eq!(with(json!({"limits": {"cpu": 3, "memory": "1Gi"}})), json!({"cpu": "1250m", "memory": "1Gi"}));
}

#[test]
fn a_resizing_pod_holds_the_greater_amount_unless_the_node_refused() {
    let held = |wanted: i32, reason: &str| {
        let mut pod = pod("", &json!({"cpu": wanted}));
        pod["status"] = json!({
            "containerStatuses": [{"name": "app", "resources": {"requests": {"cpu": 2}}}],
            "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
        });
        ledger(&[], &[pod]).resource_summary(&[]).allocating["cpu"].units()
    };
    assert_eq!([held(1, "Deferred"), held(4, "Deferred"), held(4, "Infeasible")], [2, 4, 2]);
}
