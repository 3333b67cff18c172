//! Which policy holds a template, and what happens when that changes.

use rustix::process::Signal;

use convoy_test::objects::*;
use convoy_test::*;

/// The name of the policy whose marks are on a stored object. It never has those of two.
fn holder(object: &Value) -> String {
    let marks = ["propagationpolicy", "clusterpropagationpolicy"].map(|kind| {
        let name = text(&object["metadata"]["annotations"][format!("{kind}.karmada.io/name")]);
        assert_eq!(name.is_empty(), object["metadata"]["labels"][format!("{kind}.karmada.io/permanent-id")].is_null());
        name
    });
    marks.concat()
}

#[track_caller]
fn until_held_by(fed: &Federation, template: &Value, policy: &str) {
    until_eq("the claim", [policy; 2], || [holder(&fed.hub.get(template)), holder(&fed.binding(template))]);
}

fn labelled(ns: &str, tier: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": ns, "labelSelector": {"matchLabels": {"tier": tier}}})
}

fn tiered(ns: &str, name: &str, tier: &str) -> Value {
    with(&config_map(ns, name), &json!({"metadata": {"labels": {"tier": tier}}}))
}

#[test]
fn a_claim_is_sticky_until_released_and_the_copies_outlast_it() {
    let fed = Federation::shared();
    let ns = &fed.namespace("sticky");
    let prices = config_map(ns, "prices");
    let wide = policy("", ns, &[&prices], &on(&["member1"]));
    let better = policy_with(ns, "better", &[&prices], &on(&["member1", "member2"]), &json!({"priority": 9}));
    fed.hub.create(&[&wide, &prices]);
    fed.until_in(&prices, &["member1"]);
    let (binding, first_copy) = (fed.binding(&prices)["metadata"]["uid"].clone(), fed.uids(&prices)["member1"].clone());
    fed.hub.create(&[&better]);
    fed.settle(ns);
    until_held_by(&fed, &prices, ns);

    fed.hub.delete(&wide);
    until_held_by(&fed, &prices, "better");
    fed.hub.until_gone(&wide);
    fed.until_in(&prices, &["member1", "member2"]);

    fed.hub.delete(&better);
    fed.hub.until_gone(&better);
    until_held_by(&fed, &prices, "");
    fed.hub.edit(&prices, &json!({"data": {"currency": "NOK"}}));
    fed.settle(ns);
    assert_eq!(fed.copies(&prices, "/data/currency"), json!({"member1": "EUR", "member2": "EUR"}));
    assert_eq!((&fed.binding(&prices)["metadata"]["uid"], &fed.uids(&prices)["member1"]), (&binding, &first_copy));
}

#[test]
fn a_template_that_stops_matching_is_handed_on() {
    let fed = Federation::shared();
    let ns = &fed.namespace("relabel");
    let prices = tiered(ns, "prices", "gold");
    let [gold, tin] = [("gold", "member1"), ("tin", "member2")]
        .map(|(tier, member)| policy(ns, tier, &[&labelled(ns, tier)], &on(&[member])));
    fed.hub.create(&[&gold, &tin, &prices]);
    fed.until_in(&prices, &["member1"]);
    fed.hub.label(&prices, "tier", Some("tin"));
    until_held_by(&fed, &prices, "tin");
    fed.until_in(&prices, &["member2"]);
    fed.hub.edit(&tin, &json!({"spec": {"resourceSelectors": [labelled(ns, "lead")]}}));
    until_held_by(&fed, &prices, "");
}

#[test]
fn preemption_takes_a_claim_and_a_lowered_priority_gives_it_up() {
    let fed = Federation::shared();
    let ns = &fed.namespace("preempt");
    let prices = config_map(ns, "prices");
    let eager = |name, priority, member| {
        policy_with(ns, name, &[&prices], &on(&[member]), &json!({"priority": priority, "preemption": "Always"}))
    };
    fed.hub.create(&[&policy_with("", ns, &[&prices], &on(&["member1"]), &json!({"priority": 99})), &prices]);
    until_held_by(&fed, &prices, ns);
    fed.hub.create(&[&eager("high", 5, "member2")]);
    fed.until_in(&prices, &["member2"]);
    fed.hub.create(&[&eager("middle", 3, "member3")]);
    fed.settle(ns);
    until_held_by(&fed, &prices, "high");

    fed.hub.edit(&eager("high", 5, "member2"), &json!({"spec": {"priority": 1}}));
    fed.until_in(&prices, &["member3"]);
    until("an event", || fed.hub.events(&prices).iter().any(|event| event.starts_with("PreemptPolicySucceed")));
}

#[test]
fn a_cluster_scoped_template_gets_a_cluster_binding() {
    let fed = Federation::shared();
    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "", "Shop:reader_1", &json!({}));
    fed.hub.create(&[&policy("", "shop-reader", &[&role], &on(&["member2"])), &role]);
    fed.until_in(&role, &["member2"]);
    until_eq("FullyApplied", "True", || condition(&fed.binding(&role), "FullyApplied")["status"].clone());
    assert_eq!(fed.binding(&role)["kind"], "ClusterResourceBinding");
    fed.hub.delete(&role);
    fed.hub.until_gone(&binding_of(&role));
    assert_eq!(fed.uids(&role), json!({}));
}

#[test]
fn a_template_is_propagated_in_the_version_that_its_policy_names() {
    let fed = Federation::shared();
    let ns = &fed.namespace("versions");
    let spec = json!({"spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "maxReplicas": 3}});
    let [old, new] = ["autoscaling/v1", "autoscaling/v2"]
        .map(|version| object(version, "HorizontalPodAutoscaler", ns, "scaler", &spec));
    let rule = policy(ns, "scaler", &[&old], &on(&["member1"]));
    let sent_as = || fed.hub.get(&work_of(&new, "member1"))["spec"]["workload"]["manifests"][0]["apiVersion"].clone();
    fed.hub.create(&[&rule, &new]);
    until_eq("the old version", "autoscaling/v1", sent_as);
    fed.until_in(&new, &["member1"]);
    let before = fed.uids(&new);
    fed.hub.edit(&rule, &json!({"spec": policy(ns, "", &[&new], &json!({}))["spec"]}));
    until_eq("the new version", "autoscaling/v2", sent_as);
    assert_eq!(fed.uids(&new), before);
}

#[test]
fn another_schedulers_binding_and_a_suspended_one_keep_their_clusters() {
    let fed = Federation::shared();
    let ns = &fed.namespace("scheduler");
    let (theirs, ours) = (config_map(ns, "theirs"), config_map(ns, "ours"));
    let rule = policy(ns, "ours", &[&ours], &on(&["member1"]));
    fed.hub.create(&[
        &policy_with(ns, "theirs", &[&theirs], &json!({}), &json!({"schedulerName": "other"})),
        &rule,
        &theirs,
        &ours,
    ]);
    until_held_by(&fed, &theirs, "theirs");
    assert_eq!(fed.binding(&theirs)["spec"]["clusters"], Value::Null);
    fed.hub.edit(&binding_of(&theirs), &json!({"spec": {"clusters": [{"name": "member3"}]}}));
    fed.until_in(&theirs, &["member3"]);

    fed.until_in(&ours, &["member1"]);
    fed.hub.edit(&binding_of(&ours), &json!({"spec": {"suspension": {"scheduling": true}}}));
    fed.hub.edit(&rule, &placed(&on(&["member2"])));
    until_eq("the new placement", on(&["member2"]), || fed.binding(&ours)["spec"]["placement"].clone());
    assert_eq!(fed.binding(&ours)["spec"]["clusters"], json!([{"name": "member1"}]));
    fed.hub.edit(&binding_of(&ours), &json!({"spec": {"suspension": null}}));
    fed.until_in(&ours, &["member2"]);
}

#[test]
fn a_lazy_policy_acts_at_the_next_edit_even_across_a_restart() {
    let fed = Federation::exclusive();
    let ns = &fed.namespace("lazy");
    let (older, newer) = (config_map(ns, "older"), config_map(ns, "newer"));
    let lazy = policy_with(ns, "lazy", &[&older, &newer], &on(&["member1"]), &json!({"activationPreference": "Lazy"}));
    fed.hub.create(&[&older, &lazy, &newer]);
    fed.until_in(&newer, &["member1"]);
    until_eq("the claim", "lazy", || holder(&fed.hub.get(&older)));
    fed.hub.edit(&lazy, &placed(&on(&["member2"])));

    fed.stop("convoy-hub", Signal::TERM);
    fed.up(&[]);
    fed.hub.label(&newer, "example.karmada.io/not-by-a-user", Some("x"));
    fed.settle(ns);
    assert_eq!(fed.binding(&older), Value::Null);
    fed.until_in(&newer, &["member1"]);

    fed.stop("convoy-hub", Signal::TERM);
    for template in [&older, &newer] {
        fed.hub.edit(template, &json!({"data": {"currency": "NOK"}}));
    }
    fed.up(&[]);
    fed.until_in(&older, &["member2"]);
    fed.until_in(&newer, &["member2"]);
}

#[test]
fn claims_catch_up_with_what_changed_while_the_hub_was_down() {
    let fed = Federation::exclusive();
    let ns = &fed.namespace("downtime");
    let [moved, orphaned, replaced] =
        [("moved", "gold"), ("orphaned", "lead"), ("replaced", "gold")].map(|(name, tier)| tiered(ns, name, tier));
    let [gold, tin, lead] =
        ["gold", "tin", "lead"].map(|tier| policy(ns, tier, &[&labelled(ns, tier)], &on(&["member1"])));
    fed.hub.create(&[&gold, &tin, &lead, &moved, &orphaned, &replaced]);
    for template in [&moved, &orphaned, &replaced] {
        fed.until_in(template, &["member1"]);
    }

    fed.stop("convoy-hub", Signal::TERM);
    fed.hub.label(&moved, "tier", Some("tin"));
    fed.hub.delete(&lead);
    fed.hub.delete(&replaced);
    fed.hub.create(&[&with(&replaced, &json!({"data": {"currency": "NOK"}}))]);
    fed.up(&[]);
    until_held_by(&fed, &moved, "tin");
    until_held_by(&fed, &orphaned, "");
    fed.hub.until_gone(&lead);
    fed.until_copies(&replaced, "/data/currency", &json!({"member1": "NOK"}));
    fed.until_in(&orphaned, &["member1"]);
}

#[test]
fn flags_skip_apis_and_namespaces_and_switch_controllers_off() {
    let fed = Federation::exclusive();
    let (ns, private) = (&fed.namespace("flags"), &fed.namespace("private"));
    fed.up(&[
        "--skipped-propagating-apis=v1/Secret",
        "--skipped-propagating-namespaces=kube-.*,private-.*",
        "--controllers=*,-namespace",
    ]);
    let skipped = [object("v1", "Secret", ns, "key", &json!({})), config_map(private, "prices"), namespace("uncopied")];
    let rule = policy("", ns, &[&skipped[0], &skipped[1]], &json!({}));
    fed.hub.create(&[&rule, &skipped[0], &skipped[1], &skipped[2]]);
    fed.settle(ns);
    assert!(skipped.iter().all(|object| fed.uids(object) == json!({})));
    until("the policy's status", || condition(&fed.hub.get(&rule), "Selecting").is_object());
    assert_mentions(text(&condition(&fed.hub.get(&rule), "Selecting")["message"]), &["v1 Secret is never", private]);
    fed.up(&[]);
    for object in &skipped {
        fed.until_in(object, &MEMBERS);
    }
}
