//! Processes that die or hang, and credentials that change.

use std::collections::BTreeSet;
use std::process::Stdio;

use base64::Engine;
use rustix::process::Signal;

use crate::harness::objects::*;
use crate::harness::*;

#[test]
fn killing_the_hub_in_a_burst_ends_with_exactly_the_right_objects() {
    let fed = Federation::exclusive();
    let ns = &fed.namespace("burst");
    let item = |n: usize| config_map(ns, &format!("item-{n}"));
    let names = |api: &Api, version, kind, ns: &str| -> BTreeSet<String> {
        let found = api.list(version, kind, ns).into_iter().map(|object| text(&object["metadata"]["name"]).to_owned());
        found.filter(|name| name.starts_with("item-")).collect()
    };
    fed.hub.create(&[&policy(ns, "all", &[&json!({"apiVersion": "v1", "kind": "ConfigMap"})], &json!({}))]);
    (0..40).for_each(|n| fed.hub.create(&[&item(n)]));
    fed.until_in(&item(39), &MEMBERS);

    std::thread::scope(|scope| {
        scope.spawn(|| (40..120).for_each(|n| fed.hub.create(&[&item(n)])));
        for n in 0..30 {
            fed.hub.delete(&item(n));
            if n % 3 == 0 {
                fed.hub.create(&[&with(&item(n), &json!({"data": {"currency": "NOK"}}))]);
            }
            if n == 20 {
                fed.stop_hub(Signal::KILL);
            }
        }
    });
    fed.up(&[]);

    let contents = |api: &Api| -> Vec<_> {
        let items = api
            .list("v1", "ConfigMap", ns)
            .into_iter()
            .filter(|item| text(&item["metadata"]["name"]).starts_with("item-"));
        items.map(|item| (item["metadata"]["name"].clone(), item["data"].clone())).collect()
    };
    let wanted = contents(&fed.hub);
    assert_eq!(wanted.len(), 100);
    for (member, name) in fed.members.iter().zip(MEMBERS) {
        until_eq("the member's objects", wanted.clone(), || contents(member));
        until_eq("the Works", 100, || {
            names(&fed.hub, "work.karmada.io/v1alpha1", "Work", &format!("karmada-es-{name}")).len()
        });
    }
    until_eq("the bindings", 100, || names(&fed.hub, "work.karmada.io/v1alpha2", "ResourceBinding", ns).len());
}

#[test]
fn a_hung_member_delays_no_other_and_catches_up_when_it_returns() {
    let fed = Federation::exclusive();
    let ns = &fed.namespace("hang");
    let (web, old) = (deployment(ns, "web", 1), config_map(ns, "old"));
    fed.hub.create(&[
        &policy(ns, "all", &[&web, &json!({"apiVersion": "v1", "kind": "ConfigMap"})], &json!({})),
        &web,
        &old,
    ]);
    until_eq("all ready", 3, || fed.hub.get(&web)["status"]["readyReplicas"].clone());

    fed.signal("member3-apiserver", Signal::STOP);
    let burst: Vec<_> = (0..40).map(|n| config_map(ns, &format!("new-{n}"))).collect();
    fed.hub.create(&burst.iter().collect::<Vec<_>>());
    until("the others to have everything", || {
        fed.members[..2].iter().all(|member| burst.iter().all(|item| !member.get(item).is_null()))
    });
    fed.hub.delete(&old);
    until_eq("the hang to be noticed", "ClusterNotReachable", || fed.readiness("member3"));
    until_eq("the taint", "cluster.karmada.io/not-ready", || {
        fed.hub.get(&cluster("member3"))["spec"]["taints"][0]["key"].clone()
    });
    until_eq("the silent member not to count", 2, || fed.hub.get(&web)["status"]["readyReplicas"].clone());
    assert_eq!(fed.binding(&web)["status"]["aggregatedStatus"][2]["health"], "Unknown");
    fed.hub.until_gone(&binding_of(&old));
    // With gate Failover off, the outage is no reason to move anything.
    fed.settle(ns);
    assert_eq!(fed.hub.get(&cluster("member3"))["spec"]["taints"].as_array().unwrap().len(), 1);
    assert_eq!(fed.binding(&web)["spec"]["clusters"][2]["name"], "member3");

    fed.signal("member3-apiserver", Signal::CONT);
    fed.until_in(&old, &[]);
    burst.iter().for_each(|item| fed.until_in(item, &MEMBERS));
    until_eq("all ready again", 3, || fed.hub.get(&web)["status"]["readyReplicas"].clone());
}

#[test]
fn a_namespace_made_again_during_an_outage_is_kept_in_step_afterwards() {
    let fed = Federation::exclusive();
    let ns = &fed.namespace("again");
    let (space, prices) = (namespace(ns), config_map(ns, "prices"));
    fed.signal("member3-apiserver", Signal::STOP);
    until_eq("the hang to be noticed", "ClusterNotReachable", || fed.readiness("member3"));
    fed.hub.delete(&space);
    fed.hub.until_gone(&space);
    until("its Work to be deleted", || {
        fed.hub.get(&work_of(&space, "member3"))["metadata"]["deletionTimestamp"].is_string()
    });
    let tolerant = json!({"clusterTolerations": [{"operator": "Exists"}]});
    let second = with(&space, &json!({"metadata": {"labels": {"edition": "2"}}}));
    fed.hub.create(&[&second, &policy(ns, "all", &[&prices], &tolerant), &prices]);
    until("a Work inside it", || !fed.hub.get(&work_of(&prices, "member3")).is_null());

    fed.signal("member3-apiserver", Signal::CONT);
    fed.until_copies(&space, "/metadata/labels/edition", &json!({"member1": "2", "member2": "2", "member3": "2"}));
    fed.until_in(&prices, &MEMBERS);
}

#[test]
fn a_tainted_member_gets_nothing_new_until_it_is_tolerated() {
    let fed = Federation::exclusive();
    let ns = &fed.namespace("taint");
    let prices = config_map(ns, "prices");
    let rule = policy(ns, "all", &[&prices], &json!({}));
    fed.signal("member2-apiserver", Signal::KILL);
    until("the taint", || fed.hub.get(&cluster("member2"))["spec"]["taints"][0].is_object());
    fed.hub.create(&[&rule, &prices]);
    until_eq("two clusters", json!([{"name": "member1"}, {"name": "member3"}]), || {
        fed.binding(&prices)["spec"]["clusters"].clone()
    });
    fed.hub.edit(
        &rule,
        &placed(&json!({"clusterTolerations": [{"key": "cluster.karmada.io/not-ready", "operator": "Exists"}]})),
    );
    until_eq("the reason", "The cluster is not Ready", || {
        fed.binding(&prices)["status"]["aggregatedStatus"][1]["appliedMessage"].clone()
    });
    fed.up(&[]);
    fed.until_in(&prices, &MEMBERS);
}

#[test]
fn bad_credentials_are_named_and_good_ones_work_with_no_restart() {
    let fed = Federation::exclusive();
    let ns = &fed.namespace("token");
    let secret = object("v1", "Secret", "karmada-cluster", "member1", &json!({}));
    let good = fed.hub.get(&secret)["data"].clone();
    let wrong = base64::engine::general_purpose::STANDARD.encode("not-the-token");
    for (data, reason) in [
        (json!({"token": wrong}), "ClusterUnauthorized"),
        (json!({"token": null}), "StatusCollectionFailed"),
        (good, "ClusterReady"),
    ] {
        fed.hub.edit(&secret, &json!({"data": data}));
        until_eq("the reason", reason, || fed.readiness("member1"));
    }
    fed.settle(ns);
    assert!(!std::fs::read_to_string(fed.dir.join("logs/convoy-hub.log")).unwrap().contains("not-the-token"));
}

#[test]
fn a_second_replica_takes_over_from_a_frozen_leader_which_then_quits() {
    let fed = Federation::exclusive();
    let ns = &fed.namespace("leader");
    let prices = config_map(ns, "prices");
    fed.hub.create(&[&policy(ns, "one", &[&prices], &on(&["member1"]))]);
    let (health, metrics, log) = (free_port(), free_port(), fed.dir.join("second.log"));
    let mut command = convoy();
    command.args(["hub", "--bind-address=127.0.0.1", "--logging-format=json", "--kubeconfig"]).arg(&fed.hub.kubeconfig);
    command
        .arg(format!("--secure-port={}", free_port()))
        .arg(format!("--health-probe-bind-address=127.0.0.1:{health}"));
    command.arg(format!("--metrics-bind-address=127.0.0.1:{metrics}")).stdout(Stdio::null());
    let _second = Background(command.stderr(std::fs::File::create(&log).unwrap()).spawn().unwrap());
    until_eq("the second replica to stand by", "standby", || fed.http_get(health, "/readyz/controllers"));

    fed.signal("convoy-hub", Signal::STOP);
    fed.hub.create(&[&prices]);
    fed.until_in(&prices, &["member1"]);
    let series = [
        r#"leader_election_master_status{name="convoy-hub"} 1"#,
        r#"cluster_ready_state{member_cluster="member1"} 1"#,
        "workqueue_depth",
    ];
    until("the metrics", || series.iter().all(|series| fed.http_get(metrics, "/metrics").contains(series)));
    fed.stop_hub(Signal::CONT);
    assert_mentions(&std::fs::read_to_string(fed.dir.join("logs/convoy-hub.log")).unwrap(), &["lost the lease"]);
    let first_line: Value =
        serde_json::from_str(std::fs::read_to_string(log).unwrap().lines().next().unwrap()).unwrap();
    assert!(first_line["message"].is_string());
}

#[test]
fn the_leader_outlasts_a_hub_api_server_that_hangs_past_its_renew_deadline() {
    let fed = Federation::exclusive();
    let ns = &fed.namespace("outage");
    let log = || std::fs::read_to_string(fed.dir.join("logs/convoy-hub.log")).unwrap();
    let (leaders, failures) = (log().matches(" leading ").count(), log().matches("cannot renew").count());
    fed.signal("hub-apiserver", Signal::STOP);
    // Each try takes half of the deadline.
    until("the deadline to pass", || log().matches("cannot renew").count() >= failures + 2);
    fed.signal("hub-apiserver", Signal::CONT);
    fed.settle(ns);
    assert_eq!(log().matches(" leading ").count(), leaders);
}
