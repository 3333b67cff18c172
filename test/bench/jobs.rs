//! Jobs of four teams and four shapes that wait for a full fleet, where each job that ends makes room for one other.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use convoy_api::keys;
use convoy_test::objects::{object, policy};
use convoy_test::{Value, json, within};

use crate::meter::PATIENCE;
use crate::report::Figures;
use crate::simulated::{HUB, Simulation};

const CLUSTERS: usize = 10;
const GPUS_EACH: usize = 8;
const TEAMS: usize = 4;
const FINISHED: usize = 300;
/// Jobs end at this pace, so that each has a pass of its own.
const PACE: Duration = Duration::from_millis(200);
/// Longer than the time between two passes over the whole queue.
const REST: Duration = Duration::from_secs(45);

fn job(number: usize) -> Value {
    let requests = json!({"nvidia.com/gpu": "1", "cpu": (1 + number / TEAMS % 4).to_string()});
    let pods = json!({"restartPolicy": "Never", "containers": [{"name": "train", "image": "train", "resources": {"requests": requests}}]});
    let spec = json!({"spec": {"completions": 1, "parallelism": 1, "template": {"spec": pods}}});
    object("batch/v1", "Job", &format!("team-{}", number % TEAMS), &format!("train-{number}"), &spec)
}

pub fn measure(waiting: usize) -> Figures {
    let (simulation, running) = (Simulation::start(), CLUSTERS * GPUS_EACH);
    let (store, members) = (&simulation.store, (0..CLUSTERS).map(|n| format!("cluster-{n}")).collect::<Vec<_>>());
    for member in &members {
        simulation.join(member, &json!({}));
        let room = json!({"cpu": "64", "nvidia.com/gpu": GPUS_EACH.to_string(), "pods": "110"});
        let status = json!({"status": {"allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}});
        store.put(member, "nodes", &object("v1", "Node", "", "node", &status));
    }
    for team in (0..TEAMS).map(|n| format!("team-{n}")) {
        let placement = json!({"spreadConstraints": [{"spreadByField": "cluster", "minGroups": 1, "maxGroups": 1}]});
        let mut rule = policy(&team, "jobs", &[&json!({"apiVersion": "batch/v1", "kind": "Job"})], &placement);
        rule["metadata"]["labels"] = json!({keys::POLICY_ID: team});
        store.put(HUB, "propagationpolicies", &rule);
    }
    let hub = simulation.start_hub(&["--cluster-status-update-frequency=1h"]);
    within(PATIENCE, "the execution namespaces", true, || store.count(HUB, "namespaces") > CLUSTERS);
    let sent = || members.iter().map(|member| store.count(member, "jobs")).sum::<usize>();
    let (empty, all) = (hub.settled_use(), running + waiting + FINISHED / 2);
    for number in 0..all {
        store.put(HUB, "jobs", &job(number));
    }
    within(PATIENCE, "the fleet to fill", running, sent);
    within(PATIENCE, "the bindings", all, || store.count(HUB, "resourcebindings"));
    // The policies' statuses are the last to settle.
    std::thread::sleep(REST);
    let (full, before) = (hub.settled_use(), store.version());
    std::thread::sleep(REST);
    let (idle_writes, at_rest) = (store.version() - before, hub.load_at_rest());

    let (mut ended, mut waits, before) = (BTreeSet::new(), Duration::ZERO, store.writes_to_hub());
    let cpu_ms = hub.cost_of(at_rest, || {
        let complete = json!({"status": {"succeeded": 1, "conditions": [{"type": "Complete", "status": "True"}]}});
        for (count, member) in (1..=FINISHED.min(waiting)).zip(members.iter().cycle()) {
            let key = store.keys(member, "jobs").into_iter().find(|key| ended.insert(key.clone())).unwrap();
            let started = Instant::now();
            store.edit(member, "jobs", &json!({"metadata": {"namespace": key.namespace, "name": key.name}}), &complete);
            while sent() < running + count {
                assert!(started.elapsed() < PATIENCE, "no job took the freed room");
                std::thread::sleep(Duration::from_millis(2));
            }
            waits += started.elapsed();
            std::thread::sleep(PACE.saturating_sub(started.elapsed()));
        }
    });
    let finished = ended.len() as f64;
    vec![
        ("Hub CPU per submitted job, ms", (full.cpu_ms - empty.cpu_ms) / all as f64),
        ("Memory, MiB", full.mib),
        ("Writes in 45 s while nothing changes", idle_writes as f64),
        ("Hub CPU per finished job, with the start of the next, ms", cpu_ms / finished),
        ("Hub writes for the same", (store.writes_to_hub() - before) as f64 / finished),
        ("Time until the next is in its cluster, ms", waits.as_secs_f64() * 1e3 / finished),
    ]
}
