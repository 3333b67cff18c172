mod conventions;
mod manifests;
mod rollouts;
mod scripts;
mod statuses;
mod webhooks;

use convoy_api::{AggregatedStatusItem, Health, InterpreterOperation, keys};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{Configuration, Interpreter};

const NOW: &str = "2030-01-01T00:00:00Z";

/// An object named `shop/web` at generation 2.
fn object(api_version: &str, kind: &str, spec: Value) -> Value {
    let metadata = json!({"namespace": "shop", "name": "web", "generation": 2});
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
    object["spec"] = spec;
    object
}

fn widget() -> Value {
    object("example.com/v1", "Widget", json!({"size": 8}))
}

/// One script for Widgets.
fn customization(name: &str, operation: InterpreterOperation, source: &str) -> Value {
    json!({
        "apiVersion": "config.karmada.io/v1alpha1", "kind": "ResourceInterpreterCustomization",
        "metadata": {"name": name},
        "spec": {
            "target": {"apiVersion": "example.com/v1", "kind": "Widget"},
            "customizations": {operation.field(): {"luaScript": source}},
        },
    })
}

fn taught(objects: &[Value]) -> Interpreter {
    let interpreter = Interpreter::default();
    interpreter.configure(Configuration::from_objects(objects).unwrap());
    interpreter
}

fn aggregate_with(interpreter: &Interpreter, template: &Value, reports: &[AggregatedStatusItem]) -> Value {
    interpreter.aggregate_status(template, reports, NOW.parse().unwrap()).unwrap().unwrap()
}

/// What a cluster reports when its copy of the template has this status.
fn report(cluster: &str, template: &Value, status: Value) -> AggregatedStatusItem {
    let mut copy = template.clone();
    copy["metadata"]["annotations"][keys::TEMPLATE_GENERATION] = template["metadata"]["generation"].to_string().into();
    copy["status"] = status;
    let interpreter = Interpreter::default();
    AggregatedStatusItem {
        status: interpreter.reflect_status(&copy).unwrap().as_ref().map(Into::into),
        health: interpreter.health(&copy).unwrap(),
        ..silent(cluster)
    }
}

fn silent(cluster: &str) -> AggregatedStatusItem {
    AggregatedStatusItem { cluster_name: cluster.to_owned(), ..AggregatedStatusItem::default() }
}

fn unreachable(report: AggregatedStatusItem) -> AggregatedStatusItem {
    AggregatedStatusItem { health: Health::Unknown, ..report }
}

fn aggregate(template: &Value, reports: &[AggregatedStatusItem], now: Timestamp) -> Value {
    Interpreter::default().aggregate_status(template, reports, now).unwrap().unwrap()
}

/// Stores the aggregated status, and requires that a later pass has nothing to write.
fn settle(template: &mut Value, reports: &[AggregatedStatusItem]) -> Value {
    template["status"] = aggregate(template, reports, NOW.parse().unwrap());
    assert_eq!(aggregate(template, reports, Timestamp::MAX), template["status"]);
    template["status"].clone()
}

fn true_conditions(status: &Value) -> Vec<&str> {
    let conditions = status["conditions"].as_array().into_iter().flatten();
    conditions.filter(|condition| condition["status"] == "True").map(|c| c["type"].as_str().unwrap()).collect()
}
