//! One simulated member with many nodes and pods, under the hub's node-by-node estimator.

use convoy_test::objects::{cluster, object};
use convoy_test::{Value, json, within};

use crate::meter::PATIENCE;
use crate::report::Figures;
use crate::simulated::{HUB, Simulation};
use crate::workload::container;

const MEMBER: &str = "large";
const PODS_EACH: usize = 20;
const EVENTS: usize = 50_000;

fn node(number: usize) -> Value {
    let name = format!("node-{number}");
    let room = json!({"cpu": "16", "memory": "64Gi", "pods": "110"});
    let status = json!({"allocatable": room, "capacity": room, "conditions": [{"type": "Ready", "status": "True"}]});
    let labels = json!({"kubernetes.io/hostname": name, "topology.kubernetes.io/zone": format!("zone-{}", number % 3)});
    object("v1", "Node", "", &name, &json!({"metadata": {"labels": labels}, "status": status}))
}

fn pod(number: usize, nodes: usize, phase: &str) -> Value {
    let spec = json!({"nodeName": format!("node-{}", number % nodes), "containers": [container()]});
    let body = json!({"metadata": {"labels": {"app": "web"}}, "spec": spec, "status": {"phase": phase}});
    object("v1", "Pod", "default", &format!("web-{number}"), &body)
}

pub fn measure(nodes: usize) -> Figures {
    let (simulation, pods) = (Simulation::start(), nodes * PODS_EACH);
    let store = &simulation.store;
    simulation.join(MEMBER, &json!({}));
    for n in 0..nodes {
        store.put(MEMBER, "nodes", &node(n));
    }
    for n in 0..pods {
        store.put(MEMBER, "pods", &pod(n, nodes, "Running"));
    }
    let hub = simulation.start_hub(&["--enable-scheduler-estimator", "--cluster-status-update-frequency=2s"]);
    let until_counted = |pods: usize| {
        within(PATIENCE, "the pods to be counted", Some(pods.to_string()), || {
            let summary = store.get(HUB, "clusters", &cluster(MEMBER))["status"]["resourceSummary"].take();
            let counted = summary["allocated"]["pods"].as_str()?;
            Some(counted.replace('k', "000"))
        });
    };
    until_counted(pods);
    let loaded = hub.settled_use();

    let events = hub.cost_of(hub.load_at_rest(), || {
        for n in 0..EVENTS / 2 {
            for phase in &["Succeeded", "Running"] {
                store.put(MEMBER, "pods", &pod(n % pods, nodes, phase));
            }
        }
        // Counted only after all of those.
        store.put(MEMBER, "pods", &pod(pods, nodes, "Running"));
        until_counted(pods + 1);
    });
    vec![
        ("Pods", pods as f64),
        ("Memory, MiB", loaded.mib),
        ("Hub CPU to load them, s", loaded.cpu_ms / 1e3),
        ("Hub CPU per pod that starts or ends, µs", events * 1e3 / EVENTS as f64),
    ]
}
