use convoy_api::{Metadata, ObjectMeta, keys};
use serde_json::{Value, json};

use super::*;

fn meta_of(object: &Value) -> ObjectMeta {
    serde_json::from_value(object["metadata"].clone()).unwrap()
}

fn written(object: &Value) -> Value {
    let mut copy = object.clone();
    as_written(&mut copy, &mut meta_of(object));
    copy
}

fn webhooks(name: &str) -> Value {
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": name, "labels": {keys::CLUSTER_POLICY_ID: "1"}},
        "webhooks": [{"name": "a"}, {"name": "b", "matchConditions": [{"name": "own", "expression": "true"}]}],
    })
}

fn api_service(spec: &Value) -> Value {
    json!({"kind": "APIService", "metadata": {"name": "v1.shop.test", "annotations": {}}, "spec": spec})
}

fn convoys() -> Value {
    json!({"service": {"namespace": keys::SYSTEM_NAMESPACE, "name": keys::HUB_NAME, "port": 9443}, "caBundle": "hubs"})
}

#[test]
fn only_what_is_claimed_and_no_guard_of_the_hub_is_for_members_only() {
    let mut system = ObjectMeta::default();
    assert!(!is_for_members_only(&webhooks("new"), &meta_of(&webhooks("new")), &system));
    system.set_annotation(keys::HUB_GUARDS, Some(&record_of_guards([webhooks("old")].iter())));
    for (name, pointer, value, expected) in [
        ("new", "", json!({}), true),
        ("old", "", json!({}), false),
        ("old", "labels", json!({keys::CLUSTER_POLICY_ID: "1", keys::ENFORCE_ON_HUB: "false"}), true),
        ("new", "labels", json!({keys::CLUSTER_POLICY_ID: "1", keys::ENFORCE_ON_HUB: ""}), false),
        ("new", "labels", json!({}), false),
        ("new", "annotations", json!({keys::INSTALLED_HASH: "1"}), false),
    ] {
        let mut object = webhooks(name);
        object["metadata"][pointer] = value;
        assert_eq!(is_for_members_only(&object, &meta_of(&object), &system), expected, "{object}");
    }
}

#[test]
fn every_webhook_is_switched_off_once_and_reaches_members_as_written() {
    let mut object = webhooks("shop");
    object["webhooks"] = match_conditions_patch(&object, true).unwrap()["webhooks"].take();
    for (pointer, expected) in
        [("0/matchConditions/0", "false"), ("1/matchConditions/0", "true"), ("1/matchConditions/1", "false")]
    {
        assert_eq!(object.pointer(&format!("/webhooks/{pointer}/expression")).unwrap(), expected);
    }
    assert_eq!(match_conditions_patch(&object, true), None);
    assert_eq!(written(&object), webhooks("shop"));
}

#[test]
fn a_server_that_is_set_aside_follows_whole_and_partial_edits() {
    let mut chart = api_service(&json!({"service": {"name": "api"}, "caBundle": "first", "group": "shop.test"}));
    let mut stored = chart.clone();
    set_server_aside(&mut stored, None, &json!({}));
    assert_eq!((&stored["spec"], written(&stored)), (&json!({"group": "shop.test"}), chart.clone()));

    let mut edited = stored.clone();
    (edited["spec"]["caBundle"], chart["spec"]["caBundle"]) = ("second".into(), "second".into());
    set_server_aside(&mut edited, Some(&stored), &json!({}));
    assert_eq!(written(&edited), chart);

    chart["spec"] = json!({"service": {"name": "other"}, "group": "shop.test"});
    edited["spec"] = chart["spec"].clone();
    set_server_aside(&mut edited, Some(&stored), &json!({}));
    assert_eq!(written(&edited), chart);
}

#[test]
fn nothing_of_convoys_own_server_reaches_the_members() {
    let mut own = api_service(&convoys());
    own["metadata"]["annotations"][keys::INSTALLED_HASH] = "1".into();
    let mut merged = own.clone();
    merged["spec"]["service"] = json!({"namespace": "kube-system", "name": "metrics", "port": 9443});
    merged["spec"]["insecureSkipTLSVerify"] = true.into();
    keep_convoys_server(&mut merged, &own);
    assert_eq!(merged["spec"], convoys());
    let chart = json!({"service": {"namespace": "kube-system", "name": "metrics"}, "insecureSkipTLSVerify": true});
    assert_eq!(written(&merged), api_service(&chart));

    let old = merged.clone();
    merged["metadata"]["labels"] = json!({keys::ENFORCE_ON_HUB: "true"});
    keep_convoys_server(&mut merged, &old);
    assert_eq!((&merged["spec"], &merged["metadata"]["annotations"]), (&chart, &json!({})));
}

#[test]
fn a_conversion_loses_nothing_and_a_partial_view_is_not_sent() {
    let version = |name: &str, spec: Value| json!({"name": name, "schema": {"openAPIV3Schema": {"properties": {"spec": {"properties": spec}}}}});
    let crd = json!({"spec": {"versions": [
        version("v1", json!({"name": {}, "mode": {"default": "fast"}, "rows": {"items": {"properties": {"id": {}}}}})),
        version("v0", json!({"name": {}, "a/b": {}, "rows": {"items": {"properties": {"id": {}, "size": {}}}}})),
    ]}});
    let spec = json!({"name": "front", "a/b": 1, "rows": [{"id": 1, "size": 2}]});
    let original = json!({"apiVersion": "shop.test/v0", "metadata": {"annotations": {}}, "spec": spec});
    let mut object = original.clone();
    convert(&mut object, "shop.test/v1", &crd);
    assert_eq!(object["spec"], json!({"name": "front", "rows": [{"id": 1}]}));
    assert!(check_whole(&object).unwrap_err().to_string().contains("select it as v0"));
    object["spec"]["mode"] = "fast".into();
    convert(&mut object, "shop.test/v0", &crd);
    assert!(check_whole(&object).is_ok());
    assert_eq!(object, original);
}
