//! Bound claims: what they hold back, and that they outlive everything but their own deletion.

use convoy_test::objects::*;
use convoy_test::*;

const READY: &str = "/status/readyReplicas";

fn with_dependencies(ns: &str, workload: &Value, member: &str) -> Value {
    policy_with(ns, "ledger", &[workload], &on(&[member]), &json!({"propagateDeps": true}))
}

#[test]
fn a_shared_claim_holds_its_workload_and_goes_only_where_it_was_last_used() {
    a_shared_claim_is_followed_from_first_use_to_deletion(&Federation::shared(), 0, 1);
}

pub fn a_shared_claim_is_followed_from_first_use_to_deletion(fed: &Federation, from: usize, to: usize) {
    let (ns, [home, away]) = (&fed.namespace("shared-claim"), [MEMBERS[from], MEMBERS[to]]);
    fed.disks(ns, &[from, to], 1);
    let (books, ledger) = (volume_claim(ns, "books"), with(&deployment(ns, "ledger", 1), &mounting("books")));
    let rule = with_dependencies(ns, &ledger, home);
    fed.hub.create(&[&books, &rule, &ledger]);
    let uid = fed.until_bound(from, &books);
    until_eq("the workload", 1, || fed.hub.get(&ledger)["status"]["readyReplicas"].take());

    let file = fed.dir.join(format!("{ns}.json"));
    std::fs::write(&file, with(&rule, &placed(&on(&[away]))).to_string()).unwrap();
    assert_mentions(&fed.ctl(&["plan", "-f", file.to_str().unwrap()]).ok(), &["is held", "bound claim books"]);
    fed.hub.edit(&rule, &placed(&on(&[away])));
    fed.until_held(&ledger, &json!({home: "BoundClaims"}));
    let why = fed.ctl(&["why", "deploy/ledger", "-n", ns]).stdout;
    assert_mentions(&why, &["bound claim books", "convoy.dev/data=leave", "convoyctl release"]);
    fed.hub.edit(&ledger, &json!({"spec": {"minReadySeconds": 1}}));
    fed.until_copies(&ledger, "/spec/minReadySeconds", &json!({home: 1}));
    assert_eq!(fed.uids(&books), json!({home: uid}));

    fed.hub.edit(&ledger, &leaving_data());
    fed.until_copies(&ledger, READY, &json!({away: 1}));
    fed.until_leftovers(ns, &[&format!("{home}/books")]);
    until("the metric", || total(&fed.metrics(), &format!("convoy_leftovers{{cluster_name=\"{home}\"}}")) > 0);
    assert_mentions(&fed.ctl(&["doctor"]).stdout, &[&format!("convoyctl leftovers {home}")]);
    fed.hub.edit(&rule, &placed(&on(&[home])));
    fed.until_copies(&ledger, READY, &json!({home: 1}));
    fed.until_leftovers(ns, &[&format!("{away}/books")]);

    fed.hub.delete(&ledger);
    fed.until_leftovers(
        ns,
        &[from.min(to), from.max(to)].map(|it| format!("{}/books", MEMBERS[it])).each_ref().map(String::as_str),
    );
    assert_eq!(fed.alive(from, &books), uid);
    fed.hub.delete(&books);
    fed.until_in(&books, &[away]);

    let delete = |flags: &[&str]| fed.ctl(&[&["leftovers", away, "-n", ns, "--delete"], flags].concat());
    delete(&["pvc/absent"]).fails_with(&["no leftover", "pvc/absent"]);
    assert_mentions(&delete(&["pvc/books", "--dry-run"]).ok(), &[&format!("{ns}/books"), "dry run"]);
    assert!(fed.alive(to, &books).is_string());
    delete(&["pvc/books"]).ok();
    fed.until_in(&books, &[]);
}

#[test]
fn a_claim_that_leaves_the_pod_spec_stays_if_it_is_bound() {
    let fed = Federation::shared();
    let ns = &fed.namespace("unmounted");
    fed.disks(ns, &[0], 1);
    let (books, unbound) =
        (volume_claim(ns, "books"), with(&volume_claim(ns, "unbound"), &json!({"spec": {"storageClassName": "none"}})));
    let volumes = ["books", "unbound"].map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
    let ledger = with(&deployment(ns, "ledger", 1), &pods(&json!({"volumes": volumes})));
    fed.hub.create(&[&books, &unbound, &with_dependencies(ns, &ledger, "member1"), &ledger]);
    let uid = fed.until_bound(0, &books);
    fed.until_in(&unbound, &["member1"]);
    until_eq("the hub to know", "Bound", || fed.hub.get(&books)["status"]["phase"].take());

    fed.hub.edit(&ledger, &pods(&json!({"volumes": null})));
    fed.until_in(&unbound, &[]);
    fed.until_leftovers(ns, &["member1/books"]);
    fed.hub.edit(&ledger, &mounting("books"));
    fed.until_leftovers(ns, &[]);
    assert_eq!(fed.alive(0, &books), uid);

    fed.hub.delete(&ledger);
    fed.until_leftovers(ns, &["member1/books"]);
    until("its pods to end", || fed.members[0].list("v1", "Pod", ns).is_empty());
    fed.ctl(&["leftovers", "member1", "--delete", &format!("{ns}/books")]).ok();
    fed.hub.until_gone(&work_of(&books, "member1"));
    assert_eq!(fed.members[0].get(&books), Value::Null);
}

#[test]
fn deleting_a_claim_spares_the_copy_that_a_move_has_only_just_left() {
    let fed = Federation::shared();
    let ns = &fed.namespace("just-left");
    fed.disks(ns, &[0, 1], 1);
    let recreated = with(&mounting("books"), &json!({"spec": {"strategy": {"type": "Recreate"}}}));
    let (books, ledger) =
        (volume_claim(ns, "books"), with(&with(&deployment(ns, "ledger", 1), &recreated), &leaving_data()));
    let rule = with_dependencies(ns, &ledger, "member1");
    fed.hub.create(&[&stall(&ledger, "member2"), &books, &rule, &ledger]);
    let uid = fed.until_bound(0, &books);
    until_eq("the workload", 1, || fed.hub.get(&ledger)["status"]["readyReplicas"].take());
    fed.hub.edit(&rule, &placed(&on(&["member2"])));
    fed.until_in(&ledger, &["member2"]);
    fed.hub.delete(&books);
    fed.hub.until_gone(&binding_of(&books));
    assert_eq!([fed.alive(0, &books), fed.alive(1, &books)], [uid, Value::Null]);
}

#[test]
fn a_volume_outlives_its_placement_and_goes_with_its_template() {
    let fed = Federation::shared();
    let name = &fed.namespace("volume");
    let disk = volume(name, name);
    let rule = policy("", name, &[&disk], &on(&["member1"]));
    fed.hub.create(&[&rule, &disk]);
    fed.until_in(&disk, &["member1"]);
    fed.hub.edit(&rule, &placed(&on(&["member2"])));
    fed.until_in(&disk, &["member1", "member2"]);
    fed.hub.until_gone(&work_of(&disk, "member1"));
    fed.hub.delete(&disk);
    fed.until_in(&disk, &["member1"]);
    fed.ctl(&["leftovers", "member1", "--delete", &format!("pv/{name}")]).ok();
    fed.until_in(&disk, &[]);
}

#[test]
fn only_the_users_scaling_and_deleting_set_off_a_retention_policy() {
    only_the_user_sets_off_the_retention_policy(&Federation::shared(), 0, 1);
}

pub fn only_the_user_sets_off_the_retention_policy(fed: &Federation, from: usize, to: usize) {
    let (ns, [home, away]) = (&fed.namespace("retention"), [MEMBERS[from], MEMBERS[to]]);
    fed.disks(ns, &[from, to], 2);
    let (set, claims) = (database(ns, "db", 2), [0, 1].map(|index| volume_claim(ns, &format!("books-db-{index}"))));
    let rule = policy(ns, "db", &[&set], &weighted(&[(home, 1)]));
    fed.hub.create(&[&rule, &set]);
    let uids = claims.each_ref().map(|claim| fed.until_bound(from, claim));
    fed.until_copies(&set, READY, &json!({home: 2}));
    let at_home = || claims.each_ref().map(|claim| fed.alive(from, claim));

    fed.hub.edit(&rule, &placed(&weighted(&[(home, 1), (away, 1)])));
    fed.until_held(&set, &json!({home: "BoundClaims"}));
    assert_eq!(fed.copies(&set, "/spec/replicas"), json!({home: 2}));
    fed.hub.edit(&set, &leaving_data());
    fed.until_copies(&set, READY, &json!({home: 1, away: 1}));
    fed.until_leftovers(ns, &[&format!("{home}/books-db-1")]);
    fed.hub.edit(&rule, &placed(&weighted(&[(away, 1)])));
    fed.until_copies(&set, READY, &json!({away: 2}));
    assert_eq!(at_home(), uids);

    fed.hub.edit(&rule, &placed(&weighted(&[(home, 1)])));
    fed.until_copies(&set, READY, &json!({home: 2}));
    fed.until_leftovers(ns, &[&format!("{away}/books-db-0"), &format!("{away}/books-db-1")]);
    assert_eq!(at_home(), uids);
    fed.hub.edit(&set, &json!({"spec": {"replicas": 1}}));
    until_eq("whenScaled", [uids[0].clone(), Value::Null], at_home);
    fed.hub.delete(&set);
    until_eq("whenDeleted", [Value::Null, Value::Null], at_home);
    assert!(claims.iter().all(|claim| fed.alive(to, claim).is_string()));
}

#[test]
fn scaling_a_cluster_down_to_nothing_sets_off_when_scaled_there() {
    let fed = Federation::shared();
    let ns = &fed.namespace("last-replica");
    fed.disks(ns, &[0, 1], 1);
    let (set, books) = (database(ns, "db", 2), volume_claim(ns, "books-db-0"));
    fed.hub.create(&[&policy(ns, "db", &[&set], &weighted(&[("member1", 1), ("member2", 1)])), &set]);
    until_eq("both replicas", 2, || fed.hub.get(&set)["status"]["readyReplicas"].take());
    fed.hub.edit(&set, &json!({"spec": {"replicas": 1}}));
    let names = |copies: Value| copies.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    until("one copy and its claim", || {
        names(fed.uids(&set)).len() == 1 && names(fed.uids(&books)) == names(fed.uids(&set))
    });
}

#[test]
fn releasing_the_only_copy_that_serves_needs_force_and_leaves_its_claims() {
    let fed = Federation::shared();
    let ns = &fed.namespace("forced");
    fed.disks(ns, &[0, 1], 1);
    let (set, books) = (database(ns, "db", 1), volume_claim(ns, "books-db-0"));
    let rule = policy(ns, "db", &[&set], &on(&["member1"]));
    fed.hub.create(&[&rule, &set]);
    let uid = fed.until_bound(0, &books);
    until_eq("the replica", 1, || fed.hub.get(&set)["status"]["readyReplicas"].take());
    fed.hub.edit(&rule, &placed(&on(&["member2"])));
    fed.until_held(&set, &json!({"member1": "BoundClaims"}));

    let release = |flags: &[&str]| fed.ctl(&[&["release", "sts/db", "-n", ns], flags].concat());
    assert_mentions(&release(&["--dry-run"]).ok(), &["member1", "stops the whole copy", "books-db-0"]);
    release(&[]).fails_with(&["only copy", "--force"]);
    fed.settle(ns);
    assert_eq!(fed.copies(&set, READY), json!({"member1": 1}));
    release(&["--force"]).ok();
    fed.until_copies(&set, READY, &json!({"member2": 1}));
    assert_eq!(fed.alive(0, &books), uid);
}
