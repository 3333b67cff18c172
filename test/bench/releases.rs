//! Releases in three stages, each on ten simulated clusters of its own whose pods are ready at once.

use std::time::Instant;

use convoy_api::keys;
use convoy_test::objects::{pods, policy, rollout_policy, with};
use convoy_test::{Value, json, within};

use crate::meter::PATIENCE;
use crate::report::Figures;
use crate::simulated::{HUB, Hub, Simulation};
use crate::workload::{all_deployments, container, numbered};

const GROUP: usize = 10;
const OBJECTS_OF_MANY: usize = 10;

struct Fleet {
    simulation: Simulation,
    hub: Hub,
    policies: Vec<Value>,
}

struct Cost {
    seconds: f64,
    cpu_ms: f64,
    writes: f64,
}

fn template(release: usize, number: usize, version: i64) -> Value {
    let container = with(&container(), &json!({"image": format!("web:{version}")}));
    let wave = json!({"metadata": {"annotations": {keys::WAVE: (number % 2).to_string()}}});
    with(&with(&numbered(&format!("app-{release}"), number), &wave), &pods(&json!({"containers": [container]})))
}

impl Fleet {
    fn start(releases: usize) -> Self {
        let (simulation, mut policies) = (Simulation::start(), Vec::new());
        simulation.store.run_deployments();
        for release in 0..releases {
            let (namespace, group) = (format!("app-{release}"), json!({"group": release.to_string()}));
            for n in 0..GROUP {
                let stage = ["canary", "early", "early", "early"].get(n).unwrap_or(&"rest");
                simulation.join(&format!("cluster-{release}-{n}"), &with(&group, &json!({"stage": stage})));
            }
            let placement = json!({"clusterAffinity": {"labelSelector": {"matchLabels": group}}});
            let mut spread = policy(&namespace, "app", &[&all_deployments()], &placement);
            spread["metadata"]["labels"] = json!({keys::POLICY_ID: namespace});
            simulation.store.put(HUB, "propagationpolicies", &spread);
            let stage =
                |name| json!({"name": name, "targetCluster": {"labelSelector": {"matchLabels": {"stage": name}}}});
            let spec =
                json!({"unit": "Release", "settleSeconds": 1, "stages": (["canary", "early", "rest"].map(stage))});
            policies.push(rollout_policy(&namespace, "app", &all_deployments(), &json!({}), &spec));
            simulation.store.put(HUB, "rolloutpolicies", &policies[release]);
        }
        let hub = simulation.start_hub(&["--cluster-status-update-frequency=1h"]);
        within(PATIENCE, "the execution namespaces", true, || {
            simulation.store.count(HUB, "namespaces") > releases * GROUP
        });
        Self { simulation, hub, policies }
    }

    /// Gives the first `objects` of every release a new image, and waits until that is everywhere.
    fn release(&self, objects: usize, version: i64, at_rest: f64) -> Cost {
        let (store, mut seconds) = (&self.simulation.store, 0.0);
        let (status, mut before) = (|policy| store.get(HUB, "rolloutpolicies", policy)["status"].take(), 0);
        let revisions: Vec<_> = self.policies.iter().map(|policy| status(policy)["revision"].as_i64()).collect();
        let cpu_ms = self.hub.cost_of(at_rest, || {
            let started = Instant::now();
            before = store.writes_to_hub() + (self.policies.len() * objects) as u64;
            for (release, number) in
                (0..self.policies.len()).flat_map(|release| (0..objects).map(move |it| (release, it)))
            {
                store.edit(
                    HUB,
                    "deployments",
                    &template(release, number, version),
                    &template(release, number, version),
                );
            }
            for (policy, earlier) in self.policies.iter().zip(&revisions) {
                within(PATIENCE, "the release", true, || {
                    let status = status(policy);
                    status["revision"].as_i64() > *earlier && status["conditions"][0]["status"] == "True"
                });
            }
            seconds = started.elapsed().as_secs_f64();
        });
        Cost { seconds, cpu_ms, writes: (store.writes_to_hub() - before) as f64 }
    }
}

pub fn measure_one(objects: usize) -> Figures {
    let fleet = Fleet::start(1);
    let at_rest = fleet.hub.load_at_rest();
    fleet.release(objects, 1, at_rest);
    let (all, one) = (fleet.release(objects, 2, at_rest), fleet.release(1, 3, at_rest));
    vec![
        ("All change: time, s", all.seconds),
        ("All change: hub CPU per object, ms", all.cpu_ms / objects as f64),
        ("All change: hub writes per object", all.writes / objects as f64),
        ("One changes: hub CPU, ms", one.cpu_ms),
        ("One changes: hub writes", one.writes),
        ("Memory, MiB", fleet.hub.settled_use().mib),
    ]
}

pub fn measure_many(releases: usize) -> Figures {
    let fleet = Fleet::start(releases);
    let at_rest = fleet.hub.load_at_rest();
    fleet.release(OBJECTS_OF_MANY, 1, at_rest);
    let (all, changed) = (fleet.release(OBJECTS_OF_MANY, 2, at_rest), (releases * OBJECTS_OF_MANY) as f64);
    vec![
        ("Clusters", (releases * GROUP) as f64),
        ("Time until all are complete, s", all.seconds),
        ("Hub CPU per object, ms", all.cpu_ms / changed),
        ("Hub writes per object", all.writes / changed),
        ("Memory, MiB", fleet.hub.settled_use().mib),
    ]
}
