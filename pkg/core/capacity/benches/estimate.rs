//! The time of one answer from a member with 5,000 nodes and 100,000 pods.

use std::sync::LazyLock;

use convoy_api::Component;
use convoy_capacity::{Demand, NodeCache, NodeFacts, PodFacts};
use divan::Bencher;
use serde_json::{Value, from_value, json};

const NODES: usize = 5000;
const PODS: usize = 100_000;

static LEDGER: LazyLock<NodeCache> = LazyLock::new(|| {
    let mut ledger = NodeCache::default();
    for n in 0..NODES {
        let labels = json!({
            "kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux", "kubernetes.io/hostname": format!("node{n}"),
            "node.kubernetes.io/instance-type": "large", "topology.kubernetes.io/zone": format!("zone{}", n % 3),
        });
        let node = json!({"metadata": {"name": format!("node{n}"), "labels": labels}, "status": {
            "allocatable": {"cpu": 16 + n % 17, "memory": "64Gi", "ephemeral-storage": "100Gi", "pods": 110},
            "conditions": [{"type": "Ready", "status": "True"}],
        }});
        ledger.update_node(None, Some(&NodeFacts::from_json(&node.to_string()).expect("a valid node")));
    }
    for n in 0..PODS {
        ledger.update_pod(None, Some(&pod(n)));
    }
    ledger
});

fn main() {
    divan::main();
}

fn pod(n: usize) -> PodFacts {
    let container = json!({"resources": {"requests": {"cpu": format!("{}m", 100 + n % 700), "memory": "1Gi"}}});
    let pod = json!({"spec": {"nodeName": format!("node{}", n % NODES), "containers": [container]}});
    PodFacts::from_json(&pod.to_string()).expect("a valid pod")
}

fn component(replicas: i32, claim: &Value) -> Component {
    let requirements = json!({"resourceRequest": {"cpu": "750m", "memory": "2Gi"}, "nodeClaim": claim});
    from_value(json!({"name": "web", "replicas": replicas, "replicaRequirements": requirements})).expect("a component")
}

fn measure(bencher: Bencher<'_, '_>, components: &[Component], assumed: &[Demand]) {
    let demand = Demand::components("shop", components);
    assert!(LEDGER.estimate(&demand, assumed).count > 0);
    bencher.bench(|| LEDGER.estimate(&demand, assumed));
}

#[divan::bench]
fn replicas(bencher: Bencher<'_, '_>) {
    measure(bencher, &[component(1, &Value::Null)], &[]);
}

#[divan::bench]
fn replicas_with_selector_and_affinity(bencher: Bencher<'_, '_>) {
    let zones = json!({"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["zone0", "zone1"]});
    let claim = json!({
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "hardNodeAffinity": {"nodeSelectorTerms": [{"matchExpressions": [zones]}]},
    });
    measure(bencher, &[component(1, &claim)], &[]);
}

#[divan::bench]
fn replicas_less_assumed(bencher: Bencher<'_, '_>) {
    let assumed = vec![Demand::components("shop", &[component(10, &Value::Null)]); 20];
    measure(bencher, &[component(1, &Value::Null)], &assumed);
}

#[divan::bench]
fn component_sets(bencher: Bencher<'_, '_>) {
    measure(bencher, &[component(1, &Value::Null), component(4, &Value::Null)], &[]);
}

#[divan::bench]
fn pod_event(bencher: Bencher<'_, '_>) {
    let (mut ledger, pod) = (LEDGER.clone(), pod(0));
    bencher.bench_local(|| ledger.update_pod(Some(&pod), Some(&pod)));
}
