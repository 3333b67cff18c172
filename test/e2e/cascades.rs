//! Deletions in a member that would take other objects with them: of a Namespace, of a CRD, and of an owner.

use convoy_test::objects::*;
use convoy_test::*;

#[test]
fn a_namespace_goes_only_from_members_where_nothing_else_would_go_with_it() {
    a_namespace_stays_for_claims_and_for_what_others_made(&Federation::shared());
}

pub fn a_namespace_stays_for_claims_and_for_what_others_made(fed: &Federation) {
    let ns = &fed.namespace("tenant");
    fed.disks(ns, &[1], 2);
    let (set, books, templated) = (database(ns, "db", 1), volume_claim(ns, "books"), volume_claim(ns, "books-db-0"));
    let (web, service) = (
        deployment(ns, "web", 1),
        object("v1", "Service", ns, "web", &json!({"spec": {"ports": [{"port": 80}], "selector": {"app": "web"}}})),
    );
    let rules =
        [policy(ns, "data", &[&set, &books], &on(&["member2"])), policy(ns, "web", &[&web, &service], &json!({}))];
    fed.hub.create(&[&rules[0], &rules[1], &set, &books, &web, &service]);
    let uids = [&books, &templated].map(|claim| fed.until_bound(1, claim));
    until_eq("the pods", 3, || fed.ready_in_all(&web));
    let local = config_map(ns, "local-prices");
    fed.members[2].create(&[&local]);

    fed.hub.delete(&namespace(ns));
    fed.hub.until_gone(&namespace(ns));
    fed.until_in(&namespace(ns), &["member2", "member3"]);
    let [second, third] = ["member2", "member3"].map(|member| format!("{member}/{ns}"));
    fed.until_leftovers(ns, &[&second, "member2/books", "member2/books-db-0", &third]);
    assert_mentions(&fed.ctl(&["leftovers", "member3", "-n", ns]).ok(), &["Namespace", "ConfigMap local-prices"]);
    assert_eq!([&books, &templated].map(|claim| fed.alive(1, claim)), uids);
    assert_eq!([fed.uids(&web), fed.uids(&set)], [json!({}), json!({})]);

    let delete =
        |flags: &[&str]| fed.ctl(&[&["leftovers", "member3", "--delete", &format!("ns/{ns}")], flags].concat());
    delete(&[]).fails_with(&["ConfigMap local-prices", "--force"]);
    delete(&["--force"]).ok();
    fed.members[2].until_gone(&namespace(ns));

    fed.hub.create(&[&namespace(ns), &rules[0], &set, &books]);
    fed.until_copies(&set, "/status/readyReplicas", &json!({"member2": 1}));
    fed.until_leftovers(ns, &[]);
    assert_eq!([&books, &templated].map(|claim| fed.alive(1, claim)), uids);
}

/// A kind in the first two members, with the policy that sends its CRD there.
fn kind_in_two_members(fed: &Federation, ns: &str) -> (Value, Value) {
    let crd = custom_kind(&format!("{ns}.example.test"), "Crate");
    let rule = policy("", ns, &[&crd], &on(&MEMBERS[..2]));
    fed.hub.create(&[&rule, &crd]);
    fed.until_in(&crd, &MEMBERS[..2]);
    (crd, rule)
}

fn crate_in(ns: &str, name: &str) -> Value {
    object(&format!("{ns}.example.test/v1"), "Crate", ns, name, &json!({"spec": {"size": 1}}))
}

#[test]
fn a_crd_stays_where_the_member_has_objects_of_its_own() {
    let fed = Federation::shared();
    let ns = &fed.namespace("kind");
    let ((crd, _), local, sent) = (kind_in_two_members(&fed, ns), crate_in(ns, "local"), crate_in(ns, "sent"));
    fed.members[0].create(&[&local]);
    fed.hub.create(&[&policy(ns, "sent", &[&sent], &on(&MEMBERS[..2])), &sent]);
    until("both copies", || fed.members[..2].iter().all(|member| !member.get(&sent).is_null()));
    fed.hub.delete(&crd);
    fed.hub.until_gone(&binding_of(&crd));
    fed.until_in(&crd, &["member1"]);
    assert!(fed.alive(0, &local).is_string());
    assert_mentions(&fed.ctl(&["leftovers", "member1"]).ok(), &[&format!("Crate {ns}/local")]);
}

#[test]
fn an_operators_claims_hold_its_object_and_that_holds_its_crd() {
    let fed = Federation::shared();
    let ns = &fed.namespace("operated");
    fed.disks(ns, &[0], 1);
    let ((crd, kind_rule), store) = (kind_in_two_members(&fed, ns), crate_in(ns, "store"));
    let rule = policy(ns, "store", &[&store], &on(&["member1"]));
    fed.hub.create(&[&rule, &store]);
    let owned_by = |child: Value, owner: &Value| {
        until("the owner", || !fed.members[0].get(owner).is_null());
        let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"], "uid": fed.alive(0, owner)});
        let child = with(&child, &json!({"metadata": {"ownerReferences": [reference]}}));
        fed.members[0].create(&[&child]);
        child
    };
    let between = owned_by(config_map(ns, "instance"), &store);
    let books = owned_by(volume_claim(ns, "books"), &between);
    let uid = fed.until_bound(0, &books);

    fed.hub.edit(&rule, &placed(&on(&["member2"])));
    fed.hub.edit(&kind_rule, &placed(&on(&["member2"])));
    fed.until_held(&store, &json!({"member1": "BoundClaims"}));
    fed.until_held(&crd, &json!({"member1": "InUse"}));
    assert!(fed.alive(0, &store).is_string() && fed.members[1].get(&store).is_null());

    // The garbage collector can follow the owners only while their kind is served.
    fed.hub.edit(&kind_rule, &placed(&on(&MEMBERS[..2])));
    fed.until_held(&crd, &json!({}));
    fed.hub.edit(&store, &leaving_data());
    fed.members[0].until_gone(&between);
    until_eq("the garbage collector to pass it over", Some(1), || {
        fed.members[0].get(&books)["metadata"]["ownerReferences"].as_array().map(Vec::len)
    });
    fed.hub.edit(&kind_rule, &placed(&on(&["member2"])));
    fed.until_in(&crd, &["member2"]);
    assert_eq!(fed.alive(0, &books), uid);
}
