use proptest::prelude::*;

use super::*;

#[test]
fn only_usable_nodes_and_unfinished_pods_are_summed() {
    let (mut cordoned, mut down) = (node("cordoned", 8), node("down", 8));
    cordoned["spec"]["unschedulable"] = true.into();
    down["status"]["conditions"][0]["status"] = "Unknown".into();
    let mut pods = ["up", "up", "cordoned", "down", "unseen", ""].map(|on| pod(on, &json!({"memory": 1 << 30})));
    pods[0]["status"] = json!({"phase": "Succeeded"});
    let ledger = ledger(&[node("up", 8), cordoned, down], &pods);
    assert_eq!(json!(ledger.node_summary()), json!({"totalNum": 3, "readyNum": 2}));
    let expected = json!({
        "allocatable": {"cpu": "8", "memory": "32Gi", "pods": "10"},
        "allocated": {"memory": "1Gi", "pods": "1"},
        "allocating": {"memory": "1Gi", "pods": "1"},
    });
    assert_eq!(json!(ledger.resource_summary(&[])), expected);
}

#[test]
fn grading_goes_by_the_scarcer_resource_and_on_past_a_full_node() {
    let mut pods = vec![pod("a", &json!({})); 10];
    pods.push(pod("b", &json!({"memory": "20Gi"})));
    let ledger = ledger(&[node("a", 8), node("b", 8), node("c", 8), node("d", 8)], &pods);
    let grades = ledger.resource_summary(&from_value::<Vec<_>>(models()).unwrap()).allocatable_modelings;
    assert_eq!(grades.iter().map(|grade| grade.count).collect::<Vec<_>>(), [0, 1, 2]);
}

fn stuck_since(pod: &mut Value, day: u8) {
    let time = format!("2026-01-0{day}T00:00:00Z");
    let condition =
        json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": time});
    pod["metadata"] = json!({"ownerReferences": [{"uid": "bystander"}, {"uid": "web", "controller": true}]});
    pod["status"] = json!({"conditions": [condition]});
}

#[test]
fn stuck_pods_are_counted_by_controller_and_age() {
    let mut pods = vec![pod("", &json!({})); 3];
    for (pod, day) in pods.iter_mut().zip([1, 1, 3]) {
        stuck_since(pod, day);
    }
    let (ledger, cutoff) = (ledger(&[], &pods), "2026-01-02T00:00:00Z".parse().unwrap());
    assert_eq!([ledger.unschedulable("web", cutoff), ledger.unschedulable("bystander", cutoff)], [2, 0]);
}

/// Which object changes, and to which of its variants. The first four are nodes.
fn apply(objects: &mut [Option<Value>], ledger: &mut NodeCache, (which, variant): (usize, Option<(u8, u8)>)) {
    let new = variant.map(|(size, state)| {
        if which < 4 {
            let mut node = node(&which.to_string(), size.into());
            node["spec"]["unschedulable"] = (state == 0).into();
            node["status"]["conditions"][0]["status"] = if state == 1 { "False" } else { "True" }.into();
            return node;
        }
        let requests =
            json!({"cpu": size, "memory": if size == 3 { "8Ei" } else { "1G" }, "example.com/gpu": size % 2});
        let mut pod = pod(["0", "1", "2", "3", "", ""][usize::from(state)], &requests);
        if state == 5 {
            stuck_since(&mut pod, size + 1);
        }
        pod
    });
    let old = std::mem::replace(&mut objects[which], new.clone());
    if which < 4 {
        ledger.update_node(old.as_ref().map(node_facts).as_ref(), new.as_ref().map(node_facts).as_ref());
    } else {
        ledger.update_pod(old.as_ref().map(pod_facts).as_ref(), new.as_ref().map(pod_facts).as_ref());
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn running_sums_equal_a_recount_after_any_history(
        events in prop::collection::vec((0..12_usize, prop::option::weighted(0.7, (0..4_u8, 0..6_u8))), 0..60),
    ) {
        let (mut objects, mut running) = (vec![None; 12], NodeCache::default());
        for event in events {
            apply(&mut objects, &mut running, event);
        }
        let present = |objects: &[Option<Value>]| objects.iter().flatten().cloned().collect::<Vec<_>>();
        let recount = ledger(&present(&objects[..4]), &present(&objects[4..]));
        prop_assert_eq!(json!(running.resource_summary(&[])), json!(recount.resource_summary(&[])));
        prop_assert_eq!(running, recount);
    }
}
