//! Failover of clusters and of applications, taint policies and remedies.

use http::Method;
use rustix::process::Signal;

use convoy_test::objects::*;
use convoy_test::*;

const READY: &str = "/status/readyReplicas";
const FLAGS: [&str; 2] =
    ["--feature-gates=Failover=true,StatefulFailoverInjection=true", "--resource-eviction-rate=20"];

fn ready_in(fed: &Federation, member: usize, workload: &Value) -> Value {
    fed.members[member].get(workload)["status"]["readyReplicas"].clone()
}

fn set_condition(fed: &Federation, member: &str, kind: &str, status: &str) {
    let path = fed.hub.path(&cluster(member)) + "/status";
    // The prober writes this status too.
    until("the condition to be stored", || {
        let mut stored = fed.hub.get(&cluster(member));
        let conditions = stored["status"]["conditions"].as_array_mut().unwrap();
        conditions.retain(|condition| condition["type"] != kind);
        conditions.push(json!({"type": kind, "status": status, "reason": "Test", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}));
        fed.hub.call(Method::PUT, &path, &stored).inspect_err(|error| assert!(error.is_conflict(), "{error}")).is_ok()
    });
}

fn with_failover() -> Private {
    Federation::exclusive_with(&[&["--"], &FLAGS[..]].concat())
}

#[test]
fn a_hung_members_replicas_run_elsewhere() {
    a_lost_members_replicas_run_elsewhere(&with_failover(), "hung", Signal::STOP);
}

#[test]
fn a_dead_members_replicas_run_elsewhere() {
    a_lost_members_replicas_run_elsewhere(&with_failover(), "dead", Signal::KILL);
}

#[test]
fn a_bad_image_is_rolled_back_in_the_canary_although_the_hub_is_killed() {
    crate::rollouts::a_bad_image_is_rolled_back_in_the_canary_although_the_hub_is_killed(&with_failover(), &FLAGS);
}

fn a_lost_members_replicas_run_elsewhere(fed: &Federation, purpose: &str, signal: Signal) {
    let ns = &fed.namespace(purpose);
    let (web, pinned) = (deployment(ns, "web", 2), deployment(ns, "pinned", 1));
    let spread = policy(ns, "web", &[&web], &weighted(&[("member1", 1), ("member2", 1)]));
    fed.hub.create(&[&spread, &policy(ns, "pinned", &[&pinned], &on(&["member2"])), &web, &pinned]);
    fed.until_copies(&web, READY, &json!({"member1": 1, "member2": 1}));
    fed.until_copies(&pinned, READY, &json!({"member2": 1}));
    let before = fed.uids(&pinned);

    fed.signal("member2-apiserver", signal);
    until_eq("the replicas to move", 2, || ready_in(fed, 0, &web));
    until("the eviction to end", || fed.binding(&web)["spec"]["gracefulEvictionTasks"].is_null());
    fed.until_held(&pinned, &json!({"member2": "NoDestination"}));

    if signal == Signal::STOP {
        fed.signal("member2-apiserver", Signal::CONT);
    }
    fed.up(&FLAGS);
    fed.until_copies(&web, READY, &json!({"member1": 2}));
    fed.until_held(&pinned, &json!({}));
    assert_eq!((fed.uids(&pinned), &fed.binding(&pinned)["spec"]["clusters"][0]["name"]), (before, &json!("member2")));
    until("the events", || {
        fed.hub.events(&web).iter().any(|event| event.starts_with("EvictWorkloadFromClusterSucceed"))
    });
}

/// Two Clusters that nothing answers for, and member3, are three of five.
#[test]
fn nothing_is_evicted_while_most_of_the_fleet_is_down() {
    let fed = &*with_failover();
    let ns = &fed.namespace("brake");
    let web = deployment(ns, "web", 2);
    fed.hub.create(&[&policy(ns, "web", &[&web], &weighted(&[("member1", 1), ("member3", 1)])), &web]);
    fed.until_copies(&web, READY, &json!({"member1": 1, "member3": 1}));
    let silent = ["silent1", "silent2"].map(|name| with(&cluster(name), &json!({"spec": {"syncMode": "Pull"}})));
    fed.hub.create(&[&silent[0], &silent[1]]);
    let secret = object("v1", "Secret", "karmada-cluster", "member3", &json!({}));
    let token = fed.hub.get(&secret)["data"].clone();
    fed.hub.edit(&secret, &json!({"data": {"token": null}}));
    until("the pause", || fed.hub.events(&web).iter().any(|event| event.starts_with("EvictionPaused")));
    fed.settle(ns);
    assert!(fed.binding(&web)["spec"]["gracefulEvictionTasks"].is_null());
    assert_mentions(
        &fed.ctl(&["why", "deploy/web", "-n", ns, FLAGS[0]]).stdout,
        &["once half of the clusters are Ready"],
    );

    for cluster in &silent {
        fed.hub.delete(cluster);
    }
    until_eq("the replicas to move", 2, || ready_in(fed, 0, &web));
    fed.hub.edit(&secret, &json!({"data": token}));
    fed.until_in(&web, &["member1"]);
}

fn first_then(first: &str, second: &str) -> Value {
    json!({"clusterAffinities": [{"affinityName": "first", "clusterNames": [first]}, {"affinityName": "second", "clusterNames": [second]}]})
}

#[test]
fn a_workload_fails_back_once_its_cluster_has_stayed_fit() {
    let fed = &*with_failover();
    let ns = &fed.namespace("failback");
    let (web, stays) = (deployment(ns, "web", 2), deployment(ns, "stays", 1));
    let (terms, failback) =
        (first_then("member3", "member1"), json!({"failover": {"failback": {"healthySeconds": 3}}}));
    fed.hub.create(&[
        &policy_with(ns, "web", &[&web], &terms, &failback),
        &policy(ns, "stays", &[&stays], &terms),
        &web,
        &stays,
    ]);
    for it in [&web, &stays] {
        fed.until_in(it, &["member3"]);
    }
    fed.ctl(&["taint", "clusters", "member3", "outage=yes:NoExecute"]).ok();
    for it in [&web, &stays] {
        fed.until_in(it, &["member1"]);
    }
    assert_mentions(
        &fed.ctl(&["why", "deploy/web", "-n", ns]).stdout,
        &["fail back to member3 once that cluster has recovered"],
    );
    let moves = crate::why::history(fed, "deploy/web", ns);
    assert_mentions(moves.last().unwrap(), &["Failover | left member3", "member3 had the NoExecute taint outage"]);

    let (stalled, lifted) = (stall(&web, "member3"), jiff::Timestamp::now());
    fed.hub.create(&[&stalled]);
    fed.ctl(&["taint", "clusters", "member3", "outage:NoExecute-"]).ok();
    fed.until_held(&web, &json!({"member1": "ReplacementNotReady"}));
    let returned: jiff::Timestamp = text(&fed.binding(&web)["status"]["lastScheduledTime"]).parse().unwrap();
    assert!(returned.duration_since(lifted).as_secs() >= 3, "{lifted} {returned}");
    assert_eq!(ready_in(fed, 0, &web), 2);
    fed.hub.delete(&stalled);
    fed.until_copies(&web, READY, &json!({"member3": 2}));
    fed.until_in(&stays, &["member1"]);
}

#[test]
fn a_taint_policy_evicts_and_the_state_follows() {
    let fed = &*with_failover();
    let ns = &fed.namespace("state");
    let when = |status| json!([{"conditionType": "DiskSound", "operator": "In", "statusValues": [status]}]);
    let spec = json!({"addOnConditions": when("False"), "removeOnConditions": when("True"), "taints": [{"key": "disk", "effect": "NoExecute"}]});
    let web = deployment(ns, "web", 2);
    let rules = json!([{"aliasLabelName": "example.test/was-ready", "jsonPath": "{.readyReplicas}"}]);
    let failover = json!({"failover": {"cluster": {"purgeMode": "Directly", "statePreservation": {"rules": rules}}}});
    let rule = policy_with(ns, "web", &[&web], &first_then("member2", "member1"), &failover);
    fed.hub.create(&[
        &object(POLICY, "ClusterTaintPolicy", "", "disk", &json!({"spec": spec})),
        &stall(&web, "member1"),
        &rule,
        &web,
    ]);
    until_eq("the status", 2, || fed.hub.get(&web)["status"]["readyReplicas"].clone());

    set_condition(fed, "member2", "DiskSound", "False");
    fed.until_copies(&web, "/metadata/labels/example.test~1was-ready", &json!({"member1": "2"}));
    set_condition(fed, "member2", "DiskSound", "True");
    until("the taint to go", || fed.hub.get(&cluster("member2"))["spec"]["taints"].is_null());
}

#[test]
fn the_clock_of_a_failing_application_survives_a_restart() {
    let fed = &*with_failover();
    let ns = &fed.namespace("failing");
    let web = deployment(ns, "web", 1);
    let failover = json!({"propagateDeps": true, "failover": {"application": {"decisionConditions": {"tolerationSeconds": 3600}}}});
    let rule = policy_with(ns, "web", &[&web], &first_then("member1", "member2"), &failover);
    fed.hub.create(&[&stall(&web, "member1"), &rule, &web]);
    let since = || fed.hub.get(&work_of(&web, "member1"))["status"]["manifestStatuses"][0]["unhealthySince"].clone();
    until("the clock to start", || since().is_string());
    let started = since();
    fed.stop("convoy-hub", Signal::TERM);
    fed.up(&FLAGS);
    fed.settle(ns);
    assert_eq!((since(), fed.copies(&web, READY)), (started, json!({"member1": null})));

    fed.hub.edit(
        &rule,
        &json!({"spec": {"failover": {"application": {"decisionConditions": {"tolerationSeconds": 20}}}}}),
    );
    until("the eviction", || fed.binding(&web)["spec"]["clusters"][0]["name"] == "member2");
    fed.hub.edit(&rule, &json!({"spec": {"failover": null}}));
    fed.until_copies(&web, READY, &json!({"member2": 1}));
}

#[test]
fn remedy_actions_follow_a_condition_and_outlast_status_updates() {
    let fed = Federation::shared();
    let ns = &fed.namespace("remedy");
    let test =
        json!({"conditionType": "ServiceDomainNameResolutionReady", "operator": "Equal", "conditionStatus": "False"});
    let spec = json!({"decisionMatches": [{"clusterConditionMatch": test}], "actions": ["TrafficControl"]});
    let remedy = object("remedy.karmada.io/v1alpha1", "Remedy", "", ns, &json!({"spec": spec}));
    let status = || fed.hub.get(&cluster("member3"))["status"].clone();
    fed.hub.create(&[&remedy]);
    set_condition(&fed, "member3", "ServiceDomainNameResolutionReady", "False");
    until_eq("the action", json!(["TrafficControl"]), || status()["remedyActions"].clone());
    assert!(fed.hub.get(&cluster("member2"))["status"]["remedyActions"].is_null());

    fed.members[2].create(&[&custom_kind(&format!("{ns}.example.test"), "Probe")]);
    until("a status update", || status()["apiEnablements"].to_string().contains(ns));
    assert_eq!(status()["remedyActions"], json!(["TrafficControl"]));
    fed.hub.delete(&remedy);
    until("the action to go", || status()["remedyActions"].is_null());
}

#[test]
fn a_taint_policy_may_not_evict_without_the_gate() {
    let fed = Federation::shared();
    let taints = json!([{"key": "disk", "effect": "NoExecute"}, {"key": "disk", "effect": "NoExecute"}]);
    let refused =
        fed.hub.try_create(&object(POLICY, "ClusterTaintPolicy", "", "refused", &json!({"spec": {"taints": taints}})));
    assert_mentions(
        &refused.unwrap_err().to_string(),
        &["spec.taints[0].effect", "gate Failover", "spec.taints[1]: Duplicate"],
    );
}
