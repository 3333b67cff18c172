use convoy_api::{FederatedHpaSpec, ResourceBinding};
use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, from_value, json};

use crate::*;

const SETTINGS: Settings = Settings {
    tolerance: 0.1,
    downscale_window: SignedDuration::ZERO,
    cpu_initialization: SignedDuration::from_mins(5),
    initial_readiness_delay: SignedDuration::from_secs(30),
};

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_900_000_000 + seconds).unwrap()
}

fn spec(metrics: &[Value], behavior: &Value) -> FederatedHpaSpec {
    let target = json!({"kind": "Deployment", "name": "web"});
    from_value(json!({"scaleTargetRef": target, "maxReplicas": 100, "metrics": metrics, "behavior": behavior})).unwrap()
}

fn cpu(percent: i32) -> Value {
    json!({"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": percent}}})
}

/// A pod that requests 100m in one container, and has been Ready for an hour.
fn pod(name: usize, status: &Value) -> Pod {
    let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": at(-3600)});
    let mut all = json!({"phase": "Running", "startTime": at(-3600), "conditions": [ready]});
    for (key, value) in status.as_object().into_iter().flatten() {
        all[key] = value.clone();
    }
    let containers = json!([{"name": "web", "resources": {"requests": {"cpu": "100m"}}}]);
    from_value(json!({"metadata": {"name": name.to_string()}, "spec": {"containers": containers}, "status": all}))
        .unwrap()
}

/// For each cluster, the millicores of each pod. A negative number is a pod with no reading.
fn load(clusters: &[&[i32]]) -> Load {
    let mut load = Load { copies: 1, answers: vec![Answers::new()], ..Load::default() };
    for (cluster, used) in ["a", "b", "c"].into_iter().zip(clusters) {
        let item = |(name, used): (usize, &i32)| {
            let containers = json!([{"name": "web", "usage": {"cpu": format!("{used}m")}}]);
            json!({"metadata": {"name": name.to_string()}, "timestamp": at(0), "window": "1m0.5s", "containers": containers,
                "describedObject": {"name": name.to_string()}, "value": used})
        };
        load.answers[0]
            .insert(cluster.into(), Ok(used.iter().enumerate().filter(|(_, it)| **it >= 0).map(item).collect()));
        let pods = Ok((0..used.len()).map(|name| pod(name, &json!({}))).collect());
        load.cluster_loads.push(ClusterLoad {
            cluster: cluster.into(),
            replicas: used.len().try_into().unwrap(),
            pods,
        });
    }
    load
}

fn silence(load: &mut Load, position: usize) {
    load.cluster_loads[position].pods = Err("no answer".into());
    load.answers[0].insert(load.cluster_loads[position].cluster.clone(), Err("no answer".into()));
}

fn decide(metric: Value, current: i32, load: &Load) -> Decision {
    History::default().decide(&spec(&[metric], &Value::Null), current, load, &SETTINGS, at(0))
}

fn reasons(decision: &Decision) -> Vec<&str> {
    decision.verdicts.iter().map(|verdict| verdict.reason).collect()
}

#[test]
fn the_count_follows_the_mean_over_all_clusters() {
    for (used, desired) in [([90, 60], 6), ([20, 20], 2), ([54, 54], 4), ([46, 46], 4), ([56, 56], 5), ([900, 900], 8)]
    {
        assert_eq!(decide(cpu(50), 4, &load(&[&[used[0]; 2], &[used[1]; 2]])).desired, desired, "{used:?}");
    }
    let duplicated = Load { copies: 2, ..load(&[&[90, 90], &[60, 60]]) };
    let decision = decide(cpu(50), 2, &duplicated);
    assert_eq!(decision.desired, 3);
    assert_eq!(
        json!(decision.metrics)[0]["resource"]["current"],
        json!({"averageUtilization": 75, "averageValue": "75m"})
    );
}

#[test]
fn averages_by_value_need_no_requests() {
    let target = |value: &str| json!({"type": "AverageValue", "averageValue": value});
    for metric in [
        json!({"type": "Resource", "resource": {"name": "cpu", "target": target("50m")}}),
        json!({"type": "ContainerResource", "containerResource": {"name": "cpu", "container": "web", "target": target("50m")}}),
        json!({"type": "Pods", "pods": {"metric": {"name": "requests"}, "target": target("50")}}),
    ] {
        assert_eq!(decide(metric, 2, &load(&[&[100], &[50]])).desired, 3);
    }
    let memory = json!({"type": "Resource", "resource": {"name": "memory", "target": {"type": "Utilization", "averageUtilization": 1}}});
    let failed = decide(memory, 2, &load(&[&[100], &[50]]));
    assert_eq!((failed.desired, reasons(&failed)), (2, vec!["FailedGetResourceMetric"]));
    assert!(failed.failures[0].message.contains("missing request for memory in container web"));
}

#[test]
fn pods_with_no_reading_and_pods_that_start_damp_a_change() {
    assert_eq!(decide(cpu(50), 4, &load(&[&[10, 10, 10, -1]])).desired, 3, "taken as fully used");
    assert_eq!(decide(cpu(50), 4, &load(&[&[90, 90, -1, -1]])).desired, 4, "taken as idle");
    let just_ready = json!({"startTime": at(-40), "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": at(-30)}]});
    for status in [just_ready, json!({"phase": "Pending"}), json!({"conditions": []})] {
        let mut starting = load(&[&[80, 900]]);
        starting.cluster_loads[0].pods.as_mut().unwrap()[1] = pod(1, &status);
        assert_eq!(decide(cpu(50), 2, &starting).desired, 2, "{status}");
    }
}

#[test]
fn copies_of_an_object_add_up_and_an_external_series_counts_once() {
    let mut load = load(&[&[0], &[0]]);
    let item =
        json!({"describedObject": {"name": "door"}, "metricName": "queue", "metricLabels": {"q": "1"}, "value": "30"});
    for items in load.answers[0].values_mut() {
        *items = Ok(vec![item.clone()]);
    }
    let source = |target: Value| json!({"describedObject": {"kind": "Service", "name": "door"}, "metric": {"name": "queue"}, "target": target});
    let (each, total) =
        (json!({"type": "AverageValue", "averageValue": "15"}), json!({"type": "Value", "value": "40"}));
    assert_eq!(decide(json!({"type": "Object", "object": source(each.clone())}), 2, &load).desired, 4);
    assert_eq!(decide(json!({"type": "Object", "object": source(total)}), 2, &load).desired, 3);
    assert_eq!(decide(json!({"type": "External", "external": source(each)}), 2, &load).desired, 2);

    let by_object =
        spec(&[json!({"type": "Object", "object": source(json!({"type": "Value", "value": "60"}))})], &Value::Null);
    let mut history = History::default();
    history.decide(&by_object, 2, &load, &SETTINGS, at(0));
    load.answers[0].insert("b".into(), Ok(Vec::new()));
    assert_eq!(history.decide(&by_object, 2, &load, &SETTINGS, at(1)).desired, 2, "a lost term is not less load");
    history.forget_suppliers();
    assert_eq!(history.decide(&by_object, 2, &load, &SETTINGS, at(2)).desired, 1);
}

#[test]
fn a_failed_metric_allows_growth_only() {
    let both = spec(&[cpu(50), cpu(50)], &Value::Null);
    for (used, desired) in [(100, 4), (10, 2)] {
        let mut load = load(&[&[used; 2]]);
        load.answers.push(Answers::new());
        assert_eq!(History::default().decide(&both, 2, &load, &SETTINGS, at(0)).desired, desired);
    }
}

/// The counts after each round, 10 s apart, with this total load in millicores.
fn rounds(behavior: &Value, window: i64, start: i32, totals: &[i32]) -> Vec<i32> {
    let (spec, mut history, mut current) = (spec(&[cpu(100)], behavior), History::default(), start);
    let settings = Settings { downscale_window: SignedDuration::from_secs(window), ..SETTINGS };
    let round = |(total, second): (&i32, i64)| {
        let load = load(&[&vec![total / current; current.try_into().unwrap()]]);
        let desired = history.decide(&spec, current, &load, &settings, at(second)).desired;
        history.scaled(std::mem::replace(&mut current, desired), desired, at(second));
        desired
    };
    totals.iter().zip((0..).step_by(10)).map(round).collect()
}

#[test]
fn windows_and_policies_pace_the_count() {
    assert_eq!(rounds(&Value::Null, 25, 1, &[1600, 1600, 1600, 100, 100, 100]), [4, 8, 16, 16, 16, 1]);
    assert_eq!(rounds(&Value::Null, 25, 8, &[100; 4]), [8, 8, 8, 1], "a restart lowers nothing at once");
    assert_eq!(rounds(&json!({}), 0, 1, &[2000; 5]), [5, 5, 10, 10, 20]);
    let policies = json!([{"type": "Pods", "value": 1, "periodSeconds": 20}, {"type": "Percent", "value": 50, "periodSeconds": 20}]);
    let down = |choice| json!({"scaleDown": {"selectPolicy": choice, "policies": policies}});
    assert_eq!(rounds(&down("Max"), 0, 8, &[100; 5]), [4, 4, 2, 2, 1]);
    assert_eq!(rounds(&down("Min"), 0, 8, &[100; 3]), [7, 7, 6]);
    assert_eq!(rounds(&down("Disabled"), 0, 8, &[100; 2]), [8, 8]);
    assert_eq!(rounds(&json!({"scaleUp": {"stabilizationWindowSeconds": 15}}), 0, 2, &[400; 3]), [2, 2, 4]);
    assert_eq!(rounds(&json!({"scaleUp": {"tolerance": "0.01"}}), 0, 2, &[210]), [3]);
}

#[test]
fn the_bounds_apply_with_no_load_and_zero_turns_scaling_off() {
    let bounded = FederatedHpaSpec { min_replicas: Some(2), ..spec(&[], &Value::Null) };
    let desired = [0, 1, 2, 101].map(|current| History::without_load(&bounded, current).map(|it| it.desired));
    assert_eq!(desired, [Some(0), Some(2), None, Some(100)]);
}

#[test]
fn the_template_follows_its_members_only_at_rest() {
    let report = |name, replicas| json!({"clusterName": name, "status": {"replicas": replicas}});
    let binding = |second: i32| -> ResourceBinding {
        let placement = json!({"replicaScheduling": {"replicaSchedulingType": "Divided"}});
        let spec = json!({"resource": {"apiVersion": "", "kind": "", "name": ""}, "replicas": 2, "placement": placement, "clusters": [{"name": "a"}, {"name": "b"}]});
        from_value(json!({"metadata": {}, "spec": spec, "status": {"aggregatedStatus": [report("a", 4), report("b", second)]}})).unwrap()
    };
    let follow = |spec, status, second| {
        replicas_to_follow(&json!({"spec": {"replicas": spec}, "status": {"replicas": status}}), &binding(second))
    };
    assert_eq!([follow(2, 5, 1), follow(3, 5, 1), follow(2, 4, 1), follow(2, 4, 0)], [Some(5), None, None, None]);
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn missing_data_never_lowers_the_count(
        seen in prop::collection::vec(-1..300, 1..8), unseen in 1..8_usize, percent in 1..150, current in 1..20, is_hung: bool,
    ) {
        let mut load = load(&[&seen, &vec![-1; unseen]]);
        if is_hung {
            silence(&mut load, 1);
        }
        let decision = decide(cpu(percent), current, &load);
        prop_assert!((current..=(2 * current).max(4)).contains(&decision.desired));
        let names_it = decision.verdicts.iter().any(|verdict| verdict.message.contains("cluster b"));
        prop_assert!(names_it || decision.desired > current);
    }
}
