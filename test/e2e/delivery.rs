//! The main job: a template and a policy become running copies.

use convoy_test::objects::*;
use convoy_test::*;

const REPLICAS: &str = "/spec/replicas";

#[test]
fn a_weighted_deployment_runs_follows_edits_and_goes() {
    let fed = Federation::shared();
    let ns = &fed.namespace("weights");
    let web = deployment(ns, "web", 9);
    fed.hub.create(&[&policy(ns, "web", &[&web], &weighted(&[("member1", 2), ("member2", 1)])), &web]);
    fed.until_copies(&web, "/status/readyReplicas", &json!({"member1": 6, "member2": 3}));
    until_eq("9 ready on the hub", 9, || fed.hub.get(&web)["status"]["readyReplicas"].clone());
    assert_mentions(&fed.hub.kubectl(&["get", "deployment", "-n", ns]).ok(), &["9/9"]);

    fed.hub.edit(&web, &json!({"spec": {"replicas": 3}}));
    fed.until_copies(&web, REPLICAS, &json!({"member1": 2, "member2": 1}));
    fed.hub.edit(&web, &image("web:2"));
    fed.until_copies(&web, "/spec/template/spec/containers/0/image", &json!({"member1": "web:2", "member2": "web:2"}));

    fed.members[0].edit(&web, &json!({"spec": {"replicas": 7}}));
    fed.members[1].delete(&web);
    fed.until_copies(&web, REPLICAS, &json!({"member1": 2, "member2": 1}));

    fed.hub.delete(&web);
    fed.hub.until_gone(&binding_of(&web));
    assert_eq!(fed.copies(&web, ""), json!({}));
    assert_eq!(fed.hub.get(&work_of(&web, "member1")), Value::Null);
}

#[test]
fn bindings_works_and_copies_carry_karmadas_marks() {
    let fed = Federation::shared();
    let ns = &fed.namespace("marks");
    let web = deployment(ns, "web", 1);
    let rule = fed.hub.try_create(&policy(ns, "spread", &[&web], &on(&["member1"]))).unwrap();
    fed.hub.create(&[&web]);
    until_eq("FullyApplied", "True", || condition(&fed.binding(&web), "FullyApplied")["status"].clone());
    let objects =
        [fed.hub.get(&web), fed.binding(&web), fed.hub.get(&work_of(&web, "member1")), fed.members[0].get(&web)];
    let [template, binding, work, copy] = objects.each_ref().map(|object| &object["metadata"]);

    let id = |object: &Value, kind: &str| text(&object["labels"][format!("{kind}.karmada.io/permanent-id")]).to_owned();
    for (kind, holders) in [
        ("propagationpolicy", vec![&rule["metadata"], template, binding, copy]),
        ("resourcebinding", vec![binding, work, copy]),
        ("work", vec![work, copy]),
    ] {
        assert!(
            holders.iter().all(|holder| id(holder, kind).len() == 36 && id(holder, kind) == id(holders[0], kind)),
            "{kind}"
        );
    }
    assert_eq!(binding["ownerReferences"][0]["uid"], template["uid"]);
    assert_eq!(binding["finalizers"], json!(["karmada.io/binding-controller"]));
    assert_eq!(work["finalizers"], json!(["karmada.io/execution-controller"]));
    assert_eq!(copy["labels"]["karmada.io/managed"], "true");
    for (key, value) in [
        ("propagationpolicy.karmada.io/name", json!("spread")),
        ("resourcebinding.karmada.io/name", json!("web-deployment")),
        ("work.karmada.io/name", work["name"].clone()),
        ("work.karmada.io/conflict-resolution", json!("abort")),
        ("resourcetemplate.karmada.io/uid", template["uid"].clone()),
        ("resourcetemplate.karmada.io/generation", json!(template["generation"].to_string())),
    ] {
        assert_eq!(copy["annotations"][key], value, "{key}");
    }
    assert_eq!(condition(&objects[1], "Scheduled")["reason"], "Success");
    assert_eq!(objects[1]["status"]["schedulerObservedGeneration"], binding["generation"]);
}

#[test]
fn a_custom_kind_goes_where_it_is_served_as_soon_as_it_is() {
    let fed = Federation::shared();
    let ns = &fed.namespace("custom");
    let group = format!("{ns}.example.test");
    let (crd, spec) = (
        custom_kind(&group, "Coupon"),
        json!({"percent": 10, "tags": [], "note": "<&>", "big": 9_007_199_254_740_993_i64}),
    );
    let coupon = object(&format!("{group}/v1"), "Coupon", ns, "spring", &json!({"spec": spec}));
    fed.hub.create(&[&policy(ns, "all", &[&coupon], &json!({})), &crd, &coupon]);
    until_eq("no fit", "NoClusterFit", || condition(&fed.binding(&coupon), "Scheduled")["reason"].clone());

    fed.members[0].create(&[&crd]);
    until_eq("the coupon", spec.clone(), || fed.members[0].get(&coupon)["spec"].clone());
    assert_eq!(fed.binding(&coupon)["spec"]["clusters"], json!([{"name": "member1"}]));
    fed.members[1].create(&[&crd]);
    until_eq("the coupon", spec, || fed.members[1].get(&coupon)["spec"].clone());
}

#[test]
fn a_typo_in_a_placement_deletes_nothing_and_edits_still_arrive() {
    let fed = Federation::shared();
    let ns = &fed.namespace("typo");
    let web = deployment(ns, "web", 1);
    let rule = policy(ns, "web", &[&web], &on(&["member1"]));
    fed.hub.create(&[&rule, &web]);
    fed.until_in(&web, &["member1"]);
    let before = fed.uids(&web);

    fed.hub.edit(&rule, &placed(&on(&["membre1"])));
    until_eq("no fit", "NoClusterFit", || condition(&fed.binding(&web), "Scheduled")["reason"].clone());
    until("an event", || fed.hub.events(&web).iter().any(|event| event.starts_with("ScheduleBindingFailed: 0/")));
    fed.hub.edit(&web, &json!({"spec": {"replicas": 2}}));
    fed.until_copies(&web, REPLICAS, &json!({"member1": 2}));
    fed.hub.edit(&web, &json!({"spec": {"replicas": 0}}));
    fed.until_copies(&web, REPLICAS, &json!({"member1": 0}));
    assert_eq!(fed.uids(&web), before);
}

#[test]
fn a_namespace_is_copied_unless_exempt_and_goes_with_its_original() {
    let fed = Federation::shared();
    let exempt = with(
        &namespace("exempt"),
        &json!({"metadata": {"labels": {"namespace.karmada.io/skip-auto-propagation": "True"}}}),
    );
    fed.hub.create(&[&exempt, &namespace("kube-extra")]);
    let copied = namespace(&fed.namespace("copied"));
    fed.hub.label(&copied, "team", Some("till"));
    fed.until_copies(
        &copied,
        "/metadata/labels/team",
        &json!({"member1": "till", "member2": "till", "member3": "till"}),
    );
    assert_eq!([fed.uids(&exempt), fed.uids(&namespace("kube-extra"))], [json!({}), json!({})]);
    assert_eq!(fed.hub.get(&work_of(&namespace("default"), "member1")), Value::Null);

    fed.hub.delete(&copied);
    fed.until_in(&copied, &[]);
}

#[test]
fn two_kinds_of_one_name_are_both_delivered_and_removed_apart() {
    let fed = Federation::shared();
    let ns = &fed.namespace("collision");
    let later = crate::scripts::install(&fed, ns, (&format!("{ns}.example.test"), "ConfigMap"), &json!({}));
    let earlier = config_map(ns, "web");
    fed.hub.create(&[&policy(ns, "both", &[&earlier, &later], &on(&["member1"])), &earlier]);
    fed.until_in(&earlier, &["member1"]);
    fed.hub.create(&[&later]);
    fed.until_in(&later, &["member1"]);
    let (before, kind) = (fed.uids(&later), format!("configmaps.{ns}.example.test/web"));
    until_eq("why", Some(0), || fed.ctl(&["why", &kind, "-n", ns]).code);

    fed.hub.delete(&earlier);
    fed.until_in(&earlier, &[]);
    fed.hub.label(&later, "edited", Some("yes"));
    fed.until_copies(&later, "/metadata/labels/edited", &json!({"member1": "yes"}));
    assert_eq!(fed.uids(&later), before);
    fed.hub.delete(&later);
    fed.until_in(&later, &[]);
}

#[test]
fn a_deletion_in_the_foreground_waits_for_the_members() {
    let fed = Federation::shared();
    let ns = &fed.namespace("foreground");
    let (prices, member) = (config_map(ns, "prices"), &fed.members[0]);
    fed.hub.create(&[&policy(ns, "one", &[&prices], &on(&["member1"])), &prices]);
    fed.until_in(&prices, &["member1"]);
    member.edit(&prices, &json!({"metadata": {"finalizers": ["example.test/tidy-up"]}}));
    fed.hub.kubectl(&["delete", "configmap/prices", "-n", ns, "--cascade=foreground", "--wait=false"]).ok();
    until("the member's deletion to begin", || fed.alive(0, &prices).is_null());
    fed.settle(ns);
    assert!(fed.hub.get(&prices).is_object() && fed.hub.get(&work_of(&prices, "member1")).is_object());
    member.edit(&prices, &json!({"metadata": {"finalizers": null}}));
    fed.hub.until_gone(&prices);
}

#[test]
fn an_orphaned_stateful_set_takes_new_claim_templates_and_keeps_its_pods() {
    let fed = Federation::shared();
    let ns = &fed.namespace("orphaned");
    let (mut books, pod) = (database(ns, "db", 1), object("v1", "Pod", ns, "db-0", &json!({})));
    let claim = volume_claim(ns, "books-db-0");
    fed.hub.create(&[&policy(ns, "one", &[&books], &on(&["member1"])), &books]);
    fed.until_in(&pod, &["member1"]);
    let before = [fed.alive(0, &pod), fed.alive(0, &claim)];
    fed.hub.kubectl(&["delete", "statefulset/db", "-n", ns, "--cascade=orphan"]).ok();
    let size = "/spec/volumeClaimTemplates/0/spec/resources/requests/storage";
    *books.pointer_mut(size).unwrap() = "2Gi".into();
    fed.hub.create(&[&books]);
    fed.until_copies(&books, size, &json!({"member1": "2Gi"}));
    fed.until_copies(&pod, "/metadata/ownerReferences/0/uid", &fed.uids(&books));
    assert_eq!([fed.alive(0, &pod), fed.alive(0, &claim)], before);
}
