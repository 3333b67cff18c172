//! Admission policies, APIServices and conversion webhooks that a policy claims. `helm` has the webhooks.

use http::Method;

use convoy_api::keys;
use convoy_test::objects::*;
use convoy_test::*;

const ADMISSION: &str = "admissionregistration.k8s.io/v1";

#[test]
fn a_claimed_admission_policy_guards_the_hub_only_if_it_is_labelled_or_released() {
    let fed = Federation::shared();
    let ns = &fed.namespace("guard");
    let rule = json!({"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"]});
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": ns}});
    let spec = json!({"matchConstraints": {"resourceRules": [rule], "namespaceSelector": selector}, "validations": [{"expression": "false"}]});
    let guard = object(ADMISSION, "ValidatingAdmissionPolicy", "", ns, &json!({"spec": spec}));
    let spec = json!({"policyName": ns, "validationActions": ["Deny"]});
    let binding = object(ADMISSION, "ValidatingAdmissionPolicyBinding", "", ns, &json!({"spec": spec}));
    let until_refused_by = |expected: [bool; 2]| {
        let (path, probe) = (format!("/api/v1/namespaces/{ns}/secrets?dryRun=All"), secret(ns, "probe", "x"));
        until_eq("the refusals", expected, || {
            [&fed.hub, &fed.members[0]].map(|it| it.call(Method::POST, &path, &probe).is_err())
        });
    };
    fed.hub.create(&[&guard, &binding]);
    until_refused_by([true, false]);
    let claiming = policy("", ns, &[&guard, &binding], &on(&["member1"]));
    fed.hub.create(&[&claiming]);
    until_refused_by([false, true]);
    fed.hub.label(&guard, keys::ENFORCE_ON_HUB, Some("true"));
    until_refused_by([true, true]);
    fed.hub.label(&guard, keys::ENFORCE_ON_HUB, None);
    until_refused_by([false, true]);
    fed.hub.delete(&claiming);
    until_refused_by([true, true]);
}

#[test]
fn the_hub_converts_with_no_webhook_of_the_chart_and_loses_nothing() {
    let fed = Federation::shared();
    let ns = &fed.namespace("convert");
    let version = |name: &str, field: &str| {
        let spec = json!({"type": "object", "properties": {field: {"type": "integer"}}});
        json!({"name": name, "served": true, "storage": name == "v1", "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}})
    };
    let server = json!({"service": {"namespace": ns, "name": "absent", "port": 443}});
    let conversion =
        json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": server}});
    let (group, versions) = (format!("{ns}.example.test"), [version("v1", "size"), version("v1beta1", "width")]);
    let crd = with(&custom_kind(&group, "Crate"), &json!({"spec": {"versions": versions, "conversion": conversion}}));
    fed.hub.create(&[&crd, &policy("", ns, &[&crd], &on(&["member1"]))]);
    fed.until_copies(&crd, "/spec/conversion", &json!({"member1": conversion}));

    let old = object(&format!("{group}/v1beta1"), "Crate", ns, "old", &json!({"spec": {"width": 3}}));
    let new = object(&format!("{group}/v1"), "Crate", ns, "new", &json!({"spec": {"size": 4}}));
    until("the hub to convert", || fed.hub.try_create(&old).is_ok());
    let crates = policy(ns, "crates", &[&json!({"apiVersion": new["apiVersion"], "kind": "Crate"})], &on(&["member1"]));
    fed.hub.create(&[&new, &crates]);
    until_eq("the copy", json!({"size": 4}), || fed.members[0].get(&new)["spec"].clone());
    until("the partial view to be refused", || {
        fed.binding(&old)["status"].to_string().contains("select it as v1beta1")
    });
    assert_eq!(fed.hub.get(&old)["spec"], json!({"width": 3}));

    fed.hub.edit(&crd, &json!({"spec": {"conversion": {"webhook": {"clientConfig": {"service": {"namespace": ns, "name": "renamed"}}}}}}));
    let renamed = json!({"service": {"namespace": ns, "name": "renamed", "port": 443}});
    fed.until_copies(&crd, "/spec/conversion/webhook/clientConfig", &json!({"member1": renamed}));
    fed.hub.delete(&namespace(ns));
    fed.hub.until_gone(&namespace(ns));
    fed.hub.delete(&crd);
}

#[test]
fn convoy_goes_on_serving_an_api_whose_apiservice_a_chart_takes_over_and_deletes() {
    let fed = Federation::exclusive();
    let own = object("apiregistration.k8s.io/v1", "APIService", "", "v1beta1.external.metrics.k8s.io", &json!({}));
    let before = fed.hub.get(&own);
    let server =
        json!({"service": {"namespace": "keda", "name": "adapter", "port": 443}, "insecureSkipTLSVerify": true});
    fed.hub.edit(&own, &json!({"metadata": {"labels": {"chart": "adapter"}}, "spec": server}));
    assert_eq!(fed.hub.get(&own)["spec"], before["spec"]);

    let labelled = json!({"apiVersion": "*", "kind": "*", "labelSelector": {"matchLabels": {"chart": "adapter"}}});
    let suspended = json!({"suspension": {"dispatching": true}});
    let claiming = policy_with("", "adapter", &[&labelled], &on(&["member1"]), &suspended);
    fed.hub.create(&[&claiming]);
    let sent = || {
        fed.hub.get(&work_of(&own, "member1"))["spec"]["workload"]["manifests"]
            .pointer("/0/spec")
            .cloned()
            .unwrap_or_default()
    };
    until_eq("the chart's server", server, || {
        let spec = sent();
        ["service", "insecureSkipTLSVerify", "caBundle"]
            .iter()
            .filter_map(|it| Some((*it, spec.get(it)?.clone())))
            .collect::<Value>()
    });
    fed.hub.delete(&claiming);
    fed.hub.delete(&own);
    until("the APIService to return", || {
        let found = fed.hub.get(&own);
        found["spec"] == before["spec"] && condition(&found, "Available")["status"] == "True"
    });
}
