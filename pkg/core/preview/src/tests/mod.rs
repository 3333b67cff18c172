mod diagnoses;
mod previews;

use std::sync::Arc;

use convoy_manifest::Document;
use convoy_planner::Planner;
use convoy_policy::Scope;
use convoy_scheduler::Settings;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{HubSnapshot, Input};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

fn planner() -> Planner {
    Planner {
        interpreter: Arc::default(),
        gates: "WorkloadAffinity=true".parse::<convoy_features::Gates>().unwrap(),
        scope: Scope::new("", &[Scope::DEFAULT_SKIPPED_NAMESPACES]).unwrap(),
        scheduler_name: convoy_api::DEFAULT_SCHEDULER.to_owned(),
        scheduling: Settings { workload_affinity: true, ..Settings::default() },
        evictions: convoy_planner::EvictionSettings::default(),
    }
}

/// With the clusters east, north and west. Objects are in the namespace shop.
fn snapshot(objects: &[Value]) -> HubSnapshot {
    let cluster = |name| {
        let status = json!({"resourceSummary": {"allocatable": {"pods": "10"}}});
        let rest = json!({"spec": {"syncMode": "Pull"}, "status": status});
        object("cluster.karmada.io/v1alpha1", "Cluster", name, rest)
    };
    let objects = ["east", "north", "west"].map(cluster).into_iter().chain(objects.iter().cloned());
    let documents = objects.map(|object| Document { source: "shop.yaml".into(), object }).collect();
    let mut snapshot = HubSnapshot::default();
    Input::read(documents, "shop", |_| None, &planner(), NOW).unwrap().lay_over(&mut snapshot).unwrap();
    snapshot
}

fn object(api_version: &str, kind: &str, name: &str, mut rest: Value) -> Value {
    (rest["apiVersion"], rest["kind"], rest["metadata"]["name"]) = (api_version.into(), kind.into(), name.into());
    rest
}

fn deployment(name: &str, replicas: i32) -> Value {
    let container = json!({"name": "web", "image": "web:1", "envFrom": [{"configMapRef": {"name": "prices"}}]});
    let spec = json!({"replicas": replicas, "template": {"spec": {"containers": [container]}}});
    object("apps/v1", "Deployment", name, json!({"metadata": {"labels": {"tier": "front"}}, "spec": spec}))
}

fn prices() -> Value {
    object("v1", "ConfigMap", "prices", json!({}))
}

/// It selects every Deployment, unless `spec` has selectors.
fn policy(name: &str, mut spec: Value) -> Value {
    if spec["resourceSelectors"].is_null() {
        spec["resourceSelectors"] = json!([{"apiVersion": "apps/v1", "kind": "Deployment"}]);
    }
    object("policy.karmada.io/v1alpha1", "PropagationPolicy", name, json!({"spec": spec}))
}

fn on(clusters: &[&str]) -> Value {
    json!({"clusterAffinity": {"clusterNames": clusters}})
}

fn override_that_fails_in_west() -> Value {
    let overriders = json!({"plaintext": [{"path": "/spec/missing", "operator": "remove"}]});
    let rules = json!([{"targetCluster": {"clusterNames": ["west"]}, "overriders": overriders}]);
    object("policy.karmada.io/v1alpha1", "OverridePolicy", "broken", json!({"spec": {"overrideRules": rules}}))
}
