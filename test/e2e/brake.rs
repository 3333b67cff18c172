//! What an operator can stop and start: the brake on mass removal, pause, drain and unjoin.

use rustix::process::Signal;

use convoy_test::objects::*;
use convoy_test::*;

const READY: &str = "/status/readyReplicas";
const FLAGS: [&str; 2] = ["--", "--removal-brake-minimum=10"];

#[test]
fn a_prune_is_braked_and_can_be_undone() {
    let fed = &*Federation::exclusive_with(&FLAGS);
    let ns = &fed.namespace("prune");
    let items: Vec<_> = (0..40).map(|n| config_map(ns, &format!("item-{n}"))).collect();
    fed.hub.create(&[&policy(ns, "all", &[&json!({"apiVersion": "v1", "kind": "ConfigMap"})], &on(&["member1"]))]);
    fed.hub.create(&items.iter().collect::<Vec<_>>());
    for item in &items {
        fed.until_in(item, &["member1"]);
    }
    let (kept, lost) = (&items[39], &items[38]);
    let before = fed.uids(kept);

    for item in &items {
        fed.hub.delete(item);
        fed.hub.until_gone(&binding_of(item));
    }
    assert_eq!(condition(&fed.hub.get(&work_of(kept, "member1")), "Removable")["reason"], "Braked");
    until("the event", || {
        fed.hub.events(&namespace("karmada-system")).iter().any(|it| it.starts_with("RemovalBraked"))
    });
    fed.stop("convoy-hub", Signal::KILL);
    fed.up(&FLAGS[1..]);
    assert_mentions(&fed.metrics(), &["convoy_removal_brake_engaged 1"]);
    fed.hub.create(&[&with(kept, &json!({"data": {"currency": "NOK"}}))]);
    fed.until_copies(kept, "/data/currency", &json!({"member1": "NOK"}));
    assert_mentions(&fed.ctl(&["resume", "--dry-run"]).ok(), &["The brake was on", "removals were waiting"]);
    fed.settle(ns);
    assert!(!fed.members[0].get(lost).is_null());

    fed.ctl(&["resume"]).ok();
    for item in &items[..39] {
        fed.until_in(item, &[]);
    }
    assert_eq!(fed.uids(kept), before);
}

#[test]
fn a_pause_stops_writes_and_not_status() {
    let fed = &*Federation::exclusive_with(&FLAGS);
    let ns = &fed.namespace("pause");
    let (web, old) = (deployment(ns, "web", 1), config_map(ns, "old"));
    fed.hub.create(&[&policy(ns, "two", &[&web, &old], &on(&["member1", "member2"])), &web, &old]);
    fed.until_in(&old, &["member1", "member2"]);
    until_eq("both to run", 2, || fed.ready_in_all(&web));
    let dispatching = |member| condition(&fed.hub.get(&work_of(&web, member)), "Dispatching")["reason"].clone();

    fed.ctl(&["pause", "absent"]).fails_with(&["absent"]);
    fed.ctl(&["pause", "member2"]).ok();
    fed.settle(ns);
    fed.hub.edit(&web, &json!({"spec": {"replicas": 2}}));
    fed.hub.delete(&old);
    until_eq("the pause", "Paused", || dispatching("member2"));
    fed.hub.until_gone(&binding_of(&old));
    fed.until_copies(&web, READY, &json!({"member1": 2, "member2": 1}));
    fed.until_in(&old, &["member2"]);

    fed.ctl(&["pause"]).ok();
    fed.members[1].edit(&web, &json!({"spec": {"replicas": 5}}));
    until_eq("the member's own change to show", 7, || fed.ready_in_all(&web));
    fed.hub.edit(&web, &json!({"spec": {"replicas": 1}}));
    until_eq("the pause of all", "Paused", || dispatching("member1"));
    assert_mentions(&fed.ctl(&["resume"]).stderr, &["still paused by name: member2"]);
    fed.until_copies(&web, READY, &json!({"member1": 1, "member2": 5}));
    fed.ctl(&["resume", "member2"]).ok();
    fed.until_copies(&web, READY, &json!({"member1": 1, "member2": 1}));
    fed.until_in(&old, &[]);
}

#[test]
fn a_drain_moves_what_it_can_and_names_the_rest() {
    let fed = &*Federation::exclusive_with(&FLAGS);
    let ns = &fed.namespace("drain");
    let (web, pinned, prices) = (deployment(ns, "web", 2), deployment(ns, "pinned", 1), config_map(ns, "prices"));
    let spread = policy(ns, "web", &[&web, &prices], &weighted(&[("member1", 1), ("member3", 1)]));
    fed.hub.create(&[&spread, &policy(ns, "pinned", &[&pinned], &on(&["member3"])), &web, &pinned, &prices]);
    until_eq("the status", [json!(2), json!(1)], || {
        [&web, &pinned].map(|it| fed.hub.get(it)["status"]["readyReplicas"].clone())
    });
    fed.until_in(&prices, &["member1", "member3"]);
    let job = crate::finished::job(ns, &json!({}));
    let first =
        json!({"clusterAffinities": [{"affinityName": "a", "clusterNames": ["member3"]}, {"affinityName": "b"}]});
    fed.hub.create(&[&policy(ns, "job", &[&job], &first), &job]);
    crate::finished::until_finished(fed, &job);
    let refusal = fed.ctl(&["unjoin", "member3"]);
    assert!(!refusal.stderr.contains("/web"), "{refusal:?}");
    refusal.fails_with(&["last copy", "pinned", "--force"]);

    assert_mentions(&fed.ctl(&["drain", "member3", "--dry-run"]).ok(), &["can move", "cannot move"]);
    assert!(fed.hub.get(&cluster("member3"))["spec"]["taints"].is_null());
    let partial = fed.ctl(&["drain", "member3"]);
    assert_mentions(&partial.stdout, &["pinned", "nowhere to go", "prices", "a workload that stays may need it"]);
    partial.fails_with(&["web: has left", "2 of its objects"]);
    assert_eq!([fed.copies(&web, READY), fed.copies(&pinned, READY)], [json!({"member1": 2}), json!({"member3": 1})]);

    fed.hub.delete(&pinned);
    fed.hub.until_gone(&binding_of(&pinned));
    assert_mentions(&fed.ctl(&["drain", "member3"]).ok(), &["drained"]);
    fed.until_in(&prices, &["member1"]);
    assert_eq!(fed.uids(&job), json!({}));
}
