//! The wire format of interpreter webhooks, and their place among the sources.

use std::sync::Arc;

use base64::Engine;
use convoy_api::{Health, InterpreterOperation as Operation, InterpreterWebhook};
use serde_json::{Value, json};

use super::{aggregate_with, customization, object, silent, widget};
use crate::{Configuration, Interpreter, WebhookTransport};

/// Gets the webhook's name and the request, and gives the fields to put in a successful response.
struct Server<F>(F);

impl<F: Fn(&str, &Value) -> Value + Send + Sync> WebhookTransport for Server<F> {
    fn post(&self, webhook: &InterpreterWebhook, request: Vec<u8>) -> Result<Vec<u8>, String> {
        let context: Value = serde_json::from_slice(&request).unwrap();
        assert_eq!(context["apiVersion"], "config.karmada.io/v1alpha1");
        assert_eq!(context["kind"], "ResourceInterpreterContext");
        let mut response = json!({"uid": context["request"]["uid"], "successful": true});
        json_patch::merge(&mut response, &self.0(&webhook.name, &context["request"]));
        Ok(json!({"response": response}).to_string().into_bytes())
    }
}

fn configuration(respond: impl Fn(&str, &Value) -> Value + Send + Sync + 'static) -> Configuration {
    let rule = json!({"operations": ["*"], "apiGroups": ["*"], "apiVersions": ["*"], "kinds": ["Widget", "CloneSet"]});
    let hook = |name| json!({"name": name, "clientConfig": {}, "rules": [rule], "interpreterContextVersions": []});
    let webhooks = json!([
        {"metadata": {"name": "second"}, "webhooks": [hook("a.example")]},
        {"metadata": {"name": "first"}, "webhooks": [hook("c.example"), hook("b.example")]},
    ]);
    let webhooks = serde_json::from_value(webhooks).unwrap();
    Configuration { webhooks, transport: Some(Arc::new(Server(respond))), ..Configuration::default() }
}

fn answering(fields: Value) -> Interpreter {
    let interpreter = Interpreter::default();
    interpreter.configure(configuration(move |_, _| fields.clone()));
    interpreter
}

fn patch(steps: &Value) -> Value {
    json!({"patchType": "JSONPatch", "patch": base64::engine::general_purpose::STANDARD.encode(steps.to_string())})
}

#[test]
fn the_first_webhook_by_name_comes_after_customizations_and_before_bundled_kinds() {
    let mut configuration = configuration(|name, _| json!({"healthy": name == "b.example", "replicas": 7}));
    let counting = customization("a", Operation::InterpretReplica, "function GetReplicas() return 1 end");
    configuration.customizations = Configuration::from_objects([&counting]).unwrap().customizations;
    let interpreter = Interpreter::default();
    let affected = interpreter.configure(configuration.clone());
    assert!(affected.covers("any/v9", "CloneSet") && !affected.covers("apps/v1", "Deployment"));
    assert!(interpreter.configure(configuration).is_empty());

    assert_eq!(interpreter.health(&widget()).unwrap(), Health::Healthy);
    assert_eq!(interpreter.replicas(&widget()).unwrap().unwrap().count, 1);
    let clone_set = object("apps.kruise.io/v1alpha1", "CloneSet", json!({"replicas": 4}));
    assert_eq!(interpreter.replicas(&clone_set).unwrap().unwrap().count, 7);
}

#[test]
fn a_request_carries_the_arguments_of_its_operation() {
    let interpreter = Interpreter::default();
    interpreter.configure(configuration(|_, request| {
        let mut request = request.clone();
        request.as_object_mut().unwrap().remove("uid").unwrap();
        patch(&json!([{"op": "add", "path": "/status", "value": request}]))
    }));
    let request = |operation, more: Value| {
        let mut request = json!({
            "kind": {"group": "example.com", "version": "v1", "kind": "Widget"}, "namespace": "shop", "name": "web",
            "operation": operation, "object": widget(), "replicas": 0,
        });
        json_patch::merge(&mut request, &more);
        request
    };
    let (mut revised, mut retained) = (widget(), widget());
    interpreter.revise_replicas(&mut revised, 6).unwrap();
    assert_eq!(revised["status"], request("ReviseReplica", json!({"replicas": 6})));
    interpreter.retain(&mut retained, &json!({"a": 1})).unwrap();
    assert_eq!(retained["status"], request("Retain", json!({"observedObject": {"a": 1}})));
    let items = json!({"aggregatedStatus": [{"clusterName": "a", "health": "Unknown"}]});
    assert_eq!(aggregate_with(&interpreter, &widget(), &[silent("a")]), request("AggregateStatus", items));
}

#[test]
fn optional_fields_may_be_absent_and_a_status_loses_its_nulls() {
    let (interpreter, mut desired) = (answering(json!({})), widget());
    interpreter.retain(&mut desired, &widget()).unwrap();
    assert_eq!(desired, widget());
    assert_eq!(interpreter.dependencies(&widget()).unwrap(), []);
    assert_eq!(interpreter.components(&widget()).unwrap(), Some(Vec::new()));
    let interpreter = answering(patch(&json!([{"op": "add", "path": "/status", "value": {"a": null, "b": 1}}])));
    assert_eq!(aggregate_with(&interpreter, &widget(), &[]), json!({"b": 1}));
}

#[test]
fn a_wrong_response_fails_the_operation() {
    for (fields, problem) in [
        (json!({"uid": "other", "healthy": true}), "response.uid is not that of the request"),
        (json!({"successful": false, "status": {"code": 500, "message": "busy"}}), "refused with code 500: busy"),
        (json!({"successful": null, "healthy": true}), "response.successful is not true"),
        (json!({}), "response.healthy is missing"),
        (json!({"healthy": "yes"}), "returned a string where true or false is expected"),
    ] {
        let error = answering(fields).health(&widget()).unwrap_err().to_string();
        assert!(
            error.starts_with(&format!("interpreter webhook first/b.example: InterpretHealth: {problem}")),
            "{error}"
        );
    }
}

#[test]
fn a_wrong_patch_leaves_the_object_alone() {
    let doubling = |count| (0..count).map(|n| json!({"op": "copy", "from": "/spec", "path": format!("/spec/{n}")}));
    for (fields, problem) in [
        (json!({"patchType": "JSONPatch"}), "both a patch and patchType"),
        (json!({"patchType": "JSONPatch", "patch": "!"}), "not a JSON patch"),
        (patch(&json!([{"op": "remove", "path": "/spec/size"}, {"op": "remove", "path": "/x"}])), "step 2"),
        (patch(&json!([{"op": "replace", "path": "/metadata/name", "value": "x"}])), "changed metadata.name"),
        (patch(&json!([{"op": "add", "path": "/a".repeat(101), "value": 1}])), "deeper than 100"),
        (patch(&doubling(101).collect()), "more than 100 copy"),
        (patch(&doubling(60).collect()), "too large"),
    ] {
        let mut desired = widget();
        let error = answering(fields).retain(&mut desired, &widget()).unwrap_err();
        assert!(error.to_string().contains(problem), "{error}");
        assert_eq!(desired, widget());
    }
}
