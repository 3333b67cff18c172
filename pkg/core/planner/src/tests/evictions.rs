//! Evictions by taint, by failure and by request.

use std::sync::Arc;

use convoy_api::keys;
use serde_json::{Value, json};

use super::hub::Hub;
use super::member::manifest_of;
use super::moves::running;
use crate::{drain, is_mostly_down};

fn taint(hub: &mut Hub, cluster: &str, present: bool) {
    hub.taint(cluster, "fault", "NoExecute", present);
    hub.settle();
}

/// One copy, in east, with west to fall back on.
fn with_failover(gates: &str, failover: Value) -> Hub {
    let mut hub = Hub::new(gates);
    hub.set(2, &[], false);
    let term = |name: &str| json!({"affinityName": name, "clusterNames": [name]});
    hub.policy["spec"]["placement"] = json!({"clusterAffinities": [term("east"), term("west")]});
    (hub.policy["spec"]["failover"], hub.policy["spec"]["propagateDeps"]) = (failover, true.into());
    hub.settle();
    hub
}

fn fail(hub: &mut Hub, cluster: &str) {
    (hub.member(cluster).is_broken, hub.member(cluster).ready) = (true, 0);
    hub.settle();
}

#[test]
fn a_toleration_delays_an_eviction_and_its_end_keeps_the_cluster_out() {
    let mut hub = running("Deployment", 2, &["east", "west"], false);
    hub.policy["spec"]["placement"]["clusterTolerations"] = json!([{"operator": "Exists", "tolerationSeconds": 60}]);
    taint(&mut hub, "east", true);
    hub.wait(59);
    hub.settle();
    assert_eq!(hub.running(), json!({"east": 2, "west": 2}));
    hub.wait(1);
    hub.settle();
    assert_eq!((hub.running(), hub.evicting()), (json!({"west": 2}), vec![]));
}

#[test]
fn with_nowhere_to_go_the_copy_outlasts_the_time_out_and_takes_edits() {
    let mut hub = running("Deployment", 2, &["east"], false);
    taint(&mut hub, "east", true);
    hub.wait(3600);
    hub.set(3, &["east"], false);
    hub.settle();
    assert_eq!((hub.running(), hub.reasons()), (json!({"east": 3}), json!({"east": "NoDestination"})));
    taint(&mut hub, "east", false);
    assert_eq!((hub.running(), hub.reasons(), hub.evicting()), (json!({"east": 3}), json!({}), vec![]));
}

#[test]
fn an_eviction_that_nothing_replaced_is_called_off_exactly() {
    let mut divided = running("Deployment", 4, &["east", "west"], true);
    for (hub, before) in
        [(&mut divided, json!({"east": 2, "west": 2})), (&mut with_failover("", Value::Null), json!({"east": 2}))]
    {
        hub.member("west").is_broken = true;
        taint(hub, "east", true);
        assert_eq!(hub.reasons(), json!({"east": "ReplacementNotReady"}));
        taint(hub, "east", false);
        assert_eq!((hub.running(), hub.evicting()), (before, vec![]));
    }
}

#[test]
fn a_time_out_removes_a_healthy_copy_only_beside_another() {
    let mut hub = running("Deployment", 2, &["east", "north", "west"], false);
    fail(&mut hub, "north");
    fail(&mut hub, "west");
    taint(&mut hub, "east", true);
    hub.wait(600);
    hub.settle();
    assert!(hub.work_in("east").is_some());
    hub.member("west").is_broken = false;
    hub.settle();
    assert_eq!((hub.running(), hub.evicting()), (json!({"north": 2, "west": 2}), vec![]));
}

#[test]
fn a_stop_first_workload_waits_for_its_lost_cluster_and_stays_if_that_returns() {
    for is_released in [false, true] {
        let mut hub = running("StatefulSet", 4, &["east", "west"], true);
        hub.member("east").is_down = true;
        hub.probe("east");
        taint(&mut hub, "east", true);
        assert_eq!(
            (hub.running(), hub.reasons()),
            (json!({"east": 2, "west": 2}), json!({"east": "ClusterUnreachable"}))
        );
        if is_released {
            hub.release();
            hub.settle();
            assert_eq!(hub.running(), json!({"west": 4}));
            continue;
        }
        hub.wait(60);
        hub.member("east").is_down = false;
        hub.probe("east");
        hub.settle();
        taint(&mut hub, "east", false);
        assert_eq!((hub.running(), hub.evicting()), (json!({"east": 2, "west": 2}), vec![]));
    }
}

#[test]
fn a_failing_application_moves_after_its_toleration_and_purges_as_told() {
    for (mode, left) in [("Gracefully", json!({"west": 2})), ("Never", json!({"east": 2, "west": 2}))] {
        let rules = json!({"decisionConditions": {"tolerationSeconds": 30}, "purgeMode": mode});
        let mut hub = with_failover("", json!({"application": rules}));
        fail(&mut hub, "east");
        hub.wait(29);
        hub.settle();
        assert_eq!(hub.running(), json!({"east": 2}));
        hub.wait(1);
        hub.settle();
        assert_eq!(hub.running(), left);
    }
}

#[test]
fn a_failure_that_the_member_does_not_confirm_evicts_nothing() {
    let mut hub = with_failover("", json!({"application": {"decisionConditions": {}, "purgeMode": "Directly"}}));
    fail(&mut hub, "east");
    hub.member("east").is_broken = false;
    hub.wait(3600);
    hub.settle();
    assert_eq!((hub.running(), hub.evicting()), (json!({"east": 2}), vec![]));
}

#[test]
fn preserved_state_labels_the_new_copy_while_the_task_lasts() {
    let rules = json!([{"aliasLabelName": "example.test/pods", "jsonPath": "had-{.replicas}"}]);
    let failover = json!({"cluster": {"purgeMode": "Directly", "statePreservation": {"rules": rules}}});
    let mut hub = with_failover("StatefulFailoverInjection=true", failover);
    let label =
        |hub: &Hub| manifest_of(hub.work_in("west").unwrap())["metadata"]["labels"]["example.test/pods"].clone();
    hub.member("west").is_broken = true;
    taint(&mut hub, "east", true);
    assert_eq!((hub.running(), label(&hub)), (json!({"west": 2}), json!("had-2")));
    hub.member("west").is_broken = false;
    hub.settle();
    assert_eq!((hub.evicting(), label(&hub)), (vec![], Value::Null));
}

#[test]
fn a_drain_with_no_destination_is_called_off_by_uncordoning() {
    let mut hub = running("Deployment", 2, &["east"], true);
    hub.taint("east", keys::TAINT_UNSCHEDULABLE, "NoSchedule", true);
    drain(hub.binding.as_mut().unwrap(), "east");
    hub.settle();
    assert_eq!((hub.running(), hub.evicting()), (json!({"east": 2}), vec!["east"]));
    hub.taint("east", keys::TAINT_UNSCHEDULABLE, "NoSchedule", false);
    hub.settle();
    assert_eq!((hub.running(), hub.evicting()), (json!({"east": 2}), vec![]));
}

#[test]
fn with_safe_removal_off_a_time_out_removes_even_the_last_copy() {
    let mut hub = with_failover("SafeRemoval=false", Value::Null);
    hub.member("west").is_broken = true;
    taint(&mut hub, "east", true);
    assert_eq!(hub.running(), json!({"east": 2, "west": 2}));
    hub.wait(600);
    hub.settle();
    assert_eq!(hub.running(), json!({"west": 2}));
}

#[test]
fn a_grace_period_that_starts_within_a_second_is_not_cut_short() {
    let mut hub = with_failover("SafeRemoval=false", Value::Null);
    hub.member("west").is_broken = true;
    let half = jiff::SignedDuration::from_millis(500);
    hub.now += half;
    taint(&mut hub, "east", true);
    hub.wait(599);
    hub.now += half;
    hub.settle();
    assert_eq!(hub.running(), json!({"east": 2, "west": 2}));
}

#[test]
fn the_brake_needs_more_than_half_of_the_fleet_and_two_clusters() {
    let mut hub = Hub::new("");
    let mut verdicts = Vec::new();
    for cluster in ["east", "north"] {
        hub.member(cluster).is_down = true;
        hub.probe(cluster);
        verdicts.push(is_mostly_down(&hub.fleet));
    }
    verdicts.push(is_mostly_down(&hub.fleet.clusters().take(1).map(Arc::clone).collect()));
    assert_eq!(verdicts, [false, true, false]);
}

#[test]
fn an_eviction_whose_copy_is_gone_does_not_bar_the_only_cluster_left() {
    let application = json!({"decisionConditions": {"tolerationSeconds": 10}, "purgeMode": "Directly"});
    let mut hub = with_failover("", json!({"application": application}));
    hub.member("west").is_broken = true;
    fail(&mut hub, "east");
    hub.wait(11);
    hub.settle();
    assert_eq!((hub.running(), hub.evicting()), (json!({"west": 2}), vec!["east"]));
    hub.member("east").is_broken = false;
    hub.set(2, &["east"], false);
    hub.settle();
    assert_eq!((hub.running(), hub.evicting()), (json!({"east": 2}), vec![]));
}
