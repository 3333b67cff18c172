//! Sends a metrics request to every member concurrently, and merges the responses.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use convoy_api::Metadata;
use convoy_member_client::cluster_errors::ClusterErrors;
use convoy_member_client::{Caller, Failure, MemberClients};
use futures::future::join_all;
use http::{StatusCode, Uri};
use serde_json::{Value, json};

use crate::{Api, Question, custom, items};

const FROM_CLUSTER: &str = "resource.karmada.io/query-from-cluster";
const KINDS: [(&str, &str); 2] = [("nodes", "NodeMetrics"), ("pods", "PodMetrics")];
/// The API server polls discovery as this user, continually and on every replica. These requests are answered without
/// asking any member.
const AGGREGATOR: &str = "system:kube-aggregator";

/// The members' responses, each with the name of its cluster.
type Answers = Vec<(String, Value)>;

pub async fn answer(
    State(member_clients): State<Arc<MemberClients>>,
    caller: Caller,
    uri: Uri,
) -> Result<Response, Failure> {
    let (question, version) = Question::parse(&uri)?;
    let api_version = format!("{}/{version}", question.api.group());
    let is_discovery = question.segments.is_empty();
    if is_discovery && (question.api == Api::Resource || caller.user == AGGREGATOR) {
        return Ok(Json(question.api.discovery(&api_version, Vec::new())).into_response());
    }

    let mut clusters: Vec<_> =
        member_clients.clusters().await?.all().iter().map(|it| it.0.metadata.name().to_owned()).collect();
    clusters.sort();
    let asked = join_all(clusters.iter().map(|name| question.send_to(&member_clients, name))).await;
    let mut cluster_errors = ClusterErrors::default();
    let answered = clusters
        .into_iter()
        .zip(asked)
        .filter_map(|(name, answer)| Some((name.clone(), cluster_errors.note(&name, answer)?)));
    let answers: Answers = answered.filter(|(_, answer)| answer.is_object()).collect();
    let refusal =
        if answers.is_empty() { cluster_errors.errors().find(|error| error.code() == Some(400)) } else { None };

    let joined = match (refusal, question.api) {
        (Some(refusal), _) => Err(Failure(StatusCode::BAD_REQUEST, refusal.to_string())),
        _ if is_discovery => {
            let listed = answers.iter().flat_map(|(_, list)| list["resources"].as_array().into_iter().flatten());
            let by_name: BTreeMap<_, _> =
                listed.map(|resource| (resource["name"].as_str(), resource.clone())).collect();
            Ok(question.api.discovery(&api_version, by_name.into_values().collect()))
        }
        (None, Api::Resource) => usage(&question, &api_version, answers),
        (None, Api::Custom | Api::External) => values(&question, &api_version, answers),
    };
    Ok(cluster_errors.warn(joined.map(Json)))
}

impl Api {
    /// The discovery document of one version. The resource metrics API always has the same two resources.
    pub fn discovery(self, api_version: &str, mut resources: Vec<Value>) -> Value {
        let resource = |(name, kind)| json!({"name": name, "singularName": "", "kind": kind, "namespaced": name == "pods", "verbs": ["get", "list"]});
        if self == Self::Resource {
            resources.extend(KINDS.map(resource));
        }
        json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": api_version, "resources": resources})
    }

    /// Builds a list of custom or external metric values in `api_version`. `items` must be in the form of the API's
    /// latest version.
    pub fn list(self, api_version: &str, items: &[Value]) -> Value {
        let kind = if self == Self::Custom { "MetricValueList" } else { "ExternalMetricValueList" };
        let list = json!({"apiVersion": api_version, "kind": kind, "metadata": {}, "items": items});
        if self == Self::Custom && api_version.ends_with("v1beta1") { custom::downgraded(list) } else { list }
    }
}

fn not_found(what: &str) -> Failure {
    Failure(StatusCode::NOT_FOUND, format!("no cluster has {what}"))
}

fn usage(question: &Question, api_version: &str, answers: Answers) -> Result<Value, Failure> {
    let segments: Vec<_> = question.segments.iter().map(String::as_str).collect();
    let (["namespaces", _, rest @ ..] | rest) = &segments[..];
    let kind = KINDS.iter().find(|(plural, _)| rest.first() == Some(plural) && rest.len() <= 2);
    let (plural, kind) = kind.ok_or_else(|| not_found("such a resource"))?;
    let annotate = |cluster: &str, mut item: Value| {
        let metadata = item.get_mut("metadata")?.as_object_mut()?;
        metadata.entry("annotations").or_insert(json!({})).as_object_mut()?.insert(FROM_CLUSTER.into(), cluster.into());
        Some(item)
    };
    let Some(name) = rest.get(1) else {
        let annotated = answers
            .into_iter()
            .flat_map(|(cluster, list)| items(list).into_iter().filter_map(move |it| annotate(&cluster, it)));
        return Ok(
            json!({"apiVersion": api_version, "kind": format!("{kind}List"), "metadata": {}, "items": annotated.collect::<Value>()}),
        );
    };
    if answers.len() > 1 {
        let clusters: Vec<_> = answers.iter().map(|(cluster, _)| cluster.as_str()).collect();
        let message = format!("{plural} {name:?} is in several clusters: {}; list them instead", clusters.join(", "));
        return Err(Failure(StatusCode::CONFLICT, message));
    }
    answers
        .into_iter()
        .find_map(|(cluster, item)| annotate(&cluster, item))
        .ok_or_else(|| not_found(&format!("metrics of {plural} {name:?}")))
}

fn values(question: &Question, api_version: &str, answers: Answers) -> Result<Value, Failure> {
    if answers.is_empty() {
        return Err(not_found(&format!("the metric {}", question.segments.last().map_or("", String::as_str))));
    }
    let all = answers.into_iter().flat_map(|(_, list)| items(list));
    let joined = if question.api == Api::Custom {
        convoy_autoscaling::add_up_objects(all)
    } else {
        convoy_autoscaling::merge_series(all)
    };
    Ok(question.api.list(api_version, &joined))
}
