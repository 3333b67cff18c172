use serde_json::{Value, json};

use super::{admit, assert_refused, context, object};
use crate::validate;

fn customization(name: &str, field: &str, source: &str) -> Value {
    let target = json!({"apiVersion": "example.com/v1", "kind": "Widget"});
    let spec = json!({"target": target, "customizations": {field: {"luaScript": source}}});
    let mut customization = object("config", "ResourceInterpreterCustomization", spec);
    customization["metadata"] = json!({"name": name});
    customization
}

/// One sound webhook, with these fields in place of its own.
fn configuration(fields: &Value) -> Value {
    let mut webhook = json!({
        "name": "widgets.example.com", "clientConfig": {"url": "https://[::1]:8443/interpret"},
        "rules": [{"operations": ["Retain"], "apiGroups": [""], "apiVersions": ["*"], "kinds": ["Pod"]}],
        "interpreterContextVersions": ["v1alpha1"],
    });
    webhook.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let mut configuration = object("config", "ResourceInterpreterWebhookConfiguration", Value::Null);
    configuration["webhooks"] = json!([webhook]);
    configuration
}

#[test]
fn a_script_is_compiled_but_not_run() {
    assert!(admit(customization("a", "retention", "error('boom')"), None).is_ok());
    let broken = customization("a", "retention", "function Retain()\n  return )\nend");
    assert_refused(broken, None, "InterpreterOperation(Retain) Lua script error: line 2: ");
}

#[test]
fn an_operation_of_a_kind_has_one_script_except_for_dependencies() {
    let verdict = |stored: Value, new: Value| {
        let context = context("id").with_customizations(vec![serde_json::from_value(stored).unwrap()]);
        validate(&new, None, &context).map_err(|refusal| refusal.to_string())
    };
    let retaining = |name| customization(name, "retention", "x = 1");
    let conflict = "conflicting with InterpreterOperation(Retain) of existing ResourceInterpreterCustomization(a)";
    assert!(verdict(retaining("a"), retaining("b")).unwrap_err().contains(conflict));
    assert_eq!(verdict(retaining("a"), retaining("a")), Ok(()));
    assert_eq!(verdict(customization("a", "retention", ""), retaining("b")), Ok(()));
    let depending = |name| customization(name, "dependencyInterpretation", "x = 1");
    assert_eq!(verdict(depending("a"), depending("b")), Ok(()));
    let mut of_another_version = retaining("a");
    of_another_version["spec"]["target"]["apiVersion"] = "example.com/v2".into();
    assert_eq!(verdict(of_another_version, retaining("b")), Ok(()));
}

#[test]
fn each_field_of_a_webhook_is_checked_on_create_and_update() {
    let url = |url| json!({"clientConfig": {"url": url}});
    let service =
        |path, port| json!({"clientConfig": {"service": {"namespace": "a", "name": "b", "path": path, "port": port}}});
    let rule = |operations: &[&str], kinds: &[&str]| json!({"rules": [{"operations": operations, "apiGroups": ["*"], "apiVersions": ["v1"], "kinds": kinds}]});
    let sound = admit(configuration(&json!({})), None).unwrap();
    for path in ["", "/", "/a/b.c/"] {
        assert!(admit(configuration(&service(path, 443)), None).is_ok(), "{path}");
    }
    for (fields, expected) in [
        (json!({"name": "widgets"}), "at least two segments"),
        (json!({"clientConfig": {}}), "exactly one of url or service"),
        (url("http://a"), "only allowed URL scheme"),
        (url("https:///a"), "host must be specified"),
        (url("https://me:secret@a"), "clientConfig.url: Invalid value: user information"),
        (url("https://a?b"), "query parameters"),
        (url("https://a#b"), "fragments"),
        (url("https://a:b"), "the port"),
        (service("a", 443), "service.path"),
        (service("/a//b", 443), "service.path"),
        (service("/", 0), "service.port"),
        (json!({"timeoutSeconds": 31}), "between 1 and 30"),
        (rule(&["Prune"], &["Pod"]), "operations[0]: Unsupported value"),
        (rule(&["*", "Retain"], &["Pod"]), "if '*' is present"),
        (rule(&["*"], &[]), "kinds: Required value"),
        (rule(&["*"], &[""]), "kinds[0]: Required value"),
        (json!({"interpreterContextVersions": ["v2"]}), "must include"),
        (json!({"interpreterContextVersions": ["v1alpha1", "v1alpha1"]}), "duplicate version"),
        (json!({"interpreterContextVersions": ["v1alpha1", "2"]}), "DNS-1035"),
    ] {
        assert_refused(configuration(&fields), None, expected);
        assert_refused(configuration(&fields), Some(&sound), expected);
    }
    let mut twice = sound.clone();
    twice["webhooks"] = json!([sound["webhooks"][0], sound["webhooks"][0]]);
    assert_refused(twice, None, "webhooks[1].name: Duplicate value");
}
