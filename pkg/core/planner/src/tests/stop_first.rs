//! A stop-first move looks before it stops anything, returns if it fails, and allows for a hub that has been restored.

use std::sync::Arc;

use convoy_api::{Metadata, MovePhase, PendingRestart};
use serde_json::json;

use super::hub::Hub;
use super::member::manifest_of;
use super::moves::running;
use crate::{Recovery, Search};

fn phase(hub: &Hub) -> Option<MovePhase> {
    hub.binding.as_ref().unwrap().move_record().map(|record| record.phase)
}

#[test]
fn nothing_stops_while_a_destination_refuses_its_dry_run() {
    for (from, divided) in [(&["east"][..], false), (&["east", "west"], true)] {
        let mut hub = running("StatefulSet", 2, from, divided);
        let before = hub.running();
        hub.member("west").refuses = true;
        hub.set(2, &["west"], divided);
        hub.settle();
        assert_eq!((hub.running(), hub.reasons()), (before, json!({"east": "DestinationRefused"})));
        hub.member("west").refuses = false;
        hub.settle();
        assert_eq!((hub.running(), hub.works.len(), phase(&hub)), (json!({"west": 2}), 1, None));
    }
}

#[test]
fn a_move_that_does_not_become_healthy_returns_once_and_is_tried_again_on_request() {
    for divided in [true, false] {
        let mut hub = running("StatefulSet", 2, &["east"], divided);
        hub.member("west").is_broken = true;
        hub.set(2, &["west"], divided);
        hub.settle();
        hub.wait(599);
        hub.settle();
        assert_eq!((hub.running(), phase(&hub)), (json!({"west": 2}), Some(MovePhase::Starting)));
        hub.wait(1);
        hub.settle();
        assert_eq!((hub.running(), hub.reasons()), (json!({"east": 2}), json!({"east": "MoveFailed"})));

        hub.member("west").is_broken = false;
        hub.wait(3600);
        hub.set(3, &["west"], divided);
        hub.settle();
        assert_eq!(hub.running(), json!({"east": 3}));
        hub.release();
        hub.settle();
        assert_eq!((hub.running(), phase(&hub)), (json!({"west": 3}), None));
    }
}

#[test]
fn a_move_is_not_given_up_on_an_old_report() {
    let mut hub = running("StatefulSet", 1, &["east"], false);
    hub.member("west").is_broken = true;
    hub.set(1, &["west"], false);
    hub.settle();
    hub.member("west").is_broken = false;
    hub.member("west").run_pods(1);
    hub.wait(600);
    assert_eq!((hub.pass(), hub.pass(), phase(&hub)), (2, 0, Some(MovePhase::Overdue)));
    hub.settle();
    assert_eq!((hub.running(), phase(&hub)), (json!({"west": 1}), None));
}

/// The hub is restored to before a move to west, and east's executor has found its object missing.
fn restored() -> Hub {
    let mut hub = running("StatefulSet", 1, &["east"], false);
    let backup = (hub.binding.clone(), hub.works.clone(), hub.policy.clone());
    hub.set(1, &["west"], false);
    hub.settle();
    (hub.binding, hub.works, hub.policy) = backup;
    let restart = PendingRestart { token: "first".into(), replicas: 0, since: hub.now };
    Arc::make_mut(&mut hub.works[0]).status.as_mut().unwrap().manifest_statuses[0].pending_restart = Some(restart);
    hub
}

#[test]
fn a_missing_copy_starts_again_only_when_no_other_cluster_has_one() {
    let mut hub = restored();
    let searched = hub.planner.clusters_to_search(hub.binding.as_ref().unwrap(), &hub.observed_state(), false);
    assert_eq!(searched.iter().map(|cluster| cluster.metadata.name()).collect::<Vec<_>>(), ["north", "west"]);
    let Recovery::First(allowed) = hub.recover(&Search::default()) else { panic!("it waits") };
    assert_eq!(allowed.writes[0].spec.allowed_restart, "first");

    let unanswered = Search { unanswered: vec!["west".into()], ..Search::default() };
    let Recovery::Waiting(held) = hub.recover(&unanswered) else { panic!("it starts") };
    assert_eq!(held[0].reason, "MayRunElsewhere");
    hub.held = held;
    hub.release();
    assert!(matches!(hub.recover(&unanswered), Recovery::First(_)));
}

#[test]
fn a_copy_that_is_found_gets_a_work_and_stops_before_the_missing_one_starts() {
    let mut hub = restored();
    let found = Search { found: vec![("west".into(), manifest_of(&hub.works[0]))], ..Search::default() };
    let Recovery::First(mut adoption) = hub.recover(&found) else { panic!("it is not adopted") };
    hub.write(adoption.writes.remove(0));
    let Recovery::First(correction) = hub.recover(&Search::default()) else { panic!("the old Work stays") };
    assert!(correction.writes.is_empty());
    hub.delete(&correction.removals[0]);
    for _ in 0..20 {
        hub.pass();
        for cluster in ["east", "west"] {
            hub.apply(cluster);
            hub.member(cluster).run_pods(1);
            hub.report(cluster);
        }
        assert!(hub.member("east").pods + hub.member("west").pods <= 1);
    }
    assert_eq!(hub.running(), json!({"east": 1}));
}
