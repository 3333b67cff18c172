use std::collections::HashSet;

use super::*;
use crate::{Detail, Devices, allocated_devices, claimed_devices, pod_owner};

fn of_job(name: &str, mut pod: Value) -> Value {
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": "1", "controller": true});
    pod["metadata"] = json!({"namespace": "shop", "ownerReferences": [owner]});
    pod
}

fn placed(name: &str, pods: Demand) -> Demand {
    pods.clone().with(Some(Detail::Placed { owner: pod_owner("shop", "Job", name), pods, is_sent: true }))
}

fn ended(name: &str, pods: Demand) -> Demand {
    pods.emptied().with(Some(Detail::Ended { owner: pod_owner("shop", "Job", name), pods }))
}

#[test]
fn a_placed_job_counts_once_however_many_of_its_pods_have_a_node() {
    for bound in 0..=3 {
        let pods = vec![of_job("train", pod("a", &json!({"cpu": 2}))); bound];
        let estimate = ledger(&[node("a", 8)], &pods).estimate(&set(&[(1, 1)]), &[placed("train", set(&[(3, 2)]))]);
        assert_eq!(estimate.count, 2, "{bound}");
    }
}

#[test]
fn pods_are_not_sent_together_if_one_could_take_the_only_node_for_the_other() {
    let ledger = ledger(&[node("a", 2), node("b", 8)], &[]);
    let fits = |own, other: Demand| ledger.estimate(&set(&[(1, own)]), &[other]).count;
    let (small, large) = (placed("small", set(&[(1, 2)])), placed("large", set(&[(1, 8)])));
    assert_eq!([fits(8, small.supposed()), fits(2, large.supposed())], [1, 1]);
    assert_eq!([fits(8, small.clone()), fits(2, large), fits(4, small.clone()), fits(2, small)], [0, 0, 1, 4]);
}

#[test]
fn ended_jobs_free_only_their_own_nodes() {
    let pods =
        [("w", "a"), ("x", "a"), ("y", "b"), ("z", "b")].map(|(job, on)| of_job(job, pod(on, &json!({"cpu": 4}))));
    let ledger = ledger(&[node("a", 8), node("b", 8)], &pods);
    let fits = |jobs: [&str; 2]| {
        let assumed = jobs.map(|job| [placed(job, set(&[(1, 4)])), ended(job, set(&[(1, 4)]))]).concat();
        ledger.estimate(&set(&[(1, 8)]), &assumed).count
    };
    assert_eq!([fits(["w", "y"]), fits(["w", "x"])], [0, 1]);
}

#[test]
fn a_job_is_not_stuck_once_one_of_its_pods_has_had_a_node() {
    let mut stuck = of_job("train", pod("", &json!({})));
    stuck["status"] = json!({"conditions": [
        {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": "2026-01-01T00:00:00Z"},
    ]});
    let mut done = of_job("train", pod("a", &json!({})));
    done["status"] = json!({"phase": "Succeeded"});
    let count = |pods: &[Value]| ledger(&[], pods).unschedulable("shop/Job/train", jiff::Timestamp::MAX);
    assert_eq!([count(std::slice::from_ref(&stuck)), count(&[stuck, done])], [1, 0]);
}

#[test]
fn a_cluster_grows_to_its_declared_totals_and_no_further() {
    let growing = set(&[(1, 6)]).with(Some(Detail::Growing(from_value(json!({"cpu": 16})).unwrap())));
    let count =
        |nodes: &[Value], pods: &[Value], assumed: &[Demand]| ledger(nodes, pods).estimate(&growing, assumed).count;
    assert_eq!([count(&[], &[], &[]), count(&[], &[], &[placed("first", set(&[(1, 6)]))])], [2, 1]);
    let halves = ["a", "b"].map(|on| pod(on, &json!({"cpu": 4})));
    assert_eq!(count(&[node("a", 8), node("b", 8)], &halves, &[]), 0);
}

#[test]
fn devices_are_counted_by_class_and_node_without_the_allocated_and_the_outdated() {
    let slice = |node: &str, generation: i32, kinds: &[&str]| {
        let device = |(n, kind)| json!({"name": format!("d{n}"), "attributes": {"type": {"string": kind}}});
        let devices: Value = kinds.iter().enumerate().map(device).collect();
        json!({"spec": {"driver": "gpu.test", "nodeName": node, "pool": {"name": node, "generation": generation}, "devices": devices}})
    };
    let selector = r#"device.driver == "gpu.test" && device.attributes["gpu.test"].type == "gpu""#;
    let class = json!({"metadata": {"name": "gpu"}, "spec": {"extendedResourceName": "gpu.test/gpu", "selectors": [{"cel": {"expression": selector}}]}});
    let slices = [slice("a", 1, &["gpu"; 8]), slice("a", 2, &["gpu", "gpu", "mig"]), slice("b", 1, &["gpu", "gpu"])];
    let claim = json!({"status": {"allocation": {"devices": {"results": [{"driver": "gpu.test", "pool": "b", "device": "d0"}]}}}});
    let (mut ledger, taken) = (ledger(&[node("a", 8), node("b", 8)], &[]), allocated_devices(&claim));
    ledger
        .set_devices(Devices::new(&[class], &slices).count(&taken.iter().map(String::as_str).collect::<HashSet<_>>()));

    let pair =
        json!({"spec": {"spec": {"devices": {"requests": [{"exactly": {"deviceClassName": "gpu", "count": 2}}]}}}});
    let fits = |requests: Value| ledger.estimate(&replica(json!({"resourceRequest": requests})), &[]).count;
    assert_eq!([fits(json!(claimed_devices(&pair))), fits(json!({"gpu.test/gpu": 1}))], [1, 3]);
    let summary = json!(ledger.resource_summary(&[]));
    assert_eq!([&summary["allocatable"]["gpu.test/gpu"], &summary["allocated"]["gpu.test/gpu"]], ["4", "1"]);
}
