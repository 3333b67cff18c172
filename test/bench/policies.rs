//! What one event costs among many policies, and among many clusters that no policy names. The servers are simulated.

use convoy_api::keys;
use convoy_test::objects::{binding_of, on, placed, policy, with};
use convoy_test::{Value, json, within};

use crate::meter::PATIENCE;
use crate::report::Figures;
use crate::simulated::{HUB, Simulation};
use crate::workload::numbered;

/// The same number of events happens whatever the size of the hub around them.
const EVENTS: usize = 300;

fn measure(workloads: usize, clusters: usize, placement: &Value) -> Figures {
    let simulation = Simulation::start();
    let store = &simulation.store;
    for n in 0..clusters {
        simulation.join(&format!("cluster-{n}"), &json!({}));
    }
    let pair = |n: usize| {
        let (web, name) = (numbered("default", n), format!("policy-{n}"));
        (
            with(
                &policy("default", &name, &[&web], placement),
                &json!({"metadata": {"labels": {keys::POLICY_ID: name}}}),
            ),
            web,
        )
    };
    let add = |numbers: std::ops::Range<usize>| {
        for (rule, web) in numbers.clone().map(pair) {
            store.put(HUB, "propagationpolicies", &rule);
            store.put(HUB, "deployments", &web);
        }
        numbers.end
    };
    let until_bound = |count| within(PATIENCE, "the bindings", count, || store.count(HUB, "resourcebindings"));
    let stored = add(0..workloads);
    // Probes cost the same for each cluster, and would drown the events.
    let hub = simulation.start_hub(&["--cluster-status-update-frequency=1h"]);
    until_bound(stored);
    let at_rest = hub.load_at_rest();
    let each = |change: &dyn Fn(&Value, &Value), pointer: &str, expected: Value| {
        let cost = hub.cost_of(at_rest, || {
            (0..EVENTS).map(pair).for_each(|(rule, web)| change(&rule, &web));
            for (_, web) in (0..EVENTS).map(pair) {
                let seen = || json!(store.get(HUB, "resourcebindings", &binding_of(&web)).pointer(pointer));
                within(PATIENCE, "the binding", expected.clone(), seen);
            }
        });
        cost / EVENTS as f64
    };
    let scale = |_: &Value, web: &Value| store.edit(HUB, "deployments", web, &json!({"spec": {"replicas": 3}}));
    let tolerations = json!({"clusterTolerations": [{"key": "spot", "operator": "Exists"}]});
    let tolerate = |rule: &Value, _: &Value| store.edit(HUB, "propagationpolicies", rule, &placed(&tolerations));
    vec![
        ("Hub CPU per edit of a workload, ms", each(&scale, "/spec/replicas", json!(3))),
        (
            "Hub CPU per edit of a policy, ms",
            each(&tolerate, "/spec/placement/clusterTolerations/0/key", json!("spot")),
        ),
        (
            "Hub CPU per new workload and policy, ms",
            hub.cost_of(at_rest, || until_bound(add(stored..stored + EVENTS))) / EVENTS as f64,
        ),
        ("Memory, MiB", hub.settled_use().mib),
    ]
}

pub fn measure_policies(workloads: usize) -> Figures {
    measure(workloads, 1, &on(&["cluster-0"]))
}

/// Each workload gets any three clusters.
pub fn measure_clusters(clusters: usize) -> Figures {
    measure(
        EVENTS,
        clusters,
        &json!({"spreadConstraints": [{"spreadByField": "cluster", "minGroups": 3, "maxGroups": 3}]}),
    )
}
