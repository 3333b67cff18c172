//! Convoy beside the controllers of a member.

use http::Method;

use convoy_test::objects::*;
use convoy_test::*;

fn edit_as(member: &Api, manager: &str, object: &Value, subresource: &str, patch: &Value) {
    let url = format!("{}{subresource}?fieldManager={manager}", member.path(object));
    member.send(Method::PATCH, &url, patch, &[("content-type", "application/merge-patch+json")]).unwrap();
}

/// Edits the template, and returns member1's copy once that has the edit.
fn after_an_edit(fed: &Federation, template: &Value, round: &str) -> Value {
    fed.hub.label(template, "round", Some(round));
    fed.until_copies(template, "/metadata/labels/round", &json!({"member1": round}));
    fed.members[0].get(template)
}

#[test]
fn a_controllers_fields_stay_and_a_fight_is_named_until_the_field_is_ignored() {
    let fed = Federation::shared();
    let ns = &fed.namespace("controllers");
    let (trust, member) = (config_map(ns, "trust"), &fed.members[0]);
    let rule = policy(ns, "one", &[&trust], &on(&["member1"]));
    fed.hub.create(&[&rule, &trust]);
    fed.until_in(&trust, &["member1"]);
    edit_as(member, "injector", &trust, "", &json!({"data": {"bundle": "local"}}));
    assert_eq!(after_an_edit(&fed, &trust, "1")["data"], json!({"currency": "EUR", "bundle": "local"}));

    let insist = || edit_as(member, "localiser", &trust, "", &json!({"data": {"currency": "CHF"}}));
    until("the fight to be named", || {
        insist();
        let fight = condition(&fed.binding(&trust), "Contested");
        fight["message"].as_str().is_some_and(|it| it.contains("member1, localiser keeps changing /data/currency"))
    });
    assert_mentions(&fed.ctl(&["why", "configmap/trust", "-n", ns]).stdout, &["localiser", "ignoreFields"]);
    let refusal = fed.hub.try_edit(&rule, &json!({"spec": {"ignoreFields": ["data.currency"]}})).unwrap_err();
    assert_mentions(&refusal.to_string(), &["spec.ignoreFields[0]", "JSON pointer"]);
    fed.hub.edit(&rule, &json!({"spec": {"ignoreFields": ["/data/currency"]}}));
    until("the Work to have it", || fed.hub.get(&work_of(&trust, "member1"))["spec"]["ignoreFields"].is_array());
    after_an_edit(&fed, &trust, "2");
    insist();
    assert_eq!(after_an_edit(&fed, &trust, "3")["data"], json!({"currency": "CHF", "bundle": "local"}));
}

#[test]
fn a_members_autoscaler_and_restart_outlast_an_edit() {
    let fed = Federation::shared();
    let ns = &fed.namespace("autoscaled");
    let (web, member) = (deployment(ns, "web", 1), &fed.members[0]);
    fed.hub.create(&[&policy(ns, "one", &[&web], &on(&["member1"])), &web]);
    fed.until_in(&web, &["member1"]);
    edit_as(member, "kube-controller-manager", &web, "/scale", &json!({"spec": {"replicas": 2}}));
    member.kubectl(&["rollout", "restart", "deployment/web", "-n", ns]).ok();
    let spec = after_an_edit(&fed, &web, "1")["spec"].take();
    assert_eq!(spec["replicas"], 2);
    assert!(spec["template"]["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"].is_string(), "{spec}");
    fed.hub.edit(&web, &json!({"spec": {"replicas": 3}}));
    fed.until_copies(&web, "/spec/replicas", &json!({"member1": 3}));
}

#[test]
fn what_the_template_drops_goes_from_an_adopted_object_and_from_a_shared_list() {
    let fed = Federation::shared();
    let ns = &fed.namespace("dropped");
    let (prices, member) = (with(&config_map(ns, "prices"), &json!({"data": {"old": "x"}})), &fed.members[0]);
    let pulling =
        |names: &[&str]| json!({"imagePullSecrets": names.iter().map(|name| json!({"name": name})).collect::<Value>()});
    let account = object("v1", "ServiceAccount", ns, "till", &pulling(&["old"]));
    member.call(Method::POST, &format!("/api/v1/namespaces/{ns}/configmaps?fieldManager=helm"), &prices).unwrap();
    let adopting =
        policy_with(ns, "one", &[&prices, &account], &on(&["member1"]), &json!({"conflictResolution": "Overwrite"}));
    fed.hub.create(&[&adopting, &prices, &account]);
    after_an_edit(&fed, &prices, "1");
    fed.hub.edit(&prices, &json!({"data": {"old": null, "currency": "CHF"}}));
    fed.until_copies(&prices, "/data", &json!({"member1": {"currency": "CHF"}}));

    fed.until_in(&account, &["member1"]);
    edit_as(member, "platform", &account, "", &pulling(&["old", "platform"]));
    fed.hub.edit(&account, &pulling(&["new"]));
    fed.until_copies(
        &account,
        "/imagePullSecrets",
        &json!({"member1": pulling(&["new", "platform"])["imagePullSecrets"]}),
    );
}

#[test]
fn a_bound_claim_shows_its_size_on_the_hub_and_can_be_enlarged_there() {
    let fed = Federation::shared();
    let ns = &fed.namespace("enlarged");
    let claim = volume_claim(ns, "archive");
    let growing = json!({"provisioner": "disk.example.test", "allowVolumeExpansion": true});
    fed.members[0].create(&[&object("storage.k8s.io/v1", "StorageClass", "", ns, &growing), &volume(ns, ns)]);
    fed.hub.create(&[&policy(ns, "one", &[&claim], &on(&["member1"])), &claim]);
    until_eq("its size", "1Gi", || fed.hub.get(&claim)["status"]["capacity"]["storage"].take());
    fed.hub.edit(&claim, &json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}}));
    fed.until_copies(&claim, "/spec/resources/requests/storage", &json!({"member1": "2Gi"}));
    fed.hub.delete(&claim);
}
