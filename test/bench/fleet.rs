//! A simulated fleet, in groups of ten clusters that run the same 100 workloads.

use convoy_api::keys;
use convoy_test::objects::{binding_of, cluster, policy, with};
use convoy_test::{Value, json, within};

use crate::meter::PATIENCE;
use crate::report::Figures;
use crate::simulated::{HUB, Simulation};
use crate::workload::{all_deployments, numbered};

const GROUP: usize = 10;
const WORKLOADS_EACH: usize = 100;
/// The same events happen in this many groups, whatever the size of the fleet around them.
const BUSY_GROUPS: usize = 10;

fn name(cluster: usize) -> String {
    format!("cluster-{cluster}")
}

fn in_group(group: usize) -> Value {
    json!({"group": group.to_string()})
}

pub fn measure(clusters: usize) -> Figures {
    let (simulation, groups) = (Simulation::start(), clusters / GROUP);
    let (store, workloads) = (&simulation.store, groups * WORKLOADS_EACH);
    for n in 0..clusters {
        simulation.join(&name(n), &in_group(n / GROUP));
    }
    for group in 0..groups {
        let selector = json!({"labelSelector": {"matchLabels": in_group(group)}});
        let (targets, placement) = (with(&all_deployments(), &selector), json!({"clusterAffinity": selector}));
        let mut rule = policy("default", &format!("group-{group}"), &[&targets], &placement);
        rule["metadata"]["labels"] = json!({keys::POLICY_ID: format!("id-{group}")});
        store.put(HUB, "propagationpolicies", &rule);
    }
    // Probes cost the same for each cluster, and would drown the events.
    let hub = simulation.start_hub(&["--cluster-status-update-frequency=1h"]);
    within(PATIENCE, "the execution namespaces", true, || store.count(HUB, "namespaces") > clusters);
    let empty = hub.settled_use();

    let template = |n| with(&numbered("default", n), &json!({"metadata": {"labels": in_group(n % groups)}}));
    for n in 0..workloads {
        store.put(HUB, "deployments", &template(n));
    }
    for cluster in 0..groups * GROUP {
        within(PATIENCE, "delivery", WORKLOADS_EACH, || store.count(&name(cluster), "deployments"));
    }
    let (full, at_rest) = (hub.settled_use(), hub.load_at_rest());

    let busy = BUSY_GROUPS.min(groups);
    let chosen = (0..workloads).filter(|n| n % groups < busy);
    let chosen: Vec<_> = chosen.map(|n| (template(n), name(n % groups * GROUP))).collect();
    let edits = hub.cost_of(at_rest, || {
        for (it, _) in &chosen {
            store.edit(HUB, "deployments", it, &json!({"spec": {"replicas": 3}}));
        }
        for (it, member) in &chosen {
            within(PATIENCE, "the edit", 3, || store.get(member, "deployments", it)["spec"]["replicas"].take());
        }
    });
    let reports = hub.cost_of(at_rest, || {
        let status = json!({"status": {"replicas": 3, "readyReplicas": 1}});
        for (it, member) in &chosen {
            store.edit(member, "deployments", it, &status);
        }
        // The template shows only what every copy has reached. This member is the first in the binding's list.
        for (it, _) in &chosen {
            let reports = || store.get(HUB, "resourcebindings", &binding_of(it))["status"]["aggregatedStatus"].take();
            within(PATIENCE, "the status", 1, || reports()[0]["status"]["readyReplicas"].take());
        }
    });
    let labels = hub.cost_of(at_rest, || {
        let label = json!({"metadata": {"labels": {"rack": "7"}}});
        for group in 0..busy {
            store.edit(HUB, "clusters", &cluster(&name(group * GROUP)), &label);
        }
    });

    let works = store.count(HUB, "works") as f64;
    vec![
        ("Works", works),
        ("Memory with no workloads, MiB", empty.mib),
        ("Memory, MiB", full.mib),
        ("Open files", full.files),
        ("Hub CPU at rest, without probes, ms a second", at_rest * 1e3),
        ("Hub CPU per new workload, ms", (full.cpu_ms - empty.cpu_ms) / workloads as f64),
        ("Hub CPU per edit of a workload, ms", edits / chosen.len() as f64),
        ("Hub CPU per status change in a member, ms", reports / chosen.len() as f64),
        ("Hub CPU per label change on a cluster, ms", labels / busy as f64),
    ]
}
