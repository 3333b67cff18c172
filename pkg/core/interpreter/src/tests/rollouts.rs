//! What `kubectl rollout status` concludes from the hub's copy.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::{NOW, aggregate, object, report, settle, silent, true_conditions, unreachable};

const KINDS: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];

fn workload(kind: &str, replicas: i64) -> Value {
    let spec = json!({"replicas": replicas, "updateStrategy": {"rollingUpdate": {"partition": 0}}});
    object("apps/v1", kind, if kind == "DaemonSet" { json!({}) } else { spec })
}

/// A member's status under the field names of all three kinds.
fn pods(wanted: i64, existing: i64, updated: i64, available: i64) -> Value {
    json!({
        "observedGeneration": 2, "replicas": existing, "updatedReplicas": updated,
        "readyReplicas": available, "availableReplicas": available,
        "desiredNumberScheduled": wanted, "updatedNumberScheduled": updated, "numberAvailable": available,
        "conditions": [{"type": "Available", "status": if available >= wanted { "True" } else { "False" }}],
    })
}

fn kubectl_says_done(object: &Value) -> bool {
    let count = |field: &str| object["status"][field].as_i64().unwrap_or(0);
    let wanted = object["spec"]["replicas"].as_i64().unwrap_or(0);
    count("observedGeneration") >= object["metadata"]["generation"].as_i64().unwrap()
        && match object["kind"].as_str().unwrap() {
            "Deployment" => {
                count("updatedReplicas") >= wanted.max(count("replicas"))
                    && count("availableReplicas") >= count("updatedReplicas")
            }
            "StatefulSet" => count("readyReplicas").min(count("updatedReplicas")) >= wanted,
            _ => count("updatedNumberScheduled").min(count("numberAvailable")) >= count("desiredNumberScheduled"),
        }
}

#[test]
fn a_workload_placed_nowhere_is_rolled_out_only_if_it_wants_nothing() {
    for kind in KINDS {
        let mut template = workload(kind, 3);
        template["status"] = pods(3, 3, 3, 3);
        settle(&mut template, &[]);
        assert!(!kubectl_says_done(&template), "{kind}");

        let mut idle = workload(kind, 0);
        settle(&mut idle, &[]);
        assert_eq!(kubectl_says_done(&idle), kind != "DaemonSet", "{kind}");
    }
}

#[test]
fn a_report_on_an_older_template_is_not_observed() {
    let mut template = workload("StatefulSet", 1);
    let reports = [report("east", &template, pods(1, 1, 1, 1))];
    assert_eq!(settle(&mut template, &reports)["observedGeneration"], 2);
    template["metadata"]["generation"] = 3.into();
    assert_eq!(settle(&mut template, &reports)["observedGeneration"], 2);
}

#[test]
fn the_bare_counts_of_an_old_agent_finish_a_rollout() {
    let mut web = workload("Deployment", 2);
    let counts = json!({"replicas": 2, "updatedReplicas": 2, "readyReplicas": 2, "availableReplicas": 2});
    let old = crate::AggregatedStatusItem { status: Some((&counts).into()), ..report("east", &web, pods(2, 2, 2, 2)) };
    let status = settle(&mut web, &[old]);
    assert!(kubectl_says_done(&web) && true_conditions(&status).contains(&"Available"));
}

#[test]
fn a_missed_deadline_in_one_cluster_fails_the_rollout() {
    let mut template = workload("Deployment", 2);
    let mut stuck = pods(2, 0, 0, 0);
    stuck["conditions"] = json!([{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]);
    let reports = [report("east", &template, pods(2, 2, 2, 2)), report("west", &template, stuck)];
    let status = settle(&mut template, &reports);
    assert_eq!(status["observedGeneration"], 2);
    assert_eq!(status["conditions"][1]["reason"], "ProgressDeadlineExceeded");
    assert!(true_conditions(&status).is_empty());
}

#[test]
fn an_unreachable_cluster_is_not_available() {
    let mut template = workload("Deployment", 2);
    let [east, west] = ["east", "west"].map(|name| report(name, &template, pods(2, 2, 2, 2)));
    assert_eq!(true_conditions(&settle(&mut template, &[east.clone(), west.clone()])), ["Available", "Progressing"]);

    let later = "2031-01-01T00:00:00Z";
    let status = aggregate(&template, &[east, unreachable(west)], later.parse().unwrap());
    assert_eq!([&status["replicas"], &status["readyReplicas"], &status["unavailableReplicas"]], [4, 2, 2]);
    assert_eq!(true_conditions(&status), ["Progressing"]);
    assert_eq!([0, 1].map(|index| &status["conditions"][index]["lastTransitionTime"]), [later, NOW]);
}

#[test]
fn stateful_set_revisions_differ_while_any_cluster_is_updating() {
    let mut template = object("apps/v1", "StatefulSet", json!({"replicas": 1}));
    let at = |cluster, current: &str, update: &str| {
        report(cluster, &template, json!({"currentRevision": current, "updateRevision": update}))
    };
    let (updating, updated) = ([at("a", "x2", "x2"), at("b", "y1", "y2")], [at("a", "x2", "x2"), at("b", "y2", "y2")]);
    let status = settle(&mut template, &updating);
    assert_ne!(status["currentRevision"], status["updateRevision"]);
    let status = settle(&mut template, &updated);
    assert_eq!([&status["currentRevision"], &status["updateRevision"]], ["x2", "x2"]);
}

#[test]
fn a_partitioned_rollout_finishes_at_its_partition() {
    let mut template = workload("StatefulSet", 3);
    template["spec"]["updateStrategy"]["rollingUpdate"]["partition"] = 2.into();
    let reports = ["east", "west"].map(|name| report(name, &template, pods(3, 3, 1, 3)));
    assert_eq!(settle(&mut template, &reports)["observedGeneration"], 2);
    // Each member holds two pods back, and kubectl waits for all but two.
    template["spec"]["replicas"] = 6.into();
    assert_eq!(settle(&mut template, &reports)["updatedReplicas"], 4);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_hub_is_rolled_out_exactly_when_every_member_is(
        kind in prop::sample::select(&KINDS),
        divided: bool,
        was_observed: bool,
        states in prop::collection::vec(prop_oneof![Just(0), 0..6], 1..4),
    ) {
        let copy = workload(kind, 2);
        let reports: Vec<_> = states.iter().zip(["a", "b", "c"]).map(|(state, name)| match state {
            0 => report(name, &copy, pods(2, 2, 2, 2)),
            1 => report(name, &copy, pods(2, 0, 0, 0)),
            2 => report(name, &copy, pods(2, 2, 1, 2)),
            3 => report(name, &copy, pods(2, 2, 2, 1)),
            4 => unreachable(report(name, &copy, pods(2, 2, 2, 2))),
            _ => silent(name),
        }).collect();
        let mut template = workload(kind, if divided { 2 * i64::try_from(states.len()).unwrap() } else { 2 });
        template["status"] = json!({"observedGeneration": 1 + i64::from(was_observed)});
        settle(&mut template, &reports);
        prop_assert_eq!(kubectl_says_done(&template), states.iter().all(|state| *state == 0));
    }
}
