//! The load of simulated pods, as the annotation `convoy.dev/load` sets it.

use convoy_api::{LabelSelector, Labels, Quantity, ResourceList};
use serde::Deserialize;
use serde_json::Value;

const LOAD: &str = "convoy.dev/load";
const IDLE: [(&str, &str); 2] = [("cpu", "1m"), ("memory", "1Mi")];

/// Parses the load annotation, a list such as `cpu=250m,requests=20`. An entry that cannot be parsed is skipped.
pub fn annotated(object: &Value) -> ResourceList {
    let entries = object["metadata"]["annotations"][LOAD].as_str().unwrap_or_default().split(',');
    entries
        .filter_map(|entry| entry.split_once('='))
        .filter_map(|(name, amount)| Some((name.trim().into(), amount.trim().parse().ok()?)))
        .collect()
}

pub fn labels(object: &Value) -> Labels {
    Labels::deserialize(&object["metadata"]["labels"]).unwrap_or_default()
}

/// Returns each running pod with its load. The load comes from the pod's own annotation, or else is its share of its
/// workload's annotation, or else is a small idle load.
pub fn of_pods(mut pods: Vec<Value>, workloads: &[Value]) -> Vec<(Value, ResourceList)> {
    pods.retain(|pod| pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null());
    let idle: ResourceList =
        IDLE.iter().filter_map(|(name, amount)| Some(((*name).into(), amount.parse().ok()?))).collect();
    let mut loaded: Vec<_> = pods.into_iter().map(|pod| (pod, idle.clone())).collect();
    for (workload, total) in workloads.iter().map(|it| (it, annotated(it))).filter(|(_, total)| !total.is_empty()) {
        let selector = LabelSelector::deserialize(&workload["spec"]["selector"]).unwrap_or_default();
        let is_its = |pod: &Value| {
            pod["metadata"]["namespace"] == workload["metadata"]["namespace"]
                && convoy_selector::matches_labels(&selector, &labels(pod))
        };
        let count: i64 = loaded.iter().filter(|(pod, _)| is_its(pod)).map(|_| 1).sum();
        for (_, load) in loaded.iter_mut().filter(|(pod, _)| is_its(pod)) {
            load.extend(
                total.iter().map(|(name, amount)| (name.clone(), Quantity::from_millis(amount.millis() / count))),
            );
        }
    }
    for (pod, load) in &mut loaded {
        load.extend(annotated(pod));
    }
    loaded
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_workloads_load_is_shared_and_a_pods_own_wins() {
        let metadata = |load: &str| json!({"labels": {"app": "web"}, "annotations": {LOAD: load}});
        let pod = |phase, load| json!({"metadata": metadata(load), "status": {"phase": phase}});
        let workload = json!({"metadata": metadata("cpu=1, up = 4,memory=lots,"), "spec": {"selector": {"matchLabels": {"app": "web"}}}});
        let loaded = of_pods(vec![pod("Running", ""), pod("Running", "cpu=3"), pod("Pending", "")], &[workload]);
        let loads: Value = loaded.iter().map(|(_, load)| json!(load)).collect();
        assert_eq!(
            loads,
            json!([{"cpu": "500m", "memory": "1Mi", "up": "2"}, {"cpu": "3", "memory": "1Mi", "up": "2"}])
        );
    }
}
