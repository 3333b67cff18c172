//! Replicas with bound claims: when they stay, and what becomes of the claims when they go.

use convoy_api::{Metadata, RemovalCause, keys};
use serde_json::{Value, json};

use super::hub::{CLUSTERS, Hub};
use crate::with_removal_cause;

/// A StatefulSet whose retention policy deletes all that it may.
fn database(replicas: i32, clusters: &[&str], divided: bool) -> Hub {
    let mut hub = Hub::new("").of_kind("StatefulSet").with_claim_template("Delete", "Delete");
    hub.set(replicas, clusters, divided);
    hub.settle();
    hub
}

fn lost(hub: &Hub) -> Value {
    let by_cluster = CLUSTERS.iter().zip(&hub.members).map(|(name, member)| (*name, member.volumes.lost.clone()));
    by_cluster.filter(|(_, lost)| !lost.is_empty()).collect()
}

#[test]
fn replicas_with_claims_stay_take_edits_and_scale_until_they_may_leave_their_data() {
    for divided in [true, false] {
        let mut hub = database(3, &["east"], divided);
        hub.set(3, &["west"], divided);
        hub.settle();
        assert_eq!((hub.running(), hub.reasons()), (json!({"east": 3}), json!({"east": "BoundClaims"})));
        assert!(hub.held[0].message.contains("claims books-web-0, books-web-1, books-web-2"), "{:?}", hub.held);
        assert!(hub.work_in("west").is_none());
        hub.set_image("newer");
        hub.set(2, &["west"], divided);
        hub.pass();
        assert_eq!((hub.running(), hub.images()), (json!({"east": 2}), json!({"east": "newer"})));
        hub.settle();
        assert_eq!(lost(&hub), json!({"east": ["books-web-2"]}));

        hub.allow_leaving_data(true);
        hub.settle();
        assert_eq!((hub.running(), lost(&hub)), (json!({"west": 2}), json!({"east": ["books-web-2"]})));
        assert_eq!(hub.member("east").volumes.leftovers(), ["books-web-0", "books-web-1"]);
        hub.set(1, &["east"], divided);
        hub.settle();
        assert_eq!(hub.member("east").volumes.leftovers(), ["books-web-1"]);
    }
}

#[test]
fn new_weights_move_only_the_replicas_whose_claims_are_not_bound() {
    let mut hub = database(1, &["east"], true);
    hub.member("east").volumes.cannot_bind = true;
    hub.set(3, &["east"], true);
    hub.settle();
    hub.set(3, &["west"], true);
    hub.settle();
    assert_eq!((hub.running(), hub.reasons()), (json!({"east": 1, "west": 2}), json!({"east": "BoundClaims"})));
}

#[test]
fn the_users_scaling_deletes_claims_and_a_move_or_a_new_mode_does_not() {
    let mut hub = database(4, &["east", "west"], true);
    hub.allow_leaving_data(true);
    hub.set(4, &["east", "north", "west"], true);
    hub.settle();
    assert_eq!((hub.running()["north"].is_i64(), lost(&hub)), (true, json!({})));

    let mut hub = database(2, &["east", "west"], false);
    hub.set(2, &["east", "west"], true);
    hub.settle();
    assert_eq!((hub.running(), lost(&hub)), (json!({"east": 1, "west": 1}), json!({})));
    hub.set(1, &["east", "west"], true);
    hub.settle();
    assert_eq!(lost(&hub).as_object().unwrap().values().collect::<Vec<_>>(), [&json!(["books-web-0"])]);
}

#[test]
fn deleting_the_template_sets_off_the_policy_and_deleting_its_namespace_does_not() {
    for (cause, expected) in
        [(Some(RemovalCause::TemplateDeleted), json!({"east": ["books-web-0"]})), (None, json!({}))]
    {
        let mut hub = database(1, &["east"], false);
        hub.delete(&with_removal_cause(&hub.works[0].clone(), cause, None));
        hub.apply("east");
        assert_eq!(lost(&hub), expected);
    }
}

#[test]
fn a_workload_that_is_scaled_up_from_zero_goes_back_to_its_claims() {
    for divided in [true, false] {
        let mut hub = Hub::new("").of_kind("StatefulSet").with_claim_template("Retain", "Retain");
        for (replicas, cluster) in [(2, "east"), (0, "east"), (2, "west")] {
            hub.set(replicas, &[cluster], divided);
            hub.settle();
        }
        assert_eq!((hub.running(), hub.reasons()), (json!({"east": 2}), json!({"east": "BoundClaims"})));
    }
}

#[test]
fn a_full_copy_that_nothing_replaces_goes_and_keeps_its_claims() {
    let mut hub = database(1, &["east", "west"], false);
    hub.set(1, &["west"], false);
    hub.settle();
    assert_eq!((hub.running(), lost(&hub)), (json!({"west": 1}), json!({})));
}

#[test]
fn an_old_report_of_no_claims_lets_nothing_start() {
    let mut hub = Hub::new("");
    hub.template["spec"]["template"]["spec"]["volumes"] = json!([{"persistentVolumeClaim": {"claimName": "books"}}]);
    hub.set(1, &["east"], false);
    hub.settle();
    hub.member("east").volumes.provide("books");
    hub.set(1, &["west"], false);
    hub.pass();
    assert_eq!((hub.running(), hub.reasons()), (json!({"east": 1}), json!({"east": "CheckingClaims"})));
    hub.settle();
    assert_eq!((hub.running(), hub.reasons()), (json!({"east": 1}), json!({"east": "BoundClaims"})));
}

#[test]
fn failover_waits_for_the_user_unless_it_purges_directly() {
    for (mode, expected) in [("Gracefully", json!({"east": 1})), ("Directly", json!({"west": 1}))] {
        let mut hub = database(1, &["east"], true);
        hub.policy["spec"]["failover"] = json!({"cluster": {"purgeMode": mode}});
        hub.policy["spec"]["placement"]["clusterAffinity"]["clusterNames"] = json!(["east", "west"]);
        hub.taint("east", "maintenance", "NoExecute", true);
        hub.settle();
        hub.wait(3600);
        hub.settle();
        assert_eq!((hub.running(), lost(&hub)), (expected, json!({})), "{mode}");
    }
}

#[test]
fn a_released_copy_still_stops_before_its_replacement_starts() {
    let mut hub = database(1, &["east"], false);
    hub.set(1, &["west"], false);
    hub.settle();
    hub.release();
    for _ in 0..4 {
        hub.pass();
        hub.apply("east");
    }
    assert_eq!((hub.running(), hub.reasons()), (json!({}), json!({"east": "Stopping"})));
    hub.settle();
    assert_eq!((hub.running(), lost(&hub)), (json!({"west": 1}), json!({})));
}

#[test]
fn a_cluster_that_is_being_deleted_holds_its_claims_until_it_is_cleared() {
    let mut hub = database(1, &["east"], true);
    hub.set(1, &["east", "west"], true);
    hub.delete_cluster("east", false);
    hub.settle();
    assert_eq!((hub.running(), hub.reasons()), (json!({"east": 1}), json!({"east": "BoundClaims"})));
    hub.delete_cluster("east", true);
    hub.settle();
    assert_eq!((hub.running(), lost(&hub)), (json!({"west": 1}), json!({})));
}

#[test]
fn an_agent_that_keeps_no_data_is_given_no_chance_to_lose_any() {
    let mut hub = database(1, &["east"], false);
    hub.edit_cluster("east", |cluster| {
        cluster.spec.sync_mode = convoy_api::SyncMode::Pull;
        cluster.status.as_mut().unwrap().kubernetes_version = "v1.34.0".into();
    });
    hub.member("east").volumes.is_unguarded = true;
    hub.set(1, &["west"], false);
    hub.settle();
    assert_eq!(hub.reasons(), json!({"east": "BoundClaims"}));
    hub.allow_leaving_data(true);
    hub.settle();
    assert_eq!((hub.running(), hub.reasons()), (json!({"east": 1}), json!({"east": "AgentOutdated"})));
    assert!(hub.works[0].metadata.annotation(keys::REMOVAL_CAUSE).is_none());
}
