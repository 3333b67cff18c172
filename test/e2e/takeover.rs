//! Taking a hub over from Karmada, and giving it back. The test writes what Karmada would have left.

use std::sync::atomic::{AtomicBool, Ordering};

use convoy_api::{keys, names};
use http::Method;
use rustix::process::Signal;

use convoy_test::objects::*;
use convoy_test::*;

const NS: &str = "shop";
const WEBHOOKS: &str = "admissionregistration.k8s.io/v1";
/// Nothing listens there.
const KARMADAS_WEBHOOK: &str = "https://127.0.0.1:1/convert";

fn named(api_version: &str, kind: &str, name: &str) -> Value {
    object(api_version, kind, "", name, &json!({}))
}

fn crd(name: &str) -> Value {
    named("apiextensions.k8s.io/v1", "CustomResourceDefinition", name)
}

fn cluster_api() -> Value {
    named("apiregistration.k8s.io/v1", "APIService", "v1alpha1.cluster.karmada.io")
}

/// The objects that a take-over replaces, as they are now.
fn replaceable(hub: &Api) -> [Value; 4] {
    let hooks = hub.get(&named(WEBHOOKS, "MutatingWebhookConfiguration", "mutating-config"))["webhooks"].clone();
    let [service, bindings, policies] =
        [cluster_api(), crd("resourcebindings.work.karmada.io"), crd("propagationpolicies.policy.karmada.io")]
            .map(|object| hub.get(&object)["spec"].take());
    [hooks, service, bindings, policies]
}

fn remove_convoy(fed: &Federation) {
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

fn add_karmadas_webhook(hub: &Api) {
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

fn claim(policy: &str) -> Value {
    let annotations = json!({keys::POLICY_NAMESPACE: NS, keys::POLICY_NAME: policy});
    json!({"metadata": {"labels": {keys::POLICY_ID: format!("id-of-{policy}")}, "annotations": annotations}})
}

fn stored_policy(hub: &Api, name: &str, template: &Value, placement: &Value, spec: &Value) {
    let id = json!({"metadata": {"labels": {keys::POLICY_ID: format!("id-of-{name}")}}});
    hub.create(&[&with(&policy_with(NS, name, &[template], placement, spec), &id)]);
}

/// A claimed template with its policy, binding and Work, and its copy in one member. Karmada 1.9 has more labels.
fn propagate(fed: &Federation, template: &Value, member: usize, is_old: bool) {
    let (name, kind, cluster) = (text(&template["metadata"]["name"]), text(&template["kind"]), MEMBERS[member]);
    let placement = on(&[cluster]);
    stored_policy(&fed.hub, name, template, &placement, &json!({}));
    let old_claim = if is_old { json!({keys::POLICY_NAMESPACE: NS, keys::POLICY_NAME: name}) } else { json!({}) };
    let stored =
        fed.hub.try_create(&with(&with(template, &claim(name)), &json!({"metadata": {"labels": old_claim}}))).unwrap();
    let (meta, binding, replicas) = (&stored["metadata"], names::binding(kind, name), &stored["spec"]["replicas"]);
    let reference = json!({"apiVersion": stored["apiVersion"], "kind": kind, "name": name, "uid": meta["uid"]});
    let marks = json!({
        "labels": {keys::BINDING_ID: binding}, "annotations": {keys::APPLIED_PLACEMENT: placement.to_string()},
        "finalizers": [keys::BINDING_FINALIZER], "ownerReferences": [with(&reference, &json!({"controller": true}))],
    });
    let spec = json!({
        "resource": with(&reference, &json!({"namespace": NS})), "placement": placement, "replicas": replicas,
        "clusters": [with(&json!({"name": cluster}), &json!({"replicas": replicas}))],
    });
    fed.hub.create(&[&with(&with(&binding_of(template), &claim(name)), &json!({"metadata": marks, "spec": spec}))]);

    let (space, work) = (names::execution_namespace(cluster), names::work(kind, NS, name));
    let names = json!({keys::WORK_NAMESPACE: space, keys::WORK_NAME: work});
    let marks = json!({
        "labels": {keys::BINDING_ID: binding, keys::WORK_ID: work},
        "annotations": {keys::BINDING_NAMESPACE: NS, keys::BINDING_NAME: binding, keys::CONFLICT_RESOLUTION: "abort"},
    });
    let mut manifest = with(&stored, &json!({"status": null, "metadata": null}));
    manifest["metadata"] = with(
        &marks,
        &json!({"name": name, "namespace": NS, "labels": meta["labels"], "annotations": meta["annotations"]}),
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

fn refused_start(fed: &Federation) -> Outcome {
    let ports = [format!("--secure-port={}", free_port()), "--bind-address=127.0.0.1".into()];
    run(convoy().arg("hub").args(crate::charts::NO_PORTS).args(ports).arg("--kubeconfig").arg(&fed.hub.kubeconfig))
}

fn refuses_while_karmada_leads(fed: &Federation) {
    let (lease, is_done) = (
        object("coordination.k8s.io/v1", "Lease", keys::SYSTEM_NAMESPACE, "karmada-scheduler", &json!({})),
        AtomicBool::new(false),
    );
    let renew = || {
        let now = format!("{:.6}", jiff::Timestamp::now());
        fed.hub.edit(
            &lease,
            &json!({"spec": {"holderIdentity": "scheduler-0", "leaseDurationSeconds": 60, "renewTime": now}}),
        );
    };
    fed.hub.create(&[&lease]);
    renew();
    let refused = std::thread::scope(|scope| {
        scope.spawn(|| until("the hub's answer", || (renew(), is_done.load(Ordering::Relaxed)).1));
        (refused_start(fed), is_done.store(true, Ordering::Relaxed)).0
    });
    refused.fails_with(&["scheduler-0 holds the Lease karmada-system/karmada-scheduler", "Stop them"]);
    // As if it had been killed: the next start waits for the Lease to end.
    fed.hub.edit(&lease, &json!({"spec": {"leaseDurationSeconds": 1}}));
}

#[test]
fn a_hub_is_taken_over_with_no_write_to_its_objects_and_given_back() {
    let fed = &*Federation::start(&[]);
    fed.hub.create(&[&namespace(NS)]);
    fed.until_in(&namespace(NS), &MEMBERS);
    remove_convoy(fed);
    let (web, old, dormant) = (deployment(NS, "web", 2), config_map(NS, "old"), config_map(NS, "dormant"));
    propagate(fed, &web, 0, false);
    propagate(fed, &old, 1, true);
    stored_policy(&fed.hub, "lazy", &dormant, &json!({}), &json!({"activationPreference": "Lazy", "future": "x"}));
    fed.hub.create(&[&with(&dormant, &claim("lazy"))]);
    let silent = json!({"metadata": {"labels": {keys::INSTRUCTION: "suppressed"}}, "spec": {"workload": {"manifests": [config_map(NS, "silent")]}}});
    let silent = object("work.karmada.io/v1alpha1", "Work", "karmada-es-member1", "silent", &silent);
    fed.hub.create(&[&silent]);
    let in_member = fed.members[1].get(&namespace(NS));
    let work = json!({keys::WORK_NAMESPACE: "karmada-es-member2", keys::WORK_NAME: names::work("Namespace", "", NS)});
    fed.members[1].edit(&in_member, &json!({"metadata": {"labels": work, "annotations": null}}));
    let copying =
        object("work.karmada.io/v1alpha1", "Work", "karmada-es-member2", text(&work[keys::WORK_NAME]), &json!({}));
    fed.hub.call(Method::PATCH, &(fed.hub.path(&copying) + "/status"), &json!({"status": null})).unwrap();
    add_karmadas_webhook(&fed.hub);
    let (karmadas, generation) = (replaceable(&fed.hub), fed.copies(&web, "/metadata/generation"));
    let before = [fed.uids(&web), fed.copies(&old, "/metadata/resourceVersion")];

    refused_start(fed).fails_with(&["run `convoyctl takeover` first"]);
    refuses_while_karmada_leads(fed);
    let report = fed.ctl(&["takeover", "--dry-run", "--", "--kube-api-qps", "9", "--made-up", "--v=2"]);
    assert_mentions(
        &(report.stdout + &report.stderr),
        &[
            "PropagationPolicy shop/lazy: spec.future",
            "Not supported: --made-up",
            "No effect: --kube-api-qps",
            "`convoy hub`: --v=2",
        ],
    );
    assert_eq!(report.code, Some(1));
    fed.ctl(&["takeover"]).fails_with(&["nothing was changed"]);
    fed.hub.edit(&policy(NS, "lazy", &[], &json!({})), &json!({"spec": {"future": null}}));
    fed.hub.edit(&dormant, &json!({"metadata": {"labels": {"claimed.karmada.io/again": "yes"}}}));
    let report = fed.ctl(&["takeover", "--dry-run"]).ok();
    assert_mentions(&report.split_whitespace().collect::<Vec<_>>().join(" "), &["member1 2 0 0 member2 2 1 0"]);
    fed.ctl(&["takeover"]).ok();
    assert_eq!(replaceable(&fed.hub), karmadas);

    // A start that stops half-way, after which all can be run again.
    let stray = namespace("karmada-es-stray");
    fed.hub.create(&[&stray]);
    refused_start(fed).fails_with(&["Cluster stray has an execution namespace"]);
    fed.hub.delete(&stray);
    fed.ctl(&["takeover"]).ok();
    fed.up(&[]);
    fed.settle(NS);
    for template in [&web, &old] {
        until_eq("its status", "True", || condition(&fed.binding(template), "FullyApplied")["status"].take());
    }
    until_eq("a copy marked by labels alone", "True", || condition(&fed.hub.get(&copying), "Applied")["status"].take());
    until_eq("the silent Work", "False", || condition(&fed.hub.get(&silent), "Dispatching")["status"].take());
    assert_eq!([fed.uids(&web), fed.copies(&old, "/metadata/resourceVersion")], before);
    assert_eq!(fed.copies(&web, "/metadata/generation"), generation);
    assert!(!fed.metrics().lines().any(|line| line.starts_with("update_resource_to") && line.contains("Deployment")));
    assert_eq!([fed.uids(&dormant), fed.uids(&config_map(NS, "silent"))], [json!({}), json!({})]);
    assert_eq!(fed.binding(&web)["metadata"]["labels"][keys::BINDING_ID], "web-deployment");

    fed.hub.edit(&old, &json!({"data": {"currency": "CHF"}}));
    fed.until_copies(&old, "/data/currency", &json!({"member2": "CHF"}));
    assert_eq!(fed.members[1].get(&old)["metadata"]["labels"][keys::WORK_NAMESPACE], "karmada-es-member2");
    gives_back(fed, &web, &karmadas);
}

fn gives_back(fed: &Federation, web: &Value, karmadas: &[Value; 4]) {
    let rule = policy(NS, "web", &[], &json!({}));
    fed.ctl(&["takeover", "--undo"]).fails_with(&["Convoy still runs"]);
    fed.hub.create(&[&stall(web, "member3")]);
    fed.hub.edit(&rule, &placed(&on(&["member3"])));
    fed.until_in(web, &["member1", "member3"]);
    fed.stop("convoy-hub", Signal::TERM);
    let refused = fed.ctl(&["takeover", "--undo"]);
    assert_mentions(&refused.stdout, &["Karmada would remove Deployment shop/web in member1"]);
    refused.fails_with(&["--force"]);
    fed.ctl(&["takeover", "--undo", "--force"]).ok();
    assert_eq!(replaceable(&fed.hub), *karmadas);
    assert_eq!(fed.hub.get(&named(WEBHOOKS, "MutatingWebhookConfiguration", "convoy-hub")), Value::Null);
    assert_mentions(&fed.ctl(&["takeover", "--undo"]).ok(), &["no take-over"]);

    fed.ctl(&["takeover", "--force"]).ok();
    fed.up(&[]);
    assert_eq!(fed.hub.list("cluster.karmada.io/v1alpha1", "Cluster", "").len(), 3);
}

#[test]
fn a_binding_is_read_and_written_in_the_old_version() {
    let fed = Federation::shared();
    let ns = &fed.namespace("old-version");
    let web = deployment(ns, "web", 3);
    fed.hub.create(&[&web, &policy(ns, "web", &[&web], &on(&["member1"]))]);
    fed.until_in(&web, &["member1"]);
    let old = with(&binding_of(&web), &json!({"apiVersion": "work.karmada.io/v1alpha1"}));
    assert_eq!(fed.hub.get(&old)["spec"]["resource"]["replicas"], 3);
    let before = fed.binding(&web)["spec"].take();
    fed.hub.label(&old, "seen", Some("yes"));
    assert_eq!(fed.binding(&web)["spec"], before);
}
