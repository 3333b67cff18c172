//! `convoy estimator` on a real member, asked over gRPC with mutual TLS, and judged by the real kube-scheduler.

mod site;

use std::net::TcpListener;
use std::time::Duration;

use convoy_api::Component;
use convoy_capacity::Demand;
use convoy_estimator::ClientTls;
use convoy_pki::Authority;
use tempfile::TempDir;

use self::site::{CLUSTER, Site, container, requirements};
use convoy_test::objects::{self, object, with};
use convoy_test::{Federation, Value, condition, convoy, json, run, text, until, until_eq};

/// How many more replicas a Deployment asks for than should fit.
const SURPLUS: i32 = 3;

#[test]
fn the_estimate_is_what_the_scheduler_places_on_uneven_nodes() {
    let federation = Federation::exclusive();
    let mut site = Site::new(&federation, "uneven");
    let ssd = json!({"metadata": {"labels": {"disk": "ssd"}}});
    site.add_node("a", ["1500m", "4Gi", "110"], &ssd);
    site.add_node("b", ["2300m", "1Gi", "110"], &ssd);
    site.add_node("c", ["8", "16Gi", "3"], &json!({}));
    site.add_node("d", ["1900m", "8Gi", "110"], &json!({"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}}));
    site.add_node("e", ["4", "8Gi", "110"], &json!({"spec": {"unschedulable": true}}));
    let resident = site.deployment("resident", 1, &json!({"cpu": "400m"}), &json!({"nodeSelector": {"zone": "a"}}));
    site.member.create(&[&resident]);
    until_eq("the resident pod", [1, 0, 1], || site.pods(&resident));

    let not_b =
        json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": "NotIn", "values": ["b"]}]}]});
    let tolerant = json!({
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": not_b}},
        "tolerations": [{"key": "gpu", "operator": "Exists"}],
    });
    let sidecar = with(&container("proxy", &json!({"cpu": "250m"})), &json!({"restartPolicy": "Always"}));
    let sidecar = json!({"initContainers": [sidecar, container("migrate", &json!({"cpu": "500m"}))]});
    let remote = site.remote();
    // The last column is what nodes a, b, c and d hold.
    for (name, requests, more, shares) in [
        ("plain", json!({"cpu": "500m", "memory": "300Mi"}), json!({}), [2, 3, 3, 0]),
        ("selector", json!({"cpu": "700m"}), json!({"nodeSelector": {"disk": "ssd"}}), [1, 3, 0, 0]),
        ("tolerant", json!({"cpu": "600m"}), tolerant, [1, 0, 3, 3]),
        ("sidecar", json!({"cpu": "300m"}), sidecar, [1, 3, 3, 0]),
    ] {
        let room: i32 = shares.iter().sum();
        let deployment = site.deployment(name, room + SURPLUS, &requests, &more);
        site.until_estimate(&remote, &deployment, room);
        site.member.create(&[&deployment]);
        until_eq(name, [room, SURPLUS, room + SURPLUS], || site.pods(&deployment));
        site.until_estimate(&remote, &deployment, 0);
        until_eq("the stuck replicas", Some(SURPLUS), || site.unschedulable(&remote, &deployment, Duration::ZERO));
        site.member.delete(&deployment);
        until_eq("the pods to go", [0; 3], || site.pods(&deployment));
    }
}

#[test]
fn the_estimate_is_what_scoped_quotas_admit() {
    let federation = Federation::exclusive();
    let mut site = Site::new(&federation, "rationed");
    site.add_node("a", ["16", "16Gi", "110"], &json!({}));
    site.make(site.member, object("scheduling.k8s.io/v1", "PriorityClass", "", "rationed", &json!({"value": 10})));
    let quota = |name, spec: Value| object("v1", "ResourceQuota", site.name, name, &json!({"spec": spec}));
    let scope = json!({"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["rationed"]}]});
    let scoped = quota("scoped", json!({"hard": {"requests.cpu": "700m"}, "scopeSelector": scope}));
    site.member.create(&[&scoped, &quota("overall", json!({"hard": {"requests.cpu": "2"}}))]);

    let remote = site.remote();
    let deployment = |name, room, more| site.deployment(name, room + SURPLUS, &json!({"cpu": "300m"}), &more);
    site.until_estimate(&remote, &deployment("ordinary", 0, json!({})), 6);
    // The first stays, and uses up part of the overall quota.
    for (name, room, more) in [("urgent", 2, json!({"priorityClassName": "rationed"})), ("ordinary", 4, json!({}))] {
        let deployment = deployment(name, room, more);
        site.until_estimate(&remote, &deployment, room);
        site.member.create(&[&deployment]);
        until("a refused pod", || {
            text(&condition(&site.member.get(&deployment), "ReplicaFailure")["message"]).contains("exceeded quota")
        });
        until_eq(name, [room, 0, room], || site.pods(&deployment));
        site.until_estimate(&remote, &deployment, 0);
    }
}

#[test]
fn sets_are_counted_whole_and_assumed_pods_are_deducted() {
    let federation = Federation::exclusive();
    let mut site = Site::new(&federation, "sets");
    site.add_node("a", ["7", "16Gi", "110"], &json!({}));
    let each = requirements(&site.deployment("any", 1, &json!({"cpu": "1"}), &json!({})));
    let part = |replicas| Component { name: String::new(), replicas, replica_requirements: each.clone() };
    let (replica, set) =
        (Demand::replica(site.name, each.as_ref()), Demand::components(site.name, &[part(1), part(2)]));
    let remote = site.remote();
    until_eq("the sets", Some(2), || site.ask(&remote, CLUSTER, &set, &[]));
    assert_eq!(site.ask(&remote, CLUSTER, &set, &[replica.clone(), replica.clone()]), Some(1));
    assert_eq!(site.ask(&remote, CLUSTER, &replica, &[set]), Some(4));
}

#[test]
fn each_way_of_making_room_is_noticed() {
    let federation = Federation::exclusive();
    let mut site = Site::new(&federation, "growing");
    let usage = site.usage();
    let deployment = site.deployment("web", 1, &json!({"cpu": "1"}), &json!({}));
    let demand = Demand::replica(site.name, requirements(&deployment).as_ref());
    let until_room = |room| until_eq("the room", Some(room), || usage.estimate(&demand, &[]).map(|it| it.count));
    let grows = |from, to, change: &mut dyn FnMut()| {
        until_room(from);
        let before = usage.capacity_generation();
        change();
        until_room(to);
        until("the counter to rise", || usage.capacity_generation() > before);
    };
    grows(0, 3, &mut || site.add_node("a", ["3", "1Gi", "110"], &json!({})));
    site.member.create(&[&deployment]);
    grows(2, 3, &mut || site.member.delete(&deployment));
    let quota = object("v1", "ResourceQuota", site.name, "tight", &json!({"spec": {"hard": {"cpu": "1"}}}));
    site.member.create(&[&quota]);
    grows(1, 3, &mut || site.member.delete(&quota));
}

#[test]
fn only_long_stuck_replicas_of_the_newest_rollout_are_counted() {
    let federation = Federation::exclusive();
    let site = Site::new(&federation, "stuck");
    let remote = site.remote();
    let deployment = site.deployment("web", 3, &json!({}), &json!({}));
    until_eq("no replicas of an absent workload", Some(0), || site.unschedulable(&remote, &deployment, Duration::ZERO));
    site.member.create(&[&deployment]);
    until_eq("the stuck replicas", Some(3), || site.unschedulable(&remote, &deployment, Duration::ZERO));
    assert_eq!(site.unschedulable(&remote, &deployment, Duration::from_hours(1)), Some(0));
    assert_eq!(site.unschedulable(&remote, &with(&deployment, &json!({"kind": "StatefulSet"})), Duration::ZERO), None);

    // The rollout stalls with one new pod beside the three old ones.
    site.member.edit(&deployment, &objects::image("registry.example/shop/web:2"));
    until_eq("the stalled rollout", [0, 4, 4], || site.pods(&deployment));
    until_eq("the new replica", Some(1), || site.unschedulable(&remote, &deployment, Duration::ZERO));
}

#[test]
fn strangers_and_requests_for_another_cluster_are_refused() {
    let federation = Federation::exclusive();
    let mut site = Site::new(&federation, "guarded");
    site.declare("member2", site.port);
    let (remote, demand) = (site.remote(), Demand::replica(site.name, None));
    until("an answer", || site.ask(&remote, CLUSTER, &demand, &[]).is_some());
    assert!(!site.runtime.block_on(remote.is_declared("member3")));

    let (ours, theirs) = (site.identity("ours"), site.identity("theirs"));
    let trusting = |owner, identity| Some(ClientTls::verifying(&site.file(owner, "ca"), identity).unwrap());
    for (who, tls, is_answered) in [
        ("plain text", None, false),
        ("no certificate", trusting("ours", None), false),
        ("another authority's certificate", trusting("ours", Some(&theirs)), false),
        ("trust in another authority", trusting("theirs", Some(&ours)), false),
        ("trust in any server", Some(ClientTls::insecure(Some(&ours)).unwrap()), true),
    ] {
        assert_eq!(site.ask(&site.remote_with(tls), CLUSTER, &demand, &[]).is_some(), is_answered, "{who}");
    }

    let errors = || {
        let series =
            r#"karmada_scheduler_estimator_estimating_request_total{result="error",type="MaxAvailableReplicas"} "#;
        site.metrics().lines().find_map(|line| line.strip_prefix(series)?.parse().ok()).unwrap_or(0)
    };
    let before = errors();
    assert_eq!(site.ask(&remote, "member2", &demand, &[]), None);
    assert_eq!(errors(), before + 1);
}

#[test]
fn a_dead_estimator_costs_only_its_own_answers_until_it_is_back() {
    let federation = Federation::exclusive();
    let mut site = Site::new(&federation, "mortal");
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    site.declare("member2", silent.local_addr().unwrap().port());
    let (remote, demand) = (site.remote(), Demand::replica(site.name, None));
    until("an answer", || site.ask(&remote, CLUSTER, &demand, &[]).is_some());
    assert_eq!(site.ask(&remote, "member2", &demand, &[]), None);
    assert!(site.ask(&remote, CLUSTER, &demand, &[]).is_some());

    site.stop();
    assert_eq!(site.ask(&remote, CLUSTER, &demand, &[]), None);
    site.start();
    until("an answer again", || site.ask(&remote, CLUSTER, &demand, &[]).is_some());
}

#[test]
fn serving_flags_that_are_unsafe_or_cannot_work_stop_the_estimator() {
    let files = TempDir::new().unwrap();
    let [one, other] = ["one", "other"].map(|name| Authority::generate(name, Duration::from_hours(1)).unwrap());
    std::fs::write(files.path().join("one.crt"), &one.credential().cert_pem).unwrap();
    std::fs::write(files.path().join("other.key"), &other.credential().key_pem).unwrap();
    for (flags, expected) in [
        ("--grpc-auth-cert-file=one.crt", "give both --grpc-auth-cert-file and --grpc-auth-key-file"),
        ("--bind-address=0.0.0.0", "add --grpc-client-ca-file, or --insecure-skip-grpc-client-verify"),
        ("--grpc-client-ca-file=one.crt", "--grpc-client-ca-file needs TLS"),
        ("--grpc-auth-cert-file=absent --grpc-auth-key-file=other.key", "cannot read absent"),
        (
            "--grpc-auth-cert-file=one.crt --grpc-auth-key-file=one.crt",
            "one.crt does not hold a PEM-encoded private key",
        ),
        ("--grpc-auth-cert-file=one.crt --grpc-auth-key-file=other.key", "certificate one.crt with the key other.key"),
    ] {
        let arguments = ["estimator", "--cluster-name", CLUSTER].into_iter().chain(flags.split(' '));
        run(convoy().current_dir(&files).args(arguments)).fails_with(&[expected]);
    }
}
