//! Writes what Karmada would have left on a hub and in its members.

use convoy_api::{keys, names};
use http::Method;
use rustix::process::Signal;

use convoy_test::objects::*;
use convoy_test::*;

pub const NS: &str = "shop";
pub const WEBHOOKS: &str = "admissionregistration.k8s.io/v1";
/// Nothing listens there.
const KARMADAS_WEBHOOK: &str = "https://127.0.0.1:1/convert";

pub fn named(api_version: &str, kind: &str, name: &str) -> Value {
    object(api_version, kind, "", name, &json!({}))
}

fn crd(name: &str) -> Value {
    named("apiextensions.k8s.io/v1", "CustomResourceDefinition", name)
}

fn cluster_api() -> Value {
    named("apiregistration.k8s.io/v1", "APIService", "v1alpha1.cluster.karmada.io")
}

/// The objects that a take-over replaces, as they are now.
pub fn replaceable(hub: &Api) -> [Value; 4] {
    let hooks = hub.get(&named(WEBHOOKS, "MutatingWebhookConfiguration", "mutating-config"))["webhooks"].clone();
    let [service, bindings, policies] =
        [cluster_api(), crd("resourcebindings.work.karmada.io"), crd("propagationpolicies.policy.karmada.io")]
            .map(|object| hub.get(&object)["spec"].take());
    [hooks, service, bindings, policies]
}

pub fn remove_convoy(fed: &Federation) {
    fed.stop("convoy-hub", Signal::TERM);
    let unmarked = json!({"metadata": {"annotations": null}});
    for kind in ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
        fed.hub.delete(&named(WEBHOOKS, kind, "convoy-hub"));
    }
    let conversion = json!({"webhook": {"clientConfig": {"service": null, "url": KARMADAS_WEBHOOK}}});
    let mut bindings = unmarked.clone();
    bindings["spec"] = json!({"conversion": conversion});
    fed.hub.edit(&crd("resourcebindings.work.karmada.io"), &bindings);
    let mut policies = fed.hub.edit(&crd("propagationpolicies.policy.karmada.io"), &unmarked);
    policies["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["future"] =
        json!({"type": "string"});
    fed.hub.edit(&policies, &json!({"spec": policies["spec"]}));
    let mut service = unmarked;
    service["spec"] =
        json!({"service": {"name": "karmada-aggregated-apiserver"}, "caBundle": null, "insecureSkipTLSVerify": true});
    fed.hub.edit(&cluster_api(), &service);
    let accepts = |policy: &Value| {
        fed.hub.call(Method::POST, &format!("/apis/{POLICY}/namespaces/{NS}/propagationpolicies?dryRun=All"), policy)
    };
    let probe = policy_with(NS, "probe", &[&config_map(NS, "a")], &json!({}), &json!({"future": "x"}));
    until("the server to notice", || accepts(&probe).is_ok_and(|stored| stored["spec"]["future"] == "x"));
}

pub fn add_karmadas_webhook(hub: &Api) {
    let rule = json!({"operations": ["CREATE", "UPDATE"], "apiGroups": ["work.karmada.io"], "apiVersions": ["*"], "resources": ["works"]});
    let hook = json!({"name": "work.karmada.io", "rules": [rule], "clientConfig": {"url": KARMADAS_WEBHOOK}, "sideEffects": "None", "admissionReviewVersions": ["v1"]});
    hub.create(&[&object(
        WEBHOOKS,
        "MutatingWebhookConfiguration",
        "",
        "mutating-config",
        &json!({"webhooks": [hook]}),
    )]);
}

pub fn claim(policy: &str) -> Value {
    let annotations = json!({keys::POLICY_NAMESPACE: NS, keys::POLICY_NAME: policy});
    json!({"metadata": {"labels": {keys::POLICY_ID: format!("id-of-{policy}")}, "annotations": annotations}})
}

pub fn stored_policy(hub: &Api, name: &str, template: &Value, placement: &Value, spec: &Value) {
    let id = json!({"metadata": {"labels": {keys::POLICY_ID: format!("id-of-{name}")}}});
    hub.create(&[&with(&policy_with(NS, name, &[template], placement, spec), &id)]);
}

/// A claimed template with its policy, binding and Work, and its copy in one member. Karmada 1.9 has more labels.
pub fn propagate(fed: &Federation, template: &Value, member: usize, is_old: bool, overridden: &Value) {
    let (name, cluster) = (text(&template["metadata"]["name"]), MEMBERS[member]);
    let placement = on(&[cluster]);
    stored_policy(&fed.hub, name, template, &placement, &json!({"propagateDeps": true}));
    let old_claim = if is_old { json!({keys::POLICY_NAMESPACE: NS, keys::POLICY_NAME: name}) } else { json!({}) };
    let stored =
        fed.hub.try_create(&with(&with(template, &claim(name)), &json!({"metadata": {"labels": old_claim}}))).unwrap();
    let replicas = &stored["spec"]["replicas"];
    let clusters = [with(&json!({"name": cluster}), &json!({"replicas": replicas}))];
    let spec = json!({"placement": placement, "replicas": replicas, "clusters": clusters, "propagateDeps": true});
    let scheduled =
        json!({"metadata": {"annotations": {keys::APPLIED_PLACEMENT: placement.to_string()}}, "spec": spec});
    bind(fed, &stored, &with(&claim(name), &scheduled));
    deliver(fed, &with(&stored, overridden), member, is_old);
}

fn bind(fed: &Federation, stored: &Value, rest: &Value) {
    let (binding, meta) = (binding_of(stored), &stored["metadata"]);
    let reference =
        json!({"apiVersion": stored["apiVersion"], "kind": stored["kind"], "name": meta["name"], "uid": meta["uid"]});
    let marks = json!({
        "labels": {keys::BINDING_ID: binding["metadata"]["name"]},
        "finalizers": [keys::BINDING_FINALIZER], "ownerReferences": [with(&reference, &json!({"controller": true}))],
    });
    let spec = json!({"resource": with(&reference, &json!({"namespace": NS}))});
    fed.hub.create(&[&with(&with(&binding, rest), &json!({"metadata": marks, "spec": spec}))]);
}

/// In member3: a Deployment with an override and a dependency, and an object of a custom kind.
pub fn propagate_the_unusual(fed: &Federation) -> [Value; 3] {
    let volume = pods(&json!({"volumes": [{"name": "prices", "configMap": {"name": "prices"}}]}));
    let (till, prices) = (with(&deployment(NS, "till", 1), &volume), config_map(NS, "prices"));
    let tag = json!({"imageOverrider": [{"component": "Tag", "operator": "replace", "value": "2"}]});
    fed.hub.create(&[&override_policy(NS, "tag", &till, &json!({"clusterNames": ["member3"]}), &tag)]);
    let mut tagged =
        fed.hub.call(Method::POST, &format!("/apis/apps/v1/namespaces/{NS}/deployments?dryRun=All"), &till).unwrap();
    tagged["spec"]["template"]["spec"]["containers"][0]["image"] = IMAGE.replace(":1", ":2").into();
    propagate(fed, &till, 2, false, &json!({"spec": tagged["spec"]}));
    let needs = json!([{"apiVersion": "v1", "kind": "ConfigMap", "namespace": NS, "name": "prices"}]).to_string();
    fed.hub.edit(&binding_of(&till), &json!({"metadata": {"annotations": {keys::DEPENDENCIES: needs}}}));
    let stored = fed.hub.try_create(&prices).unwrap();
    let parent = json!({"namespace": NS, "name": "till-deployment", "clusters": [{"name": "member3", "replicas": 1}]});
    bind(fed, &stored, &json!({"spec": {"requiredBy": [parent]}}));
    deliver(fed, &stored, 2, false);

    let gadget = object("takeover.test/v1", "Gadget", NS, "gadget", &json!({"spec": {"size": 3}}));
    for api in fed.members.iter().chain([&fed.hub]) {
        api.create(&[&custom_kind("takeover.test", "Gadget")]);
    }
    propagate(fed, &gadget, 2, false, &json!({}));
    [till, prices, gadget]
}

fn deliver(fed: &Federation, stored: &Value, member: usize, is_old: bool) {
    let (meta, kind, cluster) = (&stored["metadata"], text(&stored["kind"]), MEMBERS[member]);
    let (name, binding) = (text(&meta["name"]), names::binding(kind, text(&meta["name"])));
    let (space, work) = (names::execution_namespace(cluster), names::work(kind, NS, name));
    let names = json!({keys::WORK_NAMESPACE: space, keys::WORK_NAME: work});
    let marks = json!({
        "labels": {keys::BINDING_ID: binding, keys::WORK_ID: work},
        "annotations": {keys::BINDING_NAMESPACE: NS, keys::BINDING_NAME: binding, keys::CONFLICT_RESOLUTION: "abort"},
    });
    let mut manifest = with(stored, &json!({"status": null, "metadata": null}));
    manifest["metadata"] = with(
        &json!({"name": name, "namespace": NS, "labels": meta["labels"], "annotations": meta["annotations"]}),
        &marks,
    );
    let origin = json!({
        keys::TEMPLATE_UID: meta["uid"], keys::TEMPLATE_GENERATION: meta["generation"].as_i64().map(|it| it.to_string()),
        keys::MANAGED_LABELS: "", keys::MANAGED_ANNOTATIONS: "",
    });
    let labels = with(if is_old { &names } else { &Value::Null }, &json!({keys::MANAGED: "true"}));
    manifest = with(&manifest, &json!({"metadata": {"labels": labels, "annotations": with(&names, &origin)}}));
    for (map, record) in [("labels", keys::MANAGED_LABELS), ("annotations", keys::MANAGED_ANNOTATIONS)] {
        let listed: Vec<_> = manifest["metadata"][map].as_object().unwrap().keys().cloned().collect();
        manifest["metadata"]["annotations"][record] = listed.join(",").into();
    }
    let body = json!({"metadata": with(&marks, &json!({"finalizers": [keys::WORK_FINALIZER]})), "spec": {"workload": {"manifests": [manifest]}}});
    fed.hub.create(&[&object("work.karmada.io/v1alpha1", "Work", &space, &work, &body)]);
    fed.members[member].create(&[&manifest]);
}
