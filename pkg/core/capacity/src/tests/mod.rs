//! Builders of nodes, pods and demands, shared by the tests.

mod estimates;
mod jobs;
mod ledger;
mod quotas;
mod requests;

use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, from_value, json};

use crate::{Demand, Estimate, NodeCache, NodeFacts, PodFacts};

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// A Ready node, to be edited before it is decoded.
fn node(name: &str, cpu: i64) -> Value {
    json!({"metadata": {"name": name}, "spec": {}, "status": {
        "allocatable": {"cpu": cpu, "memory": "32Gi", "pods": 10},
        "conditions": [{"type": "Ready", "status": "True"}],
    }})
}

fn pod(node: &str, requests: &Value) -> Value {
    json!({"spec": {"nodeName": node, "containers": [{"name": "app", "resources": {"requests": requests}}]}})
}

fn node_facts(node: &Value) -> NodeFacts {
    NodeFacts::from_json(&node.to_string()).unwrap()
}

fn pod_facts(pod: &Value) -> PodFacts {
    PodFacts::from_json(&pod.to_string()).unwrap()
}

fn ledger(nodes: &[Value], pods: &[Value]) -> NodeCache {
    let mut ledger = NodeCache::default();
    for node in nodes {
        ledger.update_node(None, Some(&node_facts(node)));
    }
    for pod in pods {
        ledger.update_pod(None, Some(&pod_facts(pod)));
    }
    ledger
}

fn replica(requirements: Value) -> Demand {
    Demand::replica("shop", Some(&from_value(requirements).unwrap()))
}

/// Components, each as its replicas and the CPUs of one.
fn set(parts: &[(i32, i64)]) -> Demand {
    let component = |(replicas, cpu): &(i32, i64)| {
        let requirements = json!({"resourceRequest": {"cpu": cpu}});
        from_value(json!({"name": "part", "replicas": replicas, "replicaRequirements": requirements})).unwrap()
    };
    Demand::components("shop", &parts.iter().map(component).collect::<Vec<_>>())
}

fn brief(Estimate { count, limit }: Estimate) -> String {
    format!("{count} by {limit}")
}

fn models() -> Value {
    let grade = |grade, cpu, memory| {
        let range = |name, min| json!({"name": name, "min": min, "max": "1E"});
        json!({"grade": grade, "ranges": [range("cpu", cpu), range("memory", memory)]})
    };
    json!([grade(0, "0", "0"), grade(1, "2", "4Gi"), grade(2, "8", "16Gi")])
}
