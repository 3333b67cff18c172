//! Safe removal: what runs on while a workload moves.

use convoy_test::objects::*;
use convoy_test::*;

const READY: &str = "/status/readyReplicas";
const HOLD: &str = "convoy.dev/hold";

#[test]
fn a_move_to_where_pods_cannot_start_keeps_the_old_copy_serving_until_they_can() {
    let fed = Federation::shared();
    let ns = &fed.namespace("move");
    let (web, service) =
        (deployment(ns, "web", 2), object("v1", "Service", ns, "web", &json!({"spec": {"ports": [{"port": 80}]}})));
    let (rule, broken) = (policy(ns, "web", &[&web, &service], &weighted(&[("member1", 1)])), stall(&web, "member2"));
    fed.hub.create(&[&broken, &rule, &web, &service]);
    fed.until_copies(&web, READY, &json!({"member1": 2}));
    fed.until_in(&service, &["member1"]);

    let (file, moved) = (fed.dir.join(format!("{ns}.json")), placed(&weighted(&[("member2", 1)])));
    std::fs::write(&file, with(&rule, &moved).to_string()).unwrap();
    assert_mentions(
        &fed.ctl(&["plan", "-f", file.to_str().unwrap()]).ok(),
        &["the copy in member1 is held", "healthy in member2"],
    );
    fed.hub.edit(&rule, &moved);
    fed.until_held(&web, &json!({"member1": "ReplacementNotReady"}));
    fed.hub.edit(&web, &json!({"spec": {"minReadySeconds": 1}}));
    fed.until_copies(&web, "/spec/minReadySeconds", &json!({"member1": null, "member2": 1}));
    until_eq("the stall", "True", || condition(&fed.binding(&web), "MoveStalled")["status"].clone());
    until("its metric", || total(&fed.metrics(), r#"convoy_moves{state="stalled"}"#) > 0);
    assert_mentions(
        &fed.ctl(&["why", "deploy/web", "-n", ns]).stdout,
        &["2 replicas are held", "the only copy that serves"],
    );
    fed.until_in(&service, &["member1", "member2"]);
    assert_eq!(fed.copies(&web, READY), json!({"member1": 2, "member2": null}));

    fed.hub.delete(&broken);
    fed.until_copies(&web, READY, &json!({"member2": 2}));
    fed.until_in(&service, &["member2"]);
    fed.until_held(&web, &json!({}));
    assert!(condition(&fed.binding(&web), "MoveStalled").is_null());
}

#[test]
fn release_lets_a_held_copy_go() {
    let fed = Federation::shared();
    let ns = &fed.namespace("release");
    let web = deployment(ns, "web", 1);
    let rule = policy(ns, "web", &[&web], &on(&["member1"]));
    fed.hub.create(&[&stall(&web, "member2"), &rule, &web]);
    fed.until_copies(&web, READY, &json!({"member1": 1}));
    assert_mentions(&fed.ctl(&["release", "deploy/web", "-n", ns]).ok(), &["no held copies"]);
    fed.ctl(&["release", "deploy/absent", "-n", ns]).fails_with(&["absent", "not found"]);
    fed.hub.edit(&rule, &placed(&on(&["member2"])));
    fed.until_held(&web, &json!({"member1": "ReplacementNotReady"}));
    assert_mentions(&fed.ctl(&["release", "deployment", "web", "-n", ns, "--force"]).ok(), &["member1", "released"]);
    fed.until_in(&web, &["member2"]);
}

#[test]
fn a_stateful_set_starts_elsewhere_only_when_its_last_pod_is_gone() {
    let fed = Federation::shared();
    let ns = &fed.namespace("stop");
    let (set, pod) = (workload("StatefulSet", ns, "db", Some(1)), object("v1", "Pod", ns, "db-0", &json!({})));
    let rule = policy(ns, "db", &[&set], &on(&["member1"]));
    fed.hub.create(&[&rule, &set]);
    fed.until_copies(&set, READY, &json!({"member1": 1}));
    fed.members[0].edit(&pod, &json!({"metadata": {"finalizers": ["example.test/slow-to-stop"]}}));

    fed.hub.edit(&rule, &placed(&on(&["member2"])));
    until("the pod to be told to stop", || fed.members[0].get(&pod)["metadata"]["deletionTimestamp"].is_string());
    fed.until_held(&set, &json!({"member1": "Stopping"}));
    fed.settle(ns);
    assert!(fed.hub.get(&work_of(&set, "member2")).is_null());
    fed.members[0].edit(&pod, &json!({"metadata": {"finalizers": null}}));
    fed.until_copies(&set, READY, &json!({"member2": 1}));
}

#[test]
fn a_hold_label_on_a_members_object_outlasts_a_move_and_the_templates_deletion() {
    let fed = Federation::shared();
    let ns = &fed.namespace("hold");
    let prices = config_map(ns, "prices");
    let rule = policy(ns, "prices", &[&prices], &on(&["member1"]));
    fed.hub.create(&[&rule, &prices]);
    fed.until_in(&prices, &["member1"]);
    let (before, work) = (fed.uids(&prices), work_of(&prices, "member1"));
    fed.members[0].label(&prices, HOLD, Some("audit"));
    until("the hub to know", || fed.hub.get(&work)["status"]["manifestStatuses"][0]["held"] == true);
    fed.hub.edit(&rule, &placed(&on(&["member2"])));
    fed.until_held(&prices, &json!({"member1": "HoldLabel"}));

    fed.hub.delete(&prices);
    fed.hub.until_gone(&binding_of(&prices));
    assert_eq!(condition(&fed.hub.get(&work), "Removable")["reason"], "Held");
    fed.hub.edit(&rule, &placed(&on(&["member1"])));
    fed.settle(ns);
    fed.hub.create(&[&with(&prices, &json!({"data": {"currency": "NOK"}}))]);
    fed.until_copies(&prices, "/data/currency", &json!({"member1": "NOK"}));
    assert_eq!(fed.uids(&prices), before);

    fed.hub.delete(&prices);
    until_eq("the hold", "Held", || condition(&fed.hub.get(&work), "Removable")["reason"].clone());
    fed.members[0].label(&prices, HOLD, None);
    fed.until_in(&prices, &[]);
}
