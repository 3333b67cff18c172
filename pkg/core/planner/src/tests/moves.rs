//! What is held during a move, and for how long.

use convoy_api::{Metadata, keys};
use serde_json::json;

use super::hub::Hub;
use super::member::manifest_of;

pub fn running(kind: &str, replicas: i32, clusters: &[&str], divided: bool) -> Hub {
    let mut hub = Hub::new("").of_kind(kind);
    hub.set(replicas, clusters, divided);
    hub.settle();
    hub
}

#[test]
fn replicas_shrink_only_as_their_replacements_become_ready() {
    let mut hub = running("Deployment", 4, &["east"], true);
    hub.member("west").is_broken = true;
    hub.set(4, &["west"], true);
    hub.settle();
    assert_eq!((hub.running(), hub.reasons()), (json!({"east": 4, "west": 4}), json!({"east": "ReplacementNotReady"})));
    hub.member("west").ready = 3;
    hub.settle();
    assert_eq!(hub.running(), json!({"east": 1, "west": 4}));
    hub.member("west").is_broken = false;
    hub.settle();
    assert_eq!((hub.running(), hub.reasons()), (json!({"west": 4}), json!({})));
}

#[test]
fn health_from_before_the_move_does_not_count() {
    let mut hub = running("Deployment", 2, &["east", "west"], false);
    hub.member("west").is_down = true;
    hub.set(2, &["west"], false);
    hub.settle();
    assert_eq!(hub.running(), json!({"east": 2, "west": 2}));
    hub.member("west").is_down = false;
    hub.settle();
    assert_eq!(hub.running(), json!({"west": 2}));
}

#[test]
fn a_held_copy_is_frozen_and_takes_edits_again_when_the_move_is_called_off() {
    let mut hub = running("Deployment", 2, &["east"], false);
    let is_edited = |hub: &Hub| manifest_of(hub.work_in("east").unwrap())["spec"]["paused"] == true;
    hub.member("west").is_broken = true;
    hub.set(2, &["west"], false);
    hub.template["spec"]["paused"] = true.into();
    hub.settle();
    assert!(!is_edited(&hub));
    hub.set(2, &["east"], false);
    hub.settle();
    assert!(is_edited(&hub) && hub.work_in("east").unwrap().hold_mark().is_none());
    assert_eq!(hub.running(), json!({"east": 2}));
}

#[test]
fn a_cluster_holds_what_it_had_ready_however_that_changes_later() {
    let mut hub = running("Deployment", 4, &["east"], true);
    (hub.member("east").is_broken, hub.member("west").is_broken) = (true, true);
    hub.member("east").ready = 3;
    hub.set(4, &["west"], true);
    hub.settle();
    hub.member("east").ready = 0;
    hub.settle();
    assert_eq!(hub.running(), json!({"east": 3, "west": 4}));
}

#[test]
fn scaling_down_acts_at_once_also_during_a_move() {
    let mut hub = Hub::new("");
    hub.member("west").is_broken = true;
    hub.set(8, &["east", "west"], true);
    hub.settle();
    hub.set(4, &["east", "west"], true);
    assert_eq!((hub.pass(), hub.running()), (3, json!({"east": 2, "west": 2})));
    hub.set(4, &["west"], true);
    hub.settle();
    hub.set(1, &["west"], true);
    hub.pass();
    assert_eq!(hub.running(), json!({"east": 1, "west": 1}));
    hub.set(0, &["west"], true);
    hub.pass();
    assert_eq!((hub.running(), hub.reasons()), (json!({"east": 0, "west": 0}), json!({})));
}

#[test]
fn a_release_frees_what_is_held_now_and_nothing_later() {
    let mut hub = running("Deployment", 2, &["east"], false);
    (hub.member("west").is_broken, hub.member("north").is_broken) = (true, true);
    hub.set(2, &["west"], false);
    hub.settle();
    hub.release();
    hub.settle();
    assert_eq!(hub.running(), json!({"west": 2}));
    hub.wait(1);
    hub.set(2, &["north"], false);
    hub.settle();
    assert_eq!(hub.running(), json!({"north": 2, "west": 2}));
}

#[test]
fn the_hold_label_outlasts_a_healthy_replacement_and_a_release() {
    let mut hub = running("Deployment", 2, &["east"], true);
    hub.edit_cluster("east", |cluster| cluster.metadata.set_label(keys::HOLD, Some("")));
    hub.set(2, &["west"], true);
    hub.settle();
    hub.release();
    hub.edit_cluster("east", |cluster| cluster.metadata.set_label(keys::HOLD, None));
    hub.template["metadata"]["labels"][keys::HOLD] = "true".into();
    hub.settle();
    assert_eq!((hub.running(), hub.reasons()), (json!({"east": 2, "west": 2}), json!({"east": "HoldLabel"})));
    assert!(manifest_of(hub.work_in("west").unwrap())["metadata"]["labels"].get(keys::HOLD).is_none());
    hub.delete_cluster("east", true);
    hub.pass();
    assert_eq!(hub.running(), json!({"west": 2}));
}

#[test]
fn what_must_not_run_twice_stops_first_once_its_destination_can_start_it() {
    let mut hub = running("StatefulSet", 2, &["east"], false);
    hub.member("west").is_down = true;
    hub.probe("west");
    hub.set(2, &["west"], false);
    hub.settle();
    assert_eq!((hub.running(), hub.reasons()), (json!({"east": 2}), json!({"east": "DestinationNotReady"})));
    hub.member("west").is_down = false;
    hub.probe("west");
    for _ in 0..4 {
        hub.pass();
        hub.apply("east");
        hub.report("west");
    }
    assert_eq!((hub.running(), hub.reasons()), (json!({}), json!({"east": "Stopping"})));
    hub.settle();
    assert_eq!(hub.running(), json!({"west": 2}));
}

#[test]
fn the_kind_the_strategy_and_the_annotation_choose_the_order() {
    let cases = [
        ("Deployment", "RollingUpdate", None, false),
        ("Deployment", "Recreate", None, true),
        ("Deployment", "RollingUpdate", Some("stop-first"), true),
        ("StatefulSet", "", Some("start-first"), false),
    ];
    for (kind, strategy, annotation, stops_first) in cases {
        let mut hub = running(kind, 1, &["east"], false);
        hub.template["spec"]["strategy"] = json!({"type": strategy});
        if let Some(order) = annotation {
            hub.template["metadata"]["annotations"][keys::MOVE] = order.into();
        }
        hub.member("west").is_broken = true;
        hub.set(1, &["west"], false);
        hub.settle();
        assert_eq!(hub.work_in("east").is_none(), stops_first, "{kind} {strategy} {annotation:?}");
    }
}

#[test]
fn with_safe_removal_off_the_old_copy_goes_at_once() {
    let mut hub = Hub::new("SafeRemoval=false").of_kind("StatefulSet");
    hub.set(2, &["east"], true);
    hub.settle();
    hub.set(2, &["west"], true);
    hub.pass();
    assert_eq!(hub.running(), json!({"west": 2}));
}
