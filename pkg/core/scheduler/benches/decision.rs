//! The time of one decision, explanation included, as the fleet grows.

use std::sync::Arc;

use convoy_api::BindingSpec;
use convoy_scheduler::{Fleet, Request, Settings, schedule};
use divan::Bencher;
use serde_json::{Value, from_value, json};

const SIZES: [usize; 3] = [100, 1000, 5000];

fn main() {
    divan::main();
}

fn fleet(size: usize) -> Fleet {
    let kinds =
        ["DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"].map(|kind| json!({"name": kind, "kind": kind}));
    let groups = (0..20).map(|n| format!("group{n}.k8s.io/v1")).chain(["apps/v1".to_owned()]);
    let apis: Vec<_> = groups.map(|group| json!({"groupVersion": group, "resources": kinds})).collect();
    let cluster = |n: usize| {
        json!({
            "metadata": {"name": format!("member{n}"), "labels": {"env": "prod", "team": format!("team{}", n % 7)}},
            "spec": {"syncMode": "Push", "region": format!("region{}", n / 10), "zones": [format!("zone{}", n / 3)]},
            "status": {"apiEnablements": apis, "resourceSummary": {
                "allocatable": {"cpu": 200 + n * 37 % 400, "memory": "2Ti", "pods": 5000},
                "allocated": {"cpu": 100, "memory": "300Gi", "pods": 700},
            }},
        })
    };
    (0..size).map(|n| Arc::new(from_value(cluster(n)).expect("a valid cluster"))).collect()
}

fn measure(bencher: Bencher<'_, '_>, size: usize, mut placement: Value) {
    placement["clusterAffinity"] = json!({"labelSelector": {"matchLabels": {"env": "prod"}}});
    let spec: BindingSpec = from_value(json!({
        "resource": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "1"},
        "replicas": 500,
        "replicaRequirements": {"resourceRequest": {"cpu": "500m", "memory": "1Gi"}},
        "placement": placement,
    }))
    .expect("a valid binding");
    let (fleet, settings) = (fleet(size), Settings::default());
    let request = Request::new(&spec, &fleet, &settings);
    assert!(schedule(&request).outcome.is_ok());
    bencher.bench_local(|| schedule(&request));
}

fn by_room() -> Value {
    json!({"weightPreference": {"dynamicWeight": "AvailableReplicas"}})
}

#[divan::bench(args = SIZES)]
fn duplicated(bencher: Bencher<'_, '_>, size: usize) {
    measure(bencher, size, json!({}));
}

#[divan::bench(args = SIZES)]
fn dynamic_weight(bencher: Bencher<'_, '_>, size: usize) {
    measure(bencher, size, json!({"replicaScheduling": by_room()}));
}

#[divan::bench(args = SIZES)]
fn spread_by_region(bencher: Bencher<'_, '_>, size: usize) {
    let spread = json!([{"spreadByField": "region", "minGroups": 5}, {"minGroups": 12, "maxGroups": 30}]);
    measure(bencher, size, json!({"replicaScheduling": by_room(), "spreadConstraints": spread}));
}

#[divan::bench(args = SIZES)]
fn spread_by_region_and_zone(bencher: Bencher<'_, '_>, size: usize) {
    let spread = json!([{"spreadByField": "region", "minGroups": 3}, {"spreadByField": "zone", "minGroups": 6}, {}]);
    measure(bencher, size, json!({"replicaScheduling": by_room(), "spreadConstraints": spread}));
}
