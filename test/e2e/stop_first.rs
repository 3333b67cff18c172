//! What must not run twice: the dry run before it stops, its return, and its restart after a deletion in the member.

use convoy_test::objects::*;
use convoy_test::*;

const READY: &str = "/status/readyReplicas";

fn running_in(fed: &Federation, ns: &str, member: &str) -> (Value, Value) {
    let set = workload("StatefulSet", ns, "db", Some(1));
    let rule = policy(ns, "db", &[&set], &on(&[member]));
    fed.hub.create(&[&rule, &set]);
    until_eq("the replica", 1, || fed.hub.get(&set)["status"]["readyReplicas"].take());
    (set, rule)
}

#[test]
fn the_old_copy_runs_on_while_the_destination_refuses_a_dry_run() {
    nothing_stops_for_a_destination_that_refuses(&Federation::shared(), 0, 1);
}

pub fn nothing_stops_for_a_destination_that_refuses(fed: &Federation, from: usize, to: usize) {
    let (ns, [home, away]) = (&fed.namespace("refused"), [MEMBERS[from], MEMBERS[to]]);
    let quota = object("v1", "ResourceQuota", ns, "none", &json!({"spec": {"hard": {"count/statefulsets.apps": "0"}}}));
    fed.members[to].create(&[&quota]);
    until("the quota to count", || fed.members[to].get(&quota)["status"]["used"].is_object());
    let (set, rule) = running_in(fed, ns, home);
    let before = fed.uids(&set);
    fed.hub.edit(&rule, &placed(&on(&[away])));
    fed.until_held(&set, &json!({home: "DestinationRefused"}));
    assert_mentions(&fed.ctl(&["why", "sts/db", "-n", ns]).stdout, &[away, "exceeded quota: none"]);
    assert_eq!(fed.uids(&set), before);
    fed.members[to].delete(&quota);
    fed.until_copies(&set, READY, &json!({away: 1}));
}

#[test]
fn a_copy_that_does_not_become_healthy_returns_to_its_claims() {
    let fed = Federation::shared();
    let ns = &fed.namespace("return");
    fed.disks(ns, &[0, 1], 1);
    let (set, books) = (with(&database(ns, "db", 1), &leaving_data()), volume_claim(ns, "books-db-0"));
    let (rule, broken) = (policy(ns, "db", &[&set], &on(&["member1"])), stall(&set, "member2"));
    fed.hub.create(&[&broken, &rule, &set]);
    let uid = fed.until_bound(0, &books);
    until_eq("the replica", 1, || fed.hub.get(&set)["status"]["readyReplicas"].take());
    fed.hub.edit(&rule, &placed(&on(&["member2"])));
    fed.until_in(&set, &["member2"]);
    fed.until_copies(&set, READY, &json!({"member1": 1}));
    fed.until_held(&set, &json!({"member1": "MoveFailed"}));
    fed.hub.until_event(&set, &["MoveFailed", "returns to member1"]);
    assert_eq!(fed.alive(0, &books), uid);

    fed.hub.delete(&broken);
    fed.ctl(&["release", "sts/db", "-n", ns, "--force"]).ok();
    fed.until_copies(&set, READY, &json!({"member2": 1}));
    fed.until_held(&set, &json!({}));
}

#[test]
fn a_copy_that_is_deleted_or_scaled_down_in_its_member_is_repaired() {
    a_missing_copy_starts_again(&Federation::shared(), 0);
}

pub fn a_missing_copy_starts_again(fed: &Federation, member: usize) {
    let (set, _) = running_in(fed, &fed.namespace("missing"), MEMBERS[member]);
    for _ in 0..2 {
        let uid = fed.alive(member, &set);
        fed.members[member].delete(&set);
        until("a new copy", || ![&Value::Null, &uid].contains(&&fed.alive(member, &set)));
    }
    fed.members[member].edit(&set, &json!({"spec": {"replicas": 0}}));
    fed.until_copies(&set, "/spec/replicas", &json!({MEMBERS[member]: 1}));
}
