use super::*;
use crate::{QuotaFacts, quota_estimate};

fn quota(spec: &Value, hard: &Value) -> QuotaFacts {
    let status = json!({"hard": hard, "used": {"requests.cpu": "1500m", "pods": 2}});
    let quota = json!({"metadata": {"namespace": "shop", "name": "team"}, "spec": spec, "status": status});
    QuotaFacts::from_json(&quota.to_string()).unwrap()
}

#[test]
fn the_tightest_entry_that_admission_charges_decides() {
    let demand = replica(json!({"resourceRequest": {"cpu": 1, "example.com/gpu": 2}}));
    for (hard, expected) in [
        (json!({"requests.cpu": 6, "pods": 9}), Some("4 by requests.cpu")),
        (json!({"requests.cpu": 6, "pods": 5}), Some("3 by pods")),
        (json!({"pods": 1}), Some("0 by pods")),
        (json!({"count/pods": 7, "limits.cpu": 5}), Some("5 by limits.cpu")),
        (json!({"requests.example.com/gpu": 5}), Some("2 by requests.example.com/gpu")),
        (json!({"example.com/gpu": 1, "services": 0, "requests.storage": 0}), None),
    ] {
        let found = quota_estimate([&quota(&json!({}), &hard)], &demand, &[]).map(brief);
        assert_eq!(found, expected.map(|text| format!("{text} of ResourceQuota team")), "{hard}");
    }
}

#[test]
fn a_quota_applies_only_if_the_pod_is_in_all_its_scopes() {
    let class = |operator| json!({"matchExpressions": [{"scopeName": "PriorityClass", "operator": operator, "values": ["high"]}]});
    let pods = [replica(json!({})), replica(json!({"resourceRequest": {"cpu": 1}, "priorityClassName": "high"}))];
    for (spec, expected) in [
        (json!({"scopes": ["BestEffort"]}), [true, false]),
        (json!({"scopes": ["NotBestEffort", "NotTerminating"]}), [false, true]),
        (json!({"scopes": ["Terminating"]}), [false, false]),
        (json!({"scopes": ["PriorityClass"]}), [false, true]),
        (json!({"scopeSelector": class("NotIn")}), [true, false]),
        (json!({"scopeSelector": class("In"), "scopes": ["BestEffort"]}), [false, false]),
    ] {
        let quota = quota(&spec, &json!({"pods": 5}));
        assert_eq!(pods.each_ref().map(|pod| quota_estimate([&quota], pod, &[]).is_some()), expected, "{spec}");
    }
}

#[test]
fn assumed_workloads_use_up_the_quota_of_their_own_namespace() {
    let quota = quota(&json!({}), &json!({"pods": 12}));
    let assumed = [set(&[(4, 1)]), Demand::replica("bank", None)];
    assert_eq!(quota_estimate([&quota], &set(&[(1, 1), (1, 2)]), &assumed).unwrap().count, 3);
    assert_eq!(quota_estimate([&quota], &assumed[1], &[]), None);
}
