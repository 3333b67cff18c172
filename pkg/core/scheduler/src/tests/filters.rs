use super::*;
use crate::{Peers, Plugins};

fn tainted(name: &str) -> Cluster {
    cluster(name, 10, json!({"taints": [{"key": "repair", "value": "disk", "effect": "NoSchedule"}]}))
}

#[test]
fn a_taint_bars_newcomers_but_takes_no_replica_away() {
    let fleet = fleet([tainted("a"), cluster("b", 10, json!({}))]);
    let even = json!({"replicaScheduling": {}});
    assert_eq!(result(&binding(8, even.clone(), &[]), &fleet), "b:8");
    assert_eq!(result(&binding(8, even.clone(), &[("a", 2), ("b", 2)]), &fleet), "a:2 b:6");
    let tolerant = with(even, "clusterTolerations", json!([{"key": "repair", "operator": "Exists"}]));
    assert_eq!(result(&binding(8, tolerant, &[]), &fleet), "a:4 b:4");
}

#[test]
fn no_fit_counts_one_reason_for_each_cluster() {
    let plain = |name| cluster(name, 10, json!({}));
    let mut leaving = plain("leaving");
    leaving.metadata.deletion_timestamp = from_value(json!("2026-01-01T00:00:00Z")).unwrap();
    let bare = Cluster { status: None, ..plain("bare") };
    let fleet = fleet([tainted("a"), tainted("b"), plain("excluded"), plain("evicted"), leaving, bare]);
    let mut spec = binding(1, json!({"clusterAffinity": {"exclude": ["excluded", "a"]}}), &[("leaving", 1)]);
    spec.graceful_eviction_tasks =
        from_value(json!([{"fromCluster": "evicted", "reason": "Test", "producer": "test"}])).unwrap();
    assert_eq!(
        result(&spec, &fleet),
        "NoClusterFit: 0/6 clusters are available: 1 cluster(s) did not have the API resource, \
         1 cluster(s) did not match the placement cluster affinity constraint, 1 cluster(s) is being deleted, \
         1 cluster(s) is in the process of eviction, 2 cluster(s) had untolerated taint {repair=disk:NoSchedule}."
    );
    assert_eq!(result(&spec, &Fleet::default()), "NoClusterFit: 0/0 clusters are available: no cluster exists.");
}

#[test]
fn plugins_can_be_switched_off_and_unknown_ones_are_refused() {
    let (fleet, spec) = (fleet([tainted("a")]), binding(1, json!({}), &[]));
    for (list, fits) in
        [("*", false), ("*,-TaintToleration", true), ("APIEnablement", true), ("TaintToleration", false)]
    {
        let settings = Settings { plugins: list.parse().unwrap(), ..Settings::default() };
        assert_eq!(schedule(&Request::new(&spec, &fleet, &settings)).outcome.is_ok(), fits, "{list}");
    }
    let error = "*,-Taints".parse::<Plugins>().unwrap_err().to_string();
    assert!(error.starts_with("\"Taints\" is not") && error.contains("ClusterLocality"), "{error}");
}

#[test]
fn peers_attract_and_repel_but_never_dislodge() {
    let fleet = rooms(&[("a", 9), ("b", 9), ("c", 9), ("d", 9)]);
    let (first, second, rival) =
        (targets(&[("a", 1), ("b", 1), ("c", 1)]), targets(&[("b", 1), ("c", 1)]), targets(&[("c", 1)]));
    let peers = Peers { affinity: &[&first, &[], &second], anti_affinity: &[&rival] };
    let run = |workload_affinity, previous| {
        let (spec, settings) = (binding(1, json!({}), previous), Settings { workload_affinity, ..Settings::default() });
        brief(&schedule(&Request { peers, ..Request::new(&spec, &fleet, &settings) }))
    };
    assert_eq!(run(true, &[]), "b:1");
    assert_eq!(run(true, &[("c", 1), ("d", 1)]), "b:1 c:1 d:1");
    assert_eq!(run(false, &[]), "a:1 b:1 c:1 d:1");
}
