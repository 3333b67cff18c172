//! Claiming, binding, scheduling and status.

use std::sync::Arc;

use convoy_api::{Cluster, Conditions, FULLY_APPLIED, Health, Metadata};
use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, from_value, json};

use super::hub::Hub;
use crate::*;

#[test]
fn with_no_fit_the_copies_stay_and_shrink_unless_safe_removal_is_off() {
    for (gates, expected) in [("", json!({"east": 1, "west": 1})), ("SafeRemoval=false", json!({}))] {
        let mut hub = Hub::new(gates);
        hub.set(6, &["east", "west"], true);
        assert_eq!(hub.pass(), 1 + 2);
        hub.set(2, &["typo"], true);
        hub.pass();
        assert!(matches!(hub.schedule_result, Some(ScheduleResult::Unschedulable { reason: "NoClusterFit", .. })));
        assert_eq!(hub.running(), expected, "{gates}");
    }
}

#[test]
fn a_reschedule_asked_for_in_the_second_of_the_last_decision_is_served_once() {
    let mut hub = Hub::new("");
    hub.set(4, &["east", "west"], true);
    hub.pass();
    let spec = &mut hub.binding.as_mut().unwrap().spec;
    (spec.clusters[0].replicas, spec.clusters[1].replicas) = (3, 1);
    hub.settle();
    assert_eq!(hub.running(), json!({"east": 3, "west": 1}));
    hub.binding.as_mut().unwrap().spec.reschedule_triggered_at = Some(Timestamp::UNIX_EPOCH);
    hub.settle();
    assert_eq!(hub.running(), json!({"east": 2, "west": 2}));
    let inputs =
        ScheduleInputs { earlier: hub.schedule_result.as_ref(), ..ScheduleInputs::new(&hub.fleet, Timestamp::MAX) };
    assert_eq!(hub.planner.cause_to_schedule(hub.binding.as_ref().unwrap(), &inputs), None);
}

#[test]
fn a_divided_workload_is_divided_again_when_a_cluster_gains_its_kind() {
    let mut hub = Hub::new("");
    let complete = hub.fleet.clone();
    let without_apis = |cluster: &Arc<Cluster>| match cluster.metadata.name() {
        "west" => Arc::new(Cluster { status: None, ..(**cluster).clone() }),
        _ => cluster.clone(),
    };
    hub.fleet = complete.clusters().map(without_apis).collect();
    hub.set(4, &["east", "west"], true);
    hub.pass();
    assert_eq!((hub.running(), hub.pass()), (json!({"east": 4}), 0));
    hub.fleet = complete;
    hub.settle();
    assert_eq!((hub.running(), hub.pass()), (json!({"east": 2, "west": 2}), 0));

    hub.fleet = hub.fleet.clusters().map(without_apis).collect();
    hub.set(6, &["east", "west"], true);
    hub.settle();
    assert_eq!(hub.running(), json!({"east": 3, "west": 3}));
    assert_eq!(hub.binding.unwrap().metadata.annotation(convoy_api::keys::LACKED_API), None);
}

#[test]
fn a_custom_kind_that_karmada_copied_whole_is_divided_only_after_an_edit() {
    let mut hub = Hub::new("");
    let scale = json!({"scale": {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}});
    let spec = json!({"group": "example.test", "names": {"kind": "Deployment"}, "versions": [{"name": "v1", "subresources": scale}]});
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec});
    hub.template["apiVersion"] = "example.test/v1".into();
    hub.policy["spec"]["resourceSelectors"][0]["apiVersion"] = "example.test/v1".into();
    hub.set(4, &["east", "west"], true);
    hub.pass();
    hub.binding.as_mut().unwrap().metadata.set_annotation(convoy_api::keys::TEMPLATE_HASH, None);

    hub.planner.interpreter.configure(convoy_interpreter::Configuration::from_objects([&crd]).unwrap());
    hub.pass();
    assert_eq!((hub.pass(), hub.running()), (0, json!({"east": 4, "west": 4})));
    hub.set(6, &["east", "west"], true);
    hub.pass();
    assert_eq!(hub.running(), json!({"east": 3, "west": 3}));
}

#[test]
fn a_binding_that_admission_suspends_loses_its_clusters_and_is_not_scheduled() {
    let mut hub = Hub::new("");
    hub.set(1, &["east"], false);
    hub.pass();
    let mut created = hub.binding.take().unwrap();
    assert_eq!(unscheduled_if_suspended(&created), None);
    created.spec.suspension = from_value(json!({"scheduling": true})).unwrap();
    (hub.binding, hub.works) = (unscheduled_if_suspended(&created), Vec::new());
    assert_eq!((hub.pass(), hub.running()), (0, json!({})));
}

#[test]
fn status_waits_only_for_ready_clusters_and_does_not_trust_the_others() {
    let mut hub = Hub::new("");
    hub.set(1, &["east", "west"], false);
    hub.pass();
    let condition = |kind| json!({"type": kind, "status": "True", "reason": "", "message": "", "lastTransitionTime": Timestamp::UNIX_EPOCH});
    let identifier = json!({"ordinal": 0, "version": "v1", "kind": "Deployment", "resource": "", "name": "web"});
    let reported = json!({"conditions": [condition("Applied"), condition("Dispatching")], "manifestStatuses": [{"identifier": identifier, "health": "Healthy"}]});
    Arc::make_mut(&mut hub.works[0]).status = from_value(reported).unwrap();
    let status = |ready: &[&str]| {
        binding_status(
            hub.binding.as_ref().unwrap(),
            &hub.works,
            &ReconcileOutcome::default(),
            |name| ready.contains(&name),
            Timestamp::UNIX_EPOCH,
        )
    };
    assert!(status(&["east", "west"]).awaits_report && !status(&["east"]).awaits_report);
    assert_eq!(
        [status(&["east"]).reports[0].health, status(&[]).reports[0].health],
        [Health::Healthy, Health::Unknown]
    );
    assert!(!status(&["east"]).finish(None, Timestamp::UNIX_EPOCH).conditions.is_true(FULLY_APPLIED));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), cases: 64, ..ProptestConfig::default() })]

    #[test]
    fn after_any_edits_the_total_is_right_and_the_last_copy_stays(
        edits in prop::collection::vec((0..7, prop::sample::subsequence(vec!["east", "north", "west", "typo"], 1..4), any::<bool>()), 1..8),
    ) {
        let mut hub = Hub::new("");
        for (replicas, clusters, divided) in edits {
            let had_a_copy = !hub.works.is_empty();
            hub.set(replicas, &clusters, divided);
            hub.settle();
            prop_assert_eq!(hub.pass(), 0);
            prop_assert!(!had_a_copy || !hub.works.is_empty());
            if divided && clusters != ["typo"] {
                let total: i64 = hub.running().as_object().unwrap().values().filter_map(Value::as_i64).sum();
                prop_assert_eq!(total, i64::from(replicas));
            }
        }
    }
}

#[test]
fn what_a_script_requests_counts_against_the_quota_of_the_templates_namespace() {
    let script = "function GetReplicas(it) return 2, {resourceRequest = {cpu = '1'}} end";
    let spec = json!({"target": {"apiVersion": "apps/v1", "kind": "Deployment"}, "customizations": {"replicaResource": {"luaScript": script}}});
    let lesson = json!({"apiVersion": "config.karmada.io/v1alpha1", "kind": "ResourceInterpreterCustomization", "metadata": {"name": "a"}, "spec": spec});
    for (gates, expected) in [("ResourceQuotaEstimate=true", "shop"), ("", "")] {
        let mut hub = Hub::new(gates);
        hub.planner.interpreter.configure(convoy_interpreter::Configuration::from_objects([&lesson]).unwrap());
        hub.set(2, &["east"], true);
        hub.pass();
        assert_eq!(hub.binding.unwrap().spec.replica_requirements.unwrap().namespace, expected);
    }
}
