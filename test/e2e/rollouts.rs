//! Staged rollouts, and `convoyctl rollout`.

use rustix::process::Signal;

use convoy_test::objects::*;
use convoy_test::*;

const IN_USE: &str = "/spec/template/spec/containers/0/image";
const NEXT: &str = "registry.example/shop/web:2";

fn by_member<T: Into<Value>>(values: [T; 3]) -> Value {
    MEMBERS.into_iter().zip(values).collect()
}

fn rollout(fed: &Federation, namespace: &str, arguments: &[&str]) -> Outcome {
    fed.ctl(&[&["rollout", arguments[0], "deploy/web", "-n", namespace], &arguments[1..]].concat())
}

fn kubectl_status(fed: &Federation, namespace: &str, timeout: &str) -> Outcome {
    fed.hub.kubectl(&["rollout", "status", "deploy/web", "-n", namespace, "--timeout", timeout])
}

fn snapshots(fed: &Federation, namespace: &str) -> usize {
    let is_ours = |secret: &&Value| {
        text(&secret["metadata"]["annotations"]["convoy.dev/revision-of"])
            .contains(&format!(r#""namespace":"{namespace}""#))
    };
    fed.hub.list("v1", "Secret", "convoy-revisions").iter().filter(is_ours).count()
}

/// A full copy in each member, at its first revision.
fn staged(fed: &Federation, web: &Value, rest: &Value, spec: &Value) {
    let ns = text(&web["metadata"]["namespace"]);
    let spread = policy_with(ns, "web", &[web], &on(&MEMBERS), &json!({"propagateDeps": true}));
    fed.hub.create(&[&rollout_policy(ns, "web", web, rest, spec), &spread, web]);
    fed.until_phase(web, "Complete", 1);
    rollout(fed, ns, &["status", "--timeout=2m"]).ok();
}

/// Called from the failover test, whose federation is its own and has the gate.
pub fn a_bad_image_is_rolled_back_in_the_canary_although_the_hub_is_killed(fed: &Federation, hub_flags: &[&str]) {
    let ns = &fed.namespace("canary");
    let web = deployment(ns, "web", 2);
    staged(fed, &web, &json!({}), &json!({"progressDeadlineSeconds": 15, "onFailure": "Rollback"}));
    let generations = || fed.copies(&web, "/metadata/generation");
    let before = generations();
    let watched = config_map(ns, "watched");
    fed.hub.create(&[
        &policy_with(ns, "watched", &[&watched], &on(&["member1"]), &json!({"onDrift": "Report"})),
        &watched,
    ]);
    until_eq("its status", "True", || condition(&fed.binding(&watched), "FullyApplied")["status"].take());
    fed.members[0].delete(&watched);
    until_eq("the drift", "True", || condition(&fed.binding(&watched), "Drifted")["status"].take());

    fed.hub.edit(&web, &image("fake/web"));
    fed.until_copies(&web, IN_USE, &by_member(["fake/web", IMAGE, IMAGE]));
    fed.stop("convoy-hub", Signal::KILL);
    fed.up(hub_flags);
    let status = rollout(fed, ns, &["status", "--timeout=2m"]);
    assert_eq!(status.code, Some(1), "{status:#?}");
    assert_mentions(&status.stdout, &["RolledBack", "Revision 2 was not healthy in member1 within 15s: 0 of 2 pods"]);
    assert_eq!(fed.copies(&web, IN_USE), by_member([IMAGE; 3]));
    assert_eq!(with(&generations(), &json!({"member1": before["member1"]})), before);
    assert_eq!(fed.hub.get(&web).pointer(IN_USE).unwrap(), "fake/web");
    kubectl_status(fed, ns, "2m").fails_with(&["exceeded its progress deadline"]);
    fed.hub.until_event(&web, &["RolloutRolledBack", "Revision 1 takes its place"]);

    // A restart undoes neither the rollback nor reported drift, and a healthy release has all the time that it needs.
    fed.stop("convoy-hub", Signal::KILL);
    fed.up(hub_flags);
    fed.settle(ns);
    assert_eq!((fed.copies(&web, IN_USE), fed.uids(&watched)), (by_member([IMAGE; 3]), json!({})));
    fed.hub.edit(
        &rollout_policy(ns, "web", &web, &json!({}), &json!({})),
        &json!({"spec": {"progressDeadlineSeconds": 600}}),
    );
    fed.hub.edit(&web, &image(NEXT));
    kubectl_status(fed, ns, "2m").ok();
    assert_eq!(fed.copies(&web, IN_USE), by_member([NEXT; 3]));
    assert_mentions(&rollout(fed, ns, &["history"]).ok(), &["Failed", "image fake/web", "latest, last good"]);
    fed.hub.delete(&namespace(ns));
}

/// Called from the test of pull members, where agents serve the second stage.
pub fn a_soak_ends_on_a_fresh_report_and_drift_is_left(fed: &Federation) {
    let ns = &fed.namespace("soak");
    let web = deployment(ns, "web", 1);
    staged(fed, &web, &json!({"soakSeconds": 2, "maxConcurrency": "50%"}), &json!({}));
    fed.hub.edit(&web, &image(NEXT));
    fed.until_phase(&web, "Complete", 2);
    let work = fed.hub.get(&work_of(&web, "member3"));
    assert_mentions(text(&work["spec"]["confirm"]), &["/"]);
    assert_eq!(condition(&work, "Applied")["observedGeneration"], work["metadata"]["generation"]);

    fed.hub.edit(&policy(ns, "web", &[], &json!({})), &json!({"spec": {"onDrift": "Report"}}));
    until("the agent to know", || {
        let work = fed.hub.get(&work);
        work["spec"]["onDrift"] == "Report"
            && condition(&work, "Applied")["observedGeneration"] == work["metadata"]["generation"]
    });
    fed.members[2].edit(&web, &image("by-hand"));
    until("the diff", || fed.ctl(&["diff", "-n", ns]).stdout.contains("image: by-hand"));
    fed.hub.delete(&web);
    fed.until_in(&web, &[]);
}

#[test]
fn people_approve_pause_and_undo_while_scaling_and_new_clusters_go_on() {
    let fed = Federation::shared();
    let ns = &fed.namespace("approval");
    let web = deployment(ns, "web", 1);
    staged(&fed, &web, &json!({"approval": true, "maxConcurrency": 1}), &json!({}));
    let spread = policy(ns, "web", &[&web], &json!({}));
    fed.hub.edit(&spread, &placed(&on(&["member1", "member2"])));
    fed.until_in(&web, &["member1", "member2"]);
    rollout(&fed, ns, &["approve"]).fails_with(&["no stage waits"]);

    fed.hub.edit(&web, &image(NEXT));
    fed.until_phase(&web, "AwaitingApproval", 2);
    fed.hub.edit(&web, &json!({"spec": {"replicas": 2}}));
    fed.hub.edit(&spread, &placed(&on(&MEMBERS)));
    fed.until_copies(&web, "/status/readyReplicas", &by_member([2; 3]));
    assert_eq!(fed.copies(&web, IN_USE), by_member([NEXT, IMAGE, IMAGE]));
    fed.until_phase(&web, "AwaitingApproval", 2);
    let why = fed.ctl(&["why", "deploy/web", "-n", ns]).stdout;
    assert_mentions(&why, &["RolloutPolicy web: Stage rest waits for approval", "at revision 1: applied"]);
    rollout(&fed, ns, &["status", "--timeout=1s"]).fails_with(&["timed out"]);
    rollout(&fed, ns, &["approve", "--revision=1"]).fails_with(&["not the latest"]);
    rollout(&fed, ns, &["approve", "--stage=nope"]).fails_with(&["canary, rest"]);

    rollout(&fed, ns, &["pause"]).ok();
    rollout(&fed, ns, &["approve", "--stage=rest"]).ok();
    fed.until_phase(&web, "Paused", 2);
    fed.settle(ns);
    assert_eq!(fed.copies(&web, IN_USE), by_member([NEXT, IMAGE, IMAGE]));
    rollout(&fed, ns, &["resume"]).ok();
    rollout(&fed, ns, &["status", "--timeout=2m"]).ok();
    assert_eq!(fed.copies(&web, IN_USE), by_member([NEXT; 3]));

    assert_mentions(&rollout(&fed, ns, &["undo"]).ok(), &["returns to revision 1"]);
    fed.until_phase(&web, "RolledBack", 2);
    assert_eq!(
        (fed.copies(&web, IN_USE), fed.copies(&web, "/spec/replicas")),
        (by_member([IMAGE; 3]), by_member([2; 3]))
    );

    // Without its policy the rollback stands. After an edit it is an ordinary workload again, and leaves nothing behind.
    assert_eq!(snapshots(&fed, ns), 2);
    fed.hub.delete(&rollout_policy(ns, "web", &web, &json!({}), &json!({})));
    fed.hub.edit(&web, &json!({"spec": {"replicas": 1}}));
    fed.until_copies(&web, "/spec/replicas", &by_member([1; 3]));
    fed.settle(ns);
    assert_eq!(fed.copies(&web, IN_USE), by_member([IMAGE; 3]));
    fed.hub.edit(&web, &image("registry.example/shop/web:3"));
    fed.until_copies(&web, IN_USE, &by_member(["registry.example/shop/web:3"; 3]));
    until_eq("the revisions to go", 0, || snapshots(&fed, ns));
    rollout(&fed, ns, &["history"]).fails_with(&["has no staged rollout", "RolloutPolicy"]);
}

#[test]
fn overrides_and_dependencies_are_staged_too_and_secrets_stay_in_secrets() {
    let fed = Federation::shared();
    let ns = &fed.namespace("parts");
    let uses = |name: &str| {
        pods(
            &json!({"volumes": [{"name": "a", "configMap": {"name": name}}, {"name": "b", "secret": {"secretName": "login"}}]}),
        )
    };
    let (web, old, new) = (with(&deployment(ns, "web", 1), &uses("old")), config_map(ns, "old"), config_map(ns, "new"));
    let login = object("v1", "Secret", ns, "login", &json!({"data": {"word": "b25l"}}));
    fed.hub.create(&[&old, &new, &login]);
    staged(&fed, &web, &json!({"approval": true}), &json!({}));
    let approve = |revision| {
        rollout(&fed, ns, &["approve"]).ok();
        fed.until_phase(&web, "Complete", revision);
    };
    until_eq("both dependencies to be recorded", json!("login"), || {
        fed.hub.get(&rollout_of(&web))["status"]["revisions"][0]["dependencies"][1]["name"].clone()
    });

    fed.hub.edit(&login, &json!({"data": {"word": "aHVudGVyMg=="}}));
    fed.until_phase(&web, "AwaitingApproval", 2);
    assert_eq!(fed.copies(&login, "/data/word"), by_member(["aHVudGVyMg==", "b25l", "b25l"]));
    // The template's generation has not moved, and every pod is ready.
    until_eq("the hub's status to be held back", true, || {
        let stored = fed.hub.get(&web);
        stored["status"]["observedGeneration"] != stored["metadata"]["generation"]
    });
    kubectl_status(&fed, ns, "1s").fails_with(&["timed out"]);
    let readable = format!("{} {:?}", fed.hub.get(&rollout_of(&web)), fed.hub.events(&web)) + &fed.hub_log();
    assert!(readable.contains("Secret login") && !["aHVudGVyMg", "hunter2"].iter().any(|it| readable.contains(it)));
    rollout(&fed, ns, &["undo"]).ok();
    fed.until_copies(&login, "/data/word", &by_member(["b25l"; 3]));
    fed.hub.edit(&login, &json!({"data": {"word": "b25l"}}));
    fed.until_phase(&web, "Complete", 1);

    let tag = json!({"imageOverrider": [{"component": "Tag", "operator": "replace", "value": "2"}]});
    fed.hub.create(&[&override_policy(ns, "tag", &web, &json!({"clusterNames": MEMBERS}), &tag)]);
    fed.until_phase(&web, "AwaitingApproval", 3);
    assert_eq!(fed.copies(&web, IN_USE), by_member([NEXT, IMAGE, IMAGE]));
    approve(3);

    // As a tool does that names each ConfigMap by its contents, and prunes the one before.
    fed.hub.edit(&web, &uses("new"));
    fed.until_phase(&web, "AwaitingApproval", 4);
    fed.hub.delete(&old);
    fed.hub.until_gone(&binding_of(&old));
    fed.settle(ns);
    fed.until_in(&new, &MEMBERS);
    assert_eq!(fed.copies(&old, "/data/currency"), by_member(["EUR"; 3]));
    approve(4);
    fed.until_in(&old, &[]);
    kubectl_status(&fed, ns, "2m").ok();

    fed.hub.delete(&web);
    until_eq("the revisions to go", 0, || snapshots(&fed, ns));
}

#[test]
fn a_secret_rotates_after_a_rollback_and_a_lost_record_sends_nothing() {
    let fed = Federation::shared();
    let ns = &fed.namespace("rotated");
    let login = object("v1", "Secret", ns, "login", &json!({"data": {"word": "b25l"}}));
    let web =
        with(&deployment(ns, "web", 1), &pods(&json!({"volumes": [{"name": "a", "secret": {"secretName": "login"}}]})));
    fed.hub.create(&[&login]);
    staged(&fed, &web, &json!({}), &json!({}));
    let record = || fed.hub.get(&rollout_of(&web))["status"].take();
    until("the Secret to be recorded", || record()["revisions"][0]["dependencies"].is_array());
    fed.hub.edit(&web, &image("fake/web"));
    fed.until_copies(&web, IN_USE, &by_member(["fake/web", IMAGE, IMAGE]));
    rollout(&fed, ns, &["undo"]).ok();
    fed.until_phase(&web, "RolledBack", 2);

    for (revision, word) in [(3, "dHdv"), (4, "c2l4")] {
        fed.hub.edit(&login, &json!({"data": {"word": word}}));
        fed.until_phase(&web, "Complete", revision);
        assert_eq!(
            [fed.copies(&login, "/data/word"), fed.copies(&web, IN_USE)],
            [by_member([word; 3]), by_member([IMAGE; 3])]
        );
    }
    assert_mentions(text(&record()["message"]), &["without the changes of revision 2"]);
    kubectl_status(&fed, ns, "2m").fails_with(&["exceeded its progress deadline"]);
    assert_mentions(&rollout(&fed, ns, &["resume"]).ok(), &["changes of revision 2 are tried again"]);
    fed.until_copies(&web, IN_USE, &by_member(["fake/web", IMAGE, IMAGE]));
    rollout(&fed, ns, &["undo"]).ok();
    fed.until_phase(&web, "RolledBack", 5);

    fed.hub.delete(&rollout_of(&web));
    fed.until_phase(&web, "Failed", 2);
    assert_mentions(text(&record()["message"]), &["before its record was lost"]);
    fed.hub.delete(&rollout_policy(ns, "web", &web, &json!({}), &json!({})));
    fed.settle(ns);
    fed.hub.delete(&rollout_of(&web));
    fed.hub.edit(&web, &json!({"spec": {"replicas": 2}}));
    fed.until_copies(&web, "/spec/replicas", &by_member([2; 3]));
    assert_eq!(fed.copies(&web, IN_USE), by_member([IMAGE; 3]));
    fed.hub.edit(&web, &image(NEXT));
    fed.until_copies(&web, IN_USE, &by_member([NEXT; 3]));
}

#[test]
fn a_stateful_set_serves_again_after_a_rollback() {
    let fed = Federation::shared();
    let ns = &fed.namespace("unstuck");
    let (set, pod) = (workload("StatefulSet", ns, "web", Some(1)), object("v1", "Pod", ns, "web-0", &json!({})));
    fed.hub.create(&[
        &rollout_policy(ns, "web", &set, &json!({}), &json!({})),
        &policy(ns, "web", &[&set], &on(&["member1"])),
        &set,
    ]);
    until_eq("its pod", 1, || fed.hub.get(&set)["status"]["readyReplicas"].take());
    fed.hub.edit(&set, &image("fake/web"));
    fed.until_copies(&pod, "/spec/containers/0/image", &json!({"member1": "fake/web"}));
    fed.ctl(&["rollout", "undo", "statefulset/web", "-n", ns]).ok();
    fed.until_phase(&set, "RolledBack", 2);
    assert_eq!(fed.copies(&pod, "/spec/containers/0/image"), json!({"member1": IMAGE}));
}

#[test]
fn workloads_with_opposite_stages_both_get_a_dependency_that_they_share() {
    let fed = Federation::shared();
    let ns = &fed.namespace("opposite");
    let prices = config_map(ns, "prices");
    fed.hub.create(&[&prices]);
    let apps = ["member1", "member2"].map(|canary| {
        let app = with(
            &deployment(ns, canary, 1),
            &pods(&json!({"volumes": [{"name": "a", "configMap": {"name": "prices"}}]})),
        );
        let stages = json!({"stages": [{"name": "canary", "targetCluster": {"clusterNames": [canary]}}]});
        let spread = policy_with(ns, canary, &[&app], &on(&["member1", "member2"]), &json!({"propagateDeps": true}));
        fed.hub.create(&[&rollout_policy(ns, canary, &app, &json!({}), &stages), &spread, &app]);
        until("the dependency to be recorded", || {
            fed.hub.get(&rollout_of(&app))["status"]["revisions"][0]["dependencies"].is_array()
        });
        app
    });
    fed.hub.edit(&prices, &json!({"data": {"currency": "CHF"}}));
    for app in &apps {
        fed.until_phase(app, "Complete", 2);
    }
    fed.until_copies(&prices, "/data/currency", &json!({"member1": "CHF", "member2": "CHF"}));
}

#[test]
fn a_cluster_policy_stages_cluster_scoped_objects_and_ones_larger_than_a_secret() {
    let fed = Federation::shared();
    let ns = &fed.namespace("large");
    let noise = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        std::iter::repeat_with(|| random.alphanumeric()).take(1_040_000).collect::<String>()
    };
    let large = object("v1", "ConfigMap", ns, "large", &json!({"data": {"noise": noise(1)}}));
    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "", ns, &json!({}));
    for (name, target) in [(format!("{ns}-a"), &large), (format!("{ns}-b"), &role)] {
        let stages = rollout_policy("", &name, target, &json!({"approval": true}), &json!({}));
        fed.hub.create(&[&stages, &policy("", &name, &[target], &on(&["member1", "member2"])), target]);
        fed.until_phase(target, "Complete", 1);
        fed.until_in(target, &["member1", "member2"]);
        fed.hub.label(target, "tier", Some("gold"));
        fed.until_phase(target, "AwaitingApproval", 2);
        assert_eq!(fed.copies(target, "/metadata/labels/tier"), json!({"member1": "gold", "member2": null}));
        fed.ctl(&["rollout", "undo", text(&target["kind"]), text(&target["metadata"]["name"]), "-n", ns]).ok();
        fed.until_copies(target, "/metadata/labels/tier", &json!({"member1": null, "member2": null}));
    }
    assert_eq!(snapshots(&fed, ns), 4);
    for target in [&large, &role] {
        fed.hub.delete(target);
    }
}

#[test]
fn a_faulty_policy_is_refused_with_its_field_and_the_sample_is_not() {
    let fed = Federation::shared();
    let ns = &fed.namespace("faulty");
    let web = deployment(ns, "web", 1);
    for (rest, field) in [
        (json!({"name": "canary"}), "spec.stages[1].name: Duplicate"),
        (json!({"maxConcurrency": "0%"}), "spec.stages[1].maxConcurrency"),
        (json!({"soakSeconds": -1}), "spec.stages[1].soakSeconds"),
    ] {
        let refusal = fed.hub.try_create(&rollout_policy(ns, "web", &web, &rest, &json!({}))).unwrap_err();
        assert_mentions(&refusal.to_string(), &[field]);
    }
    let elsewhere = rollout_policy(ns, "web", &deployment("other", "web", 1), &json!({}), &json!({}));
    assert_mentions(&fed.hub.try_create(&elsewhere).unwrap_err().to_string(), &["spec.resourceSelectors[0].namespace"]);
    fed.hub.kubectl(&["apply", "-n", ns, "-f", concat!(env!("CARGO_MANIFEST_DIR"), "/../samples/rollout.yaml")]).ok();
}
