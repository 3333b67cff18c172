//! A hub or a member that loses its data. The commands are those of the page on backups.

use std::process::Command;

use rustix::process::Signal;

use crate::docs::blocks;
use convoy_test::objects::*;
use convoy_test::*;

/// A Deployment that is divided over all members, with an override in one.
fn spread_workload(fed: &Federation, ns: &str) -> Value {
    let web = deployment(ns, "web", 7);
    // Equal weights leave a tie, which the template's uid settles.
    let rule = policy(ns, "web", &[&web], &weighted(&MEMBERS.map(|member| (member, 1))));
    let rename = json!({"imageOverrider": [{"component": "Tag", "operator": "replace", "value": "2"}]});
    let renamed = override_policy(ns, "web", &web, &json!({"clusterNames": ["member2"]}), &rename);
    fed.hub.create(&[&renamed, &rule, &web]);
    fed.until_in(&web, &MEMBERS);
    web
}

fn running(fed: &Federation, web: &Value) -> (Value, Value) {
    (fed.uids(web), fed.copies(web, "/spec"))
}

/// A StatefulSet with bound claims, in the member that its policy names. Bare members bind nothing by themselves.
fn database_in(fed: &Federation, ns: &str, member: usize) -> (Value, Value) {
    let set = database(ns, "db", 1);
    let rule = policy(ns, "db", &[&set], &on(&[MEMBERS[member]]));
    for api in &fed.members {
        api.create(&[&with(&volume_claim(ns, "books-db-0"), &json!({"spec": {"volumeName": "disk"}}))]);
    }
    fed.hub.create(&[&rule, &set]);
    until_eq("the workload", "True", || condition(&fed.binding(&set), "FullyApplied")["status"].clone());
    (set, rule)
}

/// Moves it after the backup, and gives the uid of its new copy.
fn move_database(fed: &Federation, (set, rule): &(Value, Value), member: &str) -> Value {
    fed.hub.edit(set, &leaving_data());
    fed.hub.edit(rule, &placed(&on(&[member])));
    fed.until_in(set, &[member]);
    fed.uids(set)
}

/// The restored hub finds the copy, and holds it where its newest data is.
fn assert_found(fed: &Federation, (set, _): &(Value, Value), member: &str, uid: &Value) {
    until("the copy to be found", || {
        assert_eq!(fed.uids(set), *uid);
        fed.binding(set)["status"]["heldCopies"][0]["reason"] == "BoundClaims"
    });
    fed.until_held(set, &json!({member: "BoundClaims"}));
    assert_eq!(fed.uids(set), *uid);
}

fn documented(fed: &Federation, step: &str) -> Outcome {
    let page = blocks(include_str!("../../docs/backup.md"), "sh");
    let mut command = shell(page.iter().find(|block| block.starts_with(&format!("# {step}"))).unwrap());
    command.current_dir(&fed.dir).env("HOME", &fed.dir).env("KUBECONFIG", &fed.hub.kubeconfig);
    run(command.env("MEMBER", "member1"))
}

fn erase(fed: &Federation, plane: &str) {
    for role in ["controller-manager", "apiserver", "etcd"] {
        fed.stop(&format!("{plane}-{role}"), Signal::KILL);
    }
    std::fs::remove_dir_all(fed.dir.join("data").join(plane)).unwrap();
}

#[test]
fn a_snapshot_takes_members_back_and_deletes_nothing() {
    let fed = &*Federation::exclusive_with(&["--bare"]);
    let stock = &Stock::new(fed, "restore");
    let web = &spread_workload(fed, &stock.namespace);
    let ran = running(fed, web);
    let [edited, deleted, newer] = ["edited", "deleted", "newer"].map(|name| stock.item(name));
    fed.hub.create(&[&edited, &deleted]);
    let database = database_in(fed, &fed.namespace("snapshot"), 1);
    stock.until_exact();
    let (data, snapshot) = (fed.dir.join("data/hub"), fed.dir.join("snapshot"));
    fed.signal("hub-etcd", Signal::STOP);
    run(Command::new("cp").arg("-a").args([&data, &snapshot])).ok();
    fed.signal("hub-etcd", Signal::CONT);

    fed.hub.edit(&edited, &json!({"data": {"state": "edited"}}));
    fed.hub.delete(&deleted);
    fed.hub.create(&[&newer]);
    let moved = move_database(fed, &database, "member3");
    stock.until_exact();
    let uids = || [&edited, &newer].map(|item| fed.uids(item));
    let before = uids();

    // `convoy hub` keeps running, so its caches see resource versions go back.
    erase(fed, "hub");
    std::fs::rename(snapshot, data).unwrap();
    fed.up(&[]);
    assert_found(fed, &database, "member3", &moved);
    fed.until_copies(&edited, "/data/state", &json!({"member1": "new", "member2": "new", "member3": "new"}));
    fed.until_in(&deleted, &MEMBERS);
    fed.settle(&stock.namespace);
    assert_eq!(uids(), before);

    fed.hub.create(&[&with(&newer, &json!({"data": {"state": "applied again"}}))]);
    stock.until_exact();
    assert_eq!(uids(), before);
    assert_eq!(running(fed, web), ran);
}

#[test]
fn an_export_is_taken_up_under_new_uids() {
    let fed = &*Federation::exclusive_with(&["--bare"]);
    let stock = &Stock::new(fed, "restore");
    let web = &spread_workload(fed, &stock.namespace);
    let ran = running(fed, web);
    let old_uid = fed.hub.get(web)["metadata"]["uid"].take();
    let database = database_in(fed, &fed.namespace("export"), 1);
    documented(fed, "Export").ok();
    let moved = move_database(fed, &database, "member3");
    fed.stop("convoy-hub", Signal::TERM);
    erase(fed, "hub");
    fed.up(&[]);
    fed.stop("convoy-hub", Signal::TERM);
    let restored = documented(fed, "Restore");
    assert!(restored.stderr.lines().all(|line| line.contains("AlreadyExists")), "{restored:#?}");
    fed.up(&[]);

    assert_found(fed, &database, "member3", &moved);
    let uid = fed.hub.get(web)["metadata"]["uid"].take();
    assert_ne!(uid, old_uid);
    let taken_up = json!({"member1": uid, "member2": uid, "member3": uid});
    fed.until_copies(web, "/metadata/annotations/resourcetemplate.karmada.io~1uid", &taken_up);
    stock.churn();
    stock.until_exact();
    assert_eq!(running(fed, web), ran, "{:?}", fed.hub.events(web));
}

#[test]
fn an_empty_member_with_a_new_authority_is_filled() {
    let fed = &*Federation::start(&["--bare"]);
    let stock = &Stock::new(fed, "restore");
    let web = &spread_workload(fed, &stock.namespace);
    let ran = running(fed, web);
    let (others, kubeconfig) = (&MEMBERS[1..], fed.members[0].kubeconfig.clone());
    erase(fed, "member1");
    std::fs::remove_dir_all(fed.dir.join("pki/member1")).unwrap();
    std::fs::remove_file(&kubeconfig).unwrap();
    until_eq("the loss to be noticed", "ClusterNotReachable", || fed.readiness("member1"));
    std::thread::scope(|scope| {
        // It returns when the member is Ready.
        scope.spawn(|| fed.up(&[]));
        until("the new API server", || fed.members[0].kubectl(&["get", "--raw=/readyz"]).code == Some(0));
        stock.churn();
        stock.until_exact_in(others);
        documented(fed, "New credentials").ok();
    });
    let rebuilt = Api::new(kubeconfig);
    until_eq("the objects", stock.contents(&fed.hub), || stock.contents(&rebuilt));
    until_eq("its share", ran.1["member1"].clone(), || rebuilt.get(web)["spec"].take());
}
