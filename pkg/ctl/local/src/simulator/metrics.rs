//! Answers a member's metrics APIs from its annotations, as metrics-server and an adapter would from measurements.

use std::sync::Arc;

use axum::extract::State;
use axum::{Json, Router};
use convoy_api::{Quantity, ResourceList};
use convoy_member_client::{Caller, Failure};
use convoy_metrics_adapter::{Api, Question};
use convoy_runtime::{Client, Discovery, Error, Key, Resource};
use http::{StatusCode, Uri};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{Node, Pod};
use serde_json::{Value, json};

use super::load::{self, annotated, labels};
use super::now;

const USAGE_VERSION: &str = "metrics.k8s.io/v1beta1";

pub fn routes(member: &Client) -> Router {
    Router::new()
        .fallback(answer)
        .with_state(Arc::new(Meter { client: member.clone(), discovery: Discovery::new(member) }))
}

struct Meter {
    client: Client,
    discovery: Discovery,
}

async fn answer(State(meter): State<Arc<Meter>>, _: Caller, uri: Uri) -> Result<Json<Value>, Failure> {
    let (question, version) = Question::parse(&uri)?;
    let selector = convoy_selector::parse_labels(question.selector("labelSelector"));
    let selector = selector.map_err(|error| Failure(StatusCode::BAD_REQUEST, format!("labelSelector: {error}")))?;
    let is_chosen = |object: &Value, name: &str| {
        (name == "*" || object["metadata"]["name"] == name)
            && convoy_selector::matches_labels(&selector, &labels(object))
    };
    let api = question.api;
    let api_version = format!("{}/{version}", question.api.group());
    let segments: Vec<_> = question.segments.iter().map(String::as_str).collect();
    let (namespace, rest) = match &segments[..] {
        ["namespaces", namespace, rest @ ..] => (*namespace, rest),
        rest => ("", rest),
    };
    let values = |items: Vec<Value>| (!items.is_empty()).then(|| api.list(&api_version, &items));
    let found = match (api, rest) {
        (_, []) => Some(api.discovery(&api_version, Vec::new())),
        (Api::Resource, [plural @ ("pods" | "nodes"), name @ ..]) => {
            let (kind, mut items) = if *plural == "pods" {
                ("PodMetrics", meter.pod_usage(namespace).await?)
            } else {
                ("NodeMetrics", meter.node_usage().await?)
            };
            items.retain(|item| is_chosen(item, name.first().unwrap_or(&"*")));
            let list =
                json!({"apiVersion": USAGE_VERSION, "kind": format!("{kind}List"), "metadata": {}, "items": items});
            if name.is_empty() { Some(list) } else { items.pop() }
        }
        (Api::Custom, ["metrics", metric]) => {
            values(custom(meter.objects("", "namespaces").await?, metric, |it| is_chosen(it, namespace)))
        }
        (Api::Custom, ["pods", name, metric]) => {
            values(custom(meter.pods(namespace).await?, metric, |it| is_chosen(it, name)))
        }
        (Api::Custom, [resource, name, metric]) => {
            values(custom(meter.objects(namespace, resource).await?, metric, |it| is_chosen(it, name)))
        }
        (Api::External, [metric]) => {
            let own = meter
                .objects("", "namespaces")
                .await?
                .into_iter()
                .filter(|(it, _)| it["metadata"]["name"] == namespace);
            let series = |value: &Quantity| json!({"metricName": metric, "metricLabels": {}, "timestamp": now(), "value": value});
            values(own.filter_map(|(_, load)| load.get(*metric).map(series)).collect())
        }
        _ => None,
    };
    found.map(Json).ok_or_else(|| {
        Failure(StatusCode::NOT_FOUND, "no such metric; set it with the annotation convoy.dev/load".into())
    })
}

fn custom(loaded: Vec<(Value, ResourceList)>, metric: &str, is_chosen: impl Fn(&Value) -> bool) -> Vec<Value> {
    let item = |(object, load): (Value, ResourceList)| {
        let Key { namespace, name } = Key::in_json(&object);
        let described =
            json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "namespace": namespace, "name": name});
        Some(
            json!({"describedObject": described, "metric": {"name": metric}, "timestamp": now(), "value": load.get(metric)?}),
        )
    };
    loaded.into_iter().filter(|(object, _)| is_chosen(object)).filter_map(item).collect()
}

fn usage(kind: &str, of: &Value, field: &str, amounts: Value) -> Value {
    let metadata: Value = ["name", "namespace", "labels"]
        .into_iter()
        .filter_map(|it| Some((it, of["metadata"].get(it)?.clone())))
        .collect();
    let mut item =
        json!({"apiVersion": USAGE_VERSION, "kind": kind, "metadata": metadata, "timestamp": now(), "window": "1s"});
    item[field] = amounts;
    item
}

fn cpu_and_memory<'a>(loads: impl Iterator<Item = &'a ResourceList>) -> Value {
    let loads: Vec<_> = loads.collect();
    let sum =
        |name: &str| loads.iter().filter_map(|load| load.get(name)).fold(Quantity::default(), |sum, more| sum + *more);
    json!({"cpu": sum("cpu"), "memory": sum("memory")})
}

impl Meter {
    async fn list(&self, resource: &Resource, namespace: &str) -> Result<Vec<Value>, Error> {
        let mut items = self.client.list(&resource.collection(namespace), "").await?;
        for item in &mut items {
            (item["apiVersion"], item["kind"]) = (resource.api_version.as_str().into(), resource.kind.as_str().into());
        }
        Ok(items)
    }

    async fn objects(&self, namespace: &str, resource: &str) -> Result<Vec<(Value, ResourceList)>, Error> {
        let Some(resource) = self.discovery.refresh().await?.named(resource).cloned() else { return Ok(Vec::new()) };
        let objects = self.list(&resource, namespace).await?.into_iter();
        Ok(objects.map(|object| (annotated(&object), object)).map(|(load, object)| (object, load)).collect())
    }

    async fn pods(&self, namespace: &str) -> Result<Vec<(Value, ResourceList)>, Error> {
        let mut workloads = Vec::new();
        for resource in [Resource::of::<Deployment>(), Resource::of::<StatefulSet>(), Resource::of::<DaemonSet>()] {
            workloads.extend(self.list(&resource, namespace).await?);
        }
        Ok(load::of_pods(self.list(&Resource::of::<Pod>(), namespace).await?, &workloads))
    }

    /// The first container has all of a pod's load.
    async fn pod_usage(&self, namespace: &str) -> Result<Vec<Value>, Error> {
        let of_pod = |(pod, load): (Value, ResourceList)| {
            let containers = pod["spec"]["containers"].as_array().into_iter().flatten().enumerate();
            let used = containers.map(
                |(at, it)| json!({"name": it["name"], "usage": cpu_and_memory((at == 0).then_some(&load).into_iter())}),
            );
            usage("PodMetrics", &pod, "containers", used.collect())
        };
        Ok(self.pods(namespace).await?.into_iter().map(of_pod).collect())
    }

    async fn node_usage(&self) -> Result<Vec<Value>, Error> {
        let pods = self.pods("").await?;
        let of_node = |node: &Value| {
            let there = pods.iter().filter(|(pod, _)| pod["spec"]["nodeName"] == node["metadata"]["name"]);
            usage("NodeMetrics", node, "usage", cpu_and_memory(there.map(|(_, load)| load)))
        };
        Ok(self.list(&Resource::of::<Node>(), "").await?.iter().map(of_node).collect())
    }
}
