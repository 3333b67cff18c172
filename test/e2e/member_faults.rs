//! Members that hang, refuse or throttle, and credentials that change.

use base64::Engine;
use rustix::process::Signal;

use convoy_test::objects::*;
use convoy_test::*;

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
    until_eq("all ready", 1, || fed.hub.get(&web)["status"]["readyReplicas"].clone());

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
    until_eq("the silent member not to count", Value::Null, || fed.hub.get(&web)["status"]["readyReplicas"].clone());
    assert_eq!(fed.binding(&web)["status"]["aggregatedStatus"][2]["health"], "Unknown");
    fed.hub.until_gone(&binding_of(&old));
    // With gate Failover off, the outage is no reason to move anything.
    fed.settle(ns);
    assert_eq!(fed.hub.get(&cluster("member3"))["spec"]["taints"].as_array().unwrap().len(), 1);
    assert_eq!(fed.binding(&web)["spec"]["clusters"][2]["name"], "member3");

    fed.signal("member3-apiserver", Signal::CONT);
    fed.until_in(&old, &[]);
    for item in &burst {
        fed.until_in(item, &MEMBERS);
    }
    until_eq("all ready again", 1, || fed.hub.get(&web)["status"]["readyReplicas"].clone());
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
    assert!(!fed.hub_log().contains("not-the-token"));
}

#[test]
fn a_member_that_throttles_delays_no_other_and_catches_up() {
    const FLOW: &str = "flowcontrol.apiserver.k8s.io/v1";
    let fed = Federation::exclusive();
    let stock = Stock::new(&fed, "throttle");
    // A level with no share still serves one request at a time.
    let limited =
        json!({"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}});
    let level = json!({"spec": {"type": "Limited", "limited": limited}});
    let level = object(FLOW, "PriorityLevelConfiguration", "", &stock.namespace, &level);
    let rule = json!({
        "subjects": [{"kind": "Group", "group": {"name": "system:serviceaccounts:karmada-cluster"}}],
        "resourceRules": [{"verbs": ["*"], "apiGroups": [""], "resources": ["*"], "namespaces": [stock.namespace]}],
    });
    let flow =
        json!({"priorityLevelConfiguration": {"name": stock.namespace}, "matchingPrecedence": 2, "rules": [rule]});
    let flow = object(FLOW, "FlowSchema", "", &stock.namespace, &json!({"spec": flow}));
    fed.members[2].create(&[&level, &flow]);

    let throttled = || total(&fed.metrics(), "rest_client_requests_total{code=\"429\"");
    let before = throttled();
    until("an answer of 429", || {
        // What waited during a pause is sent all at once.
        fed.ctl(&["pause", "member3"]).ok();
        stock.churn();
        stock.until_exact_in(&MEMBERS[..2]);
        fed.ctl(&["resume", "member3"]).ok();
        stock.churn();
        stock.until_exact_in(&MEMBERS[..2]);
        throttled() > before
    });
    assert_eq!(fed.readiness("member3"), "ClusterReady");

    fed.members[2].delete(&flow);
    stock.until_exact();
}
