mod manifests;
mod rollouts;
mod statuses;

use convoy_api::{ClusterReport, Health, keys};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::Interpreter;

const NOW: &str = "2030-01-01T00:00:00Z";

/// An object named `shop/web` at generation 2.
fn object(api_version: &str, kind: &str, spec: Value) -> Value {
    let metadata = json!({"namespace": "shop", "name": "web", "generation": 2});
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
    object["spec"] = spec;
    object
}

/// What a cluster reports when its copy of the template has this status.
fn report(cluster: &str, template: &Value, status: Value) -> ClusterReport {
    let mut copy = template.clone();
    copy["metadata"]["annotations"][keys::TEMPLATE_GENERATION] = template["metadata"]["generation"].to_string().into();
    copy["status"] = status;
    let interpreter = Interpreter::default();
    ClusterReport {
        status: interpreter.reflect_status(&copy).unwrap().as_ref().map(Into::into),
        health: interpreter.health(&copy).unwrap(),
        ..silent(cluster)
    }
}

fn silent(cluster: &str) -> ClusterReport {
    ClusterReport { cluster_name: cluster.to_owned(), ..ClusterReport::default() }
}

fn unreachable(report: ClusterReport) -> ClusterReport {
    ClusterReport { health: Health::Unknown, ..report }
}

fn aggregate(template: &Value, reports: &[ClusterReport], now: Timestamp) -> Value {
    Interpreter::default().aggregate_status(template, reports, now).unwrap().unwrap()
}

/// Stores the aggregated status, and requires that a later pass has nothing to write.
fn settle(template: &mut Value, reports: &[ClusterReport]) -> Value {
    template["status"] = aggregate(template, reports, NOW.parse().unwrap());
    assert_eq!(aggregate(template, reports, Timestamp::MAX), template["status"]);
    template["status"].clone()
}

fn true_conditions(status: &Value) -> Vec<&str> {
    let conditions = status["conditions"].as_array().into_iter().flatten();
    conditions.filter(|condition| condition["status"] == "True").map(|c| c["type"].as_str().unwrap()).collect()
}
