//! Defaults and refusals, through the hub's API server.

use http::Method;
use rustix::process::Signal;

use convoy_test::objects::*;
use convoy_test::*;

const PROTECTED: &str = "resourcetemplate.karmada.io/deletion-protected";

#[track_caller]
fn assert_refused(result: Result<Value, convoy_runtime::Error>, code: u16, parts: &[&str]) {
    let error = result.unwrap_err();
    assert_eq!(error.code(), Some(code), "{error}");
    assert_mentions(&error.to_string(), parts);
}

#[test]
fn a_policy_gets_its_defaults_and_keeps_its_immutable_fields() {
    let fed = Federation::shared();
    let ns = &fed.namespace("defaults");
    let selector = json!({"apiVersion": "v1", "kind": "Secret", "name": "none", "labelSelector": null});
    let rule =
        policy(ns, "plain", &[&selector], &json!({"replicaScheduling": {}, "spreadConstraints": [{"maxGroups": 2}]}));
    let stored = fed.hub.try_create(&rule).unwrap();
    let expected = json!({
        "conflictResolution": "Abort", "preemption": "Never", "priority": 0, "schedulerName": "default-scheduler",
        "resourceSelectors": [{"apiVersion": "v1", "kind": "Secret", "namespace": ns, "name": "none"}],
        "placement": {
            "replicaScheduling": {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted"},
            "spreadConstraints": [{"spreadByField": "cluster", "minGroups": 1, "maxGroups": 2}],
        },
    });
    assert_eq!(stored["spec"], expected);
    assert_eq!(stored["metadata"]["finalizers"], json!(["karmada.io/propagation-policy-controller"]));

    let denied = r#"admission webhook "propagationpolicy.karmada.io" denied"#;
    assert_refused(
        fed.hub.try_edit(&rule, &json!({"spec": {"schedulerName": "other"}})),
        403,
        &[denied, "spec.schedulerName"],
    );
    let relabel = json!({"metadata": {"labels": {"propagationpolicy.karmada.io/permanent-id": "mine"}}});
    assert_refused(fed.hub.try_edit(&rule, &relabel), 403, &["is immutable"]);
}

#[test]
fn nothing_namespaced_may_reach_into_another_namespace() {
    let fed = Federation::shared();
    let ns = &fed.namespace("tenancy");
    let foreign = config_map("bank", "vault");
    assert_refused(
        fed.hub.try_create(&policy(ns, "reach", &[&foreign], &json!({}))),
        403,
        &["spec.resourceSelectors[0]", "namespace"],
    );
    for path in ["/metadata/namespace", "/metadata/name", "/kind"] {
        let moving = json!({"plaintext": [{"operator": "replace", "path": path, "value": "bank"}]});
        let rule = override_policy(ns, "move", &config_map(ns, "prices"), &json!({}), &moving);
        assert_refused(fed.hub.try_create(&rule), 403, &["overridepolicy.karmada.io", "plaintext[0]"]);
    }
}

#[test]
fn deletion_protection_covers_every_kind() {
    let fed = Federation::shared();
    let ns = &fed.namespace("protected");
    let prices = config_map(ns, "prices");
    let rule = policy(ns, "none", &[&config_map(ns, "none")], &json!({}));
    fed.hub.create(&[&prices, &rule]);
    for object in [prices, rule, namespace(ns), cluster("member3")] {
        let dry_run = || fed.hub.call(Method::DELETE, &fed.hub.path(&object), &json!({"dryRun": ["All"]}));
        fed.hub.label(&object, PROTECTED, Some("Always"));
        assert_refused(dry_run(), 403, &["resourcedeletionprotection.karmada.io", PROTECTED]);
        fed.hub.label(&object, PROTECTED, None);
        dry_run().unwrap();
    }
}

#[test]
fn a_finalizer_can_be_dropped_while_the_webhook_is_down() {
    let fed = Federation::exclusive();
    let ns = &fed.namespace("stuck");
    let rule = policy(ns, "none", &[&config_map(ns, "none")], &json!({}));
    fed.hub.create(&[&rule]);
    fed.stop("convoy-hub", Signal::TERM);
    assert_refused(fed.hub.try_edit(&rule, &json!({"spec": {"priority": 1}})), 500, &["failed calling webhook"]);
    fed.hub.delete(&rule);
    fed.hub.edit(&rule, &json!({"metadata": {"finalizers": null}}));
    assert_eq!(fed.hub.get(&rule), Value::Null);
}

#[test]
fn a_stored_object_that_cannot_be_read_gets_a_condition_and_stalls_nothing() {
    let fed = Federation::shared();
    let ns = &fed.namespace("unreadable");
    let prices = config_map(ns, "prices");
    fed.hub.create(&[&policy(ns, "one", &[&prices], &on(&["member1"])), &prices]);
    until_eq("FullyApplied", "True", || condition(&fed.binding(&prices), "FullyApplied")["status"].clone());
    // Convoy's own user skips admission for bindings, and the schema takes any string as a quantity.
    let edit = |requirements: Value| {
        let patch = json!({"spec": {"replicaRequirements": requirements}}).to_string();
        let as_convoy = ["--as=system:convoy:hub", "--as-group=system:masters"];
        fed.hub
            .kubectl(
                &[&["patch", "rb", "prices-configmap", "-n", ns, "--type=merge", "-p", &patch], &as_convoy[..]]
                    .concat(),
            )
            .ok();
    };
    edit(json!({"resourceRequest": {"cpu": "plenty"}}));
    until("the condition", || text(&condition(&fed.binding(&prices), "Readable")["message"]).contains("plenty"));
    fed.settle(ns);
    fed.until_in(&prices, &["member1"]);
    edit(Value::Null);
    until_eq("the condition to go", Value::Null, || condition(&fed.binding(&prices), "Readable"));
}

#[test]
fn certificates_are_renewed_while_the_hub_serves() {
    let fed = Federation::exclusive();
    let ns = &fed.namespace("renewal");
    let secret = object("v1", "Secret", "karmada-system", "convoy-hub-authority", &json!({}));
    let webhooks =
        object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "", "convoy-hub", &json!({}));
    let bundle = || fed.hub.get(&webhooks)["webhooks"][0]["clientConfig"]["caBundle"].clone();
    fed.stop("convoy-hub", Signal::TERM);
    fed.hub.delete(&secret);
    fed.up(&["--cert-validity-period=3s"]);
    // A new bundle makes the API server connect afresh, long after the first certificate has expired.
    let first = bundle();
    until("a renewed authority", || bundle() != first);
    let rule = policy(ns, "none", &[&config_map(ns, "none")], &json!({}));
    until("the webhook to be trusted", || fed.hub.try_create(&rule).is_ok());
    until("the aggregated Cluster endpoint to be trusted", || {
        fed.hub.call(Method::GET, &fed.hub.path(&cluster("member1")), &Value::Null).is_ok()
    });
}
