use super::*;
use crate::{LastDecision, Trigger, applied_placement, deschedule, is_deschedulable, is_handled, may_matter, trigger};

fn since(applied: &str, spec: &BindingSpec) -> Option<Trigger> {
    let time = "2026-01-02T00:00:00Z".parse().ok();
    trigger(
        spec,
        &LastDecision { applied_placement: Some(applied), affinity_in_use: "main", time },
        &rooms(&[("a", 9)]),
    )
}

fn terms(main: &str, spare: &str) -> Value {
    let terms =
        json!([{"affinityName": "main", "clusterNames": [main]}, {"affinityName": "spare", "clusterNames": [spare]}]);
    with(dynamic(), "clusterAffinities", terms)
}

#[test]
fn a_divided_workload_stays_put_until_a_trigger_fires() {
    let spec = binding(3, dynamic(), &[("a", 3)]);
    let applied = applied_placement(&spec);
    let asked_at = |time: &str| BindingSpec { reschedule_triggered_at: time.parse().ok(), ..spec.clone() };
    assert_eq!(since(&applied, &spec), None);
    assert_eq!(since(&applied, &asked_at("2026-01-02T00:00:00Z")), None);
    assert_eq!(since("", &asked_at("2026-01-03T00:00:00Z")), Some(Trigger::Explicit));
    assert_eq!(since("{broken", &spec), Some(Trigger::PlacementChanged));
    assert_eq!(since(&applied, &binding(4, dynamic(), &[("a", 3)])), Some(Trigger::ReplicasChanged));
    assert_eq!(since(&applied, &binding(3, dynamic(), &[("gone", 3)])), Some(Trigger::TerminatingTarget));
    assert_eq!(since("{}", &binding(3, json!({}), &[("a", 3)])), Some(Trigger::Always));
}

#[test]
fn only_edits_to_the_term_in_use_count_however_the_annotation_was_written() {
    let applied = format!("{:#}", with(terms("a", "b"), "clusterTolerations", json!([])));
    assert_eq!(since(&applied, &binding(3, terms("a", "c"), &[("a", 3)])), None);
    assert_eq!(since(&applied, &binding(3, terms("c", "b"), &[("a", 3)])), Some(Trigger::PlacementChanged));
}

#[test]
fn a_cluster_matters_if_any_term_matches_it_or_it_is_current() {
    let mut placement = terms("a", "b");
    placement["clusterAffinities"][0]["overflowAffinities"] = json!([{"affinityName": "spill", "clusterNames": ["c"]}]);
    let spec = binding(3, placement, &[("d", 3)]);
    let matters = ["a", "b", "c", "d", "e"].map(|name| may_matter(&spec, &cluster(name, 0, json!({}))));
    assert_eq!(matters, [true, true, true, true, false]);
}

#[test]
fn bindings_that_are_unclaimed_suspended_or_another_schedulers_are_left_alone() {
    let mut binding = convoy_api::ResourceBinding::default();
    assert!(!is_handled(&binding, "default-scheduler"));
    binding.metadata.labels = Some([(convoy_api::keys::POLICY_ID.to_owned(), "1".to_owned())].into());
    assert!(is_handled(&binding, "default-scheduler") && !is_handled(&binding, "other"));
    binding.spec.suspension = from_value(json!({"scheduling": true})).unwrap();
    assert!(!is_handled(&binding, "default-scheduler"));
}

#[test]
fn descheduling_takes_stuck_replicas_but_never_ready_ones() {
    let clusters = targets(&[("a", 5), ("b", 5), ("c", 5), ("d", 2)]);
    let ready = |name: &str| [("a", 4), ("c", 5)].into_iter().find(|it| it.0 == name).map(|it| it.1);
    let result = deschedule(&clusters, ready, |_| Some(3)).unwrap();
    assert_eq!(result.clusters, targets(&[("a", 4), ("b", 2), ("c", 5), ("d", 2)]));
    assert!(result.to_string().ends_with("3 replica(s) in cluster(b), 4 total descheduled replica(s)"));
    assert_eq!(deschedule(&clusters, ready, |_| None), None);

    let spec = binding(1, dynamic(), &[]);
    assert!(is_deschedulable(&spec, Some(&applied_placement(&spec))) && !is_deschedulable(&spec, Some("{}")));
}
