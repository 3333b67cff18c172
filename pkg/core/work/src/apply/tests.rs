//! What an update keeps of the member's object.

use convoy_api::{RawJson, Receipt, Work, keys};
use convoy_interpreter::Interpreter;
use serde_json::{Value, json};

use super::{Manifest, contested};

fn object(kind: &str, mut body: Value, managers: &[(&str, Value)]) -> Value {
    let entry = |(name, fields): &(&str, Value)| {
        let (name, subresource) = name.split_once('/').map_or((*name, None), |(name, sub)| (name, Some(sub)));
        json!({"manager": name, "operation": "Update", "subresource": subresource, "fieldsV1": fields})
    };
    let metadata = json!({"name": "web", "labels": {keys::MANAGED: "true"}, "managedFields": managers.iter().map(entry).collect::<Value>()});
    json_patch::merge(&mut body, &json!({"apiVersion": "v1", "kind": kind}));
    body["metadata"] = if managers.is_empty() { json!({"name": "web"}) } else { metadata };
    body
}

fn merged(template: Value, live: &Value, last: Option<&Receipt>, ignored: &[&str]) -> Value {
    let mut work = Work::default();
    work.spec.ignore_fields = ignored.iter().map(|pointer| (*pointer).to_owned()).collect();
    let json = RawJson::from(&object(live["kind"].as_str().unwrap(), template, &[]));
    Manifest::new(&work, &json).unwrap().after(last).merged_with(live, &Interpreter::default()).unwrap()
}

#[test]
fn only_a_controllers_additions_stay() {
    let owning = |key: &str| json!({"f:data": {format!("f:{key}"): {}}});
    let managers = [
        ("injector", owning("a")),
        ("kubectl-edit", owning("b")),
        ("convoy", owning("c")),
        ("karmada-agent", owning("d")),
    ];
    let live = object("ConfigMap", json!({"data": {"a": "1", "b": "2", "c": "3", "d": "4"}}), &managers);
    assert_eq!(merged(json!({"data": {"e": "5"}}), &live, None, &[])["data"], json!({"a": "1", "e": "5"}));
    let overruled = merged(json!({"data": {"a": "0"}}), &live, None, &[]);
    assert_eq!(overruled["data"], json!({"a": "0"}));
    assert_eq!(contested(&overruled, &live).unwrap(), ("injector".to_owned(), "/data/a".to_owned()));
}

#[test]
fn an_injected_field_goes_with_the_item_that_the_template_dropped() {
    let hooks = |names: &[&str], fields: &Value| {
        let hook = |name: &&str| (format!(r#"k:{{"name":"{name}"}}"#), fields.clone());
        json!({"f:webhooks": names.iter().map(hook).collect::<Value>()})
    };
    let injected = |name: &str| json!({"name": name, "caBundle": "x"});
    let managers = [
        ("convoy", hooks(&["a", "b"], &json!({".": {}, "f:name": {}}))),
        ("injector", hooks(&["a", "b"], &json!({".": {}, "f:caBundle": {}}))),
    ];
    let live = object("Hooks", json!({"webhooks": [injected("a"), injected("b")]}), &managers);
    assert_eq!(merged(json!({"webhooks": [{"name": "b"}]}), &live, None, &[])["webhooks"], json!([injected("b")]));
}

#[test]
fn the_tool_that_first_made_an_object_keeps_nothing() {
    let live = object(
        "ConfigMap",
        json!({"data": {"a": "1", "b": "2"}}),
        &[("helm", json!({"f:data": {"f:a": {}, "f:b": {}}}))],
    );
    let update = merged(json!({"data": {"a": "1"}}), &live, None, &[]);
    assert_eq!(update["data"], json!({"a": "1"}));
    assert_eq!(update["metadata"]["managedFields"][0]["manager"], "convoy-adopted");
}

#[test]
fn an_autoscaler_keeps_its_count_until_the_hub_sends_another() {
    let last = Receipt { replicas: Some(2), ..Receipt::default() };
    for (manager, sent, expected) in
        [("kube-controller-manager/scale", 2, 7), ("kube-controller-manager/scale", 3, 3), ("kubectl/scale", 2, 2)]
    {
        let live =
            object("Widget", json!({"spec": {"replicas": 7}}), &[(manager, json!({"f:spec": {"f:replicas": {}}}))]);
        assert_eq!(merged(json!({"spec": {"replicas": sent}}), &live, Some(&last), &[])["spec"]["replicas"], expected);
    }
}

#[test]
fn the_later_restart_wins_and_one_that_the_template_dropped_goes() {
    let at = |year: i32| json!({"spec": {"template": {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": format!("{year}-01-01T00:00:00Z")}}}}});
    let owned = json!({"f:spec": {"f:template": {"f:metadata": {"f:annotations": {"f:kubectl.kubernetes.io/restartedAt": {}}}}}});
    let never = json!({"spec": {"template": {}}});
    for (manager, template, expected) in [
        ("kubectl-rollout", never.clone(), at(2031)),
        ("kubectl-rollout", at(2030), at(2031)),
        ("kubectl-rollout", at(2032), at(2032)),
        ("convoy", never.clone(), never),
    ] {
        let live = object("Widget", at(2031), &[(manager, owned.clone())]);
        assert_eq!(merged(template, &live, None, &[])["spec"], expected["spec"]);
    }
}

#[test]
fn an_account_loses_only_the_secrets_that_the_hub_had_named() {
    let naming =
        |names: &[&str]| json!({"imagePullSecrets": names.iter().map(|name| json!({"name": name})).collect::<Value>()});
    let live =
        object("ServiceAccount", naming(&["old", "platform"]), &[("platform", json!({"f:imagePullSecrets": {}}))]);
    let last = Receipt { secrets: vec!["old".into()], ..Receipt::default() };
    for (sent, expected) in
        [(&["new"][..], &["new", "platform"][..]), (&[], &["platform"]), (&["old"], &["old", "platform"])]
    {
        assert_eq!(
            merged(naming(sent), &live, Some(&last), &[])["imagePullSecrets"],
            naming(expected)["imagePullSecrets"]
        );
    }
}

#[test]
fn ignored_fields_are_the_members_whether_changed_added_or_removed() {
    let theirs = json!({"size": 9, "tuning": {"a/b": 1, "other": 2}, "parts": [{"name": "mesh", "cpu": 1}, {"name": "web", "cpu": 8}]});
    let live = object("Widget", json!({"spec": theirs}), &[("kubectl", json!({}))]);
    let ours =
        json!({"spec": {"size": 1, "mode": "x", "parts": [{"name": "web", "cpu": 2}, {"name": "new", "cpu": 3}]}});
    let ignored = ["/spec/size", "/spec/mode", "/spec/tuning/a~1b", "/spec/parts/*/cpu", "/spec/absent/field"];
    let expected =
        json!({"size": 9, "tuning": {"a/b": 1}, "parts": [{"name": "web", "cpu": 8}, {"name": "new", "cpu": 3}]});
    assert_eq!(merged(ours, &live, None, &ignored)["spec"], expected);
}
