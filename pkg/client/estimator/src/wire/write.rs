//! Builds requests. A field that has both a deprecated form and a newer `_bytes` form is sent in both, so that older
//! estimators can read it.

use std::collections::BTreeMap;
use std::time::Duration;

use convoy_api as api;
use convoy_capacity::Demand;
use prost::Message;

use super::messages as wire;

impl wire::ReplicasRequest {
    /// `None` unless the demand is one pod.
    pub fn new(cluster: &str, demand: &Demand, assumed: &[Demand]) -> Option<Self> {
        let mut pods = demand.pods();
        let (Some((1, given)), None) = (pods.next(), pods.next()) else { return None };
        let wire::ComponentRequirements { node_claim, requests, priority_class_name, requests_bytes } =
            given.map(requirements).unwrap_or_default();
        let namespace = demand.namespace().to_owned();
        let requirements =
            wire::ReplicaRequirements { node_claim, requests, namespace, priority_class_name, requests_bytes };
        Some(Self {
            cluster: cluster.to_owned(),
            requirements: Some(requirements),
            assumed: workloads(assumed),
            details: details(demand, assumed),
        })
    }
}

impl wire::SetsRequest {
    pub fn new(cluster: &str, demand: &Demand, assumed: &[Demand]) -> Self {
        let wire::AssumedWorkload { namespace, components } = workload(demand);
        Self {
            cluster: cluster.to_owned(),
            components,
            namespace,
            assumed: workloads(assumed),
            details: details(demand, assumed),
        }
    }
}

impl wire::UnschedulableRequest {
    pub fn new(cluster: &str, workload: &api::TemplateReference, threshold: Duration) -> Self {
        let api::TemplateReference { api_version, kind, namespace, name, .. } = workload.clone();
        Self {
            cluster: cluster.to_owned(),
            resource: Some(wire::ObjectReference { api_version, kind, namespace, name }),
            threshold_nanos: threshold.as_nanos().try_into().unwrap_or(i64::MAX),
        }
    }
}

fn details(demand: &Demand, assumed: &[Demand]) -> String {
    let details: Vec<_> = std::iter::once(demand).chain(assumed).map(Demand::detail).collect();
    if details.iter().any(Option::is_some) { serde_json::json!(details).to_string() } else { String::new() }
}

fn workloads(demands: &[Demand]) -> Vec<wire::AssumedWorkload> {
    demands.iter().map(workload).collect()
}

fn workload(demand: &Demand) -> wire::AssumedWorkload {
    let components = demand.pods().enumerate().map(|(position, (replicas, given))| wire::Component {
        name: format!("component-{position}"),
        requirements: Some(given.map(requirements).unwrap_or_default()),
        replicas,
    });
    wire::AssumedWorkload { namespace: demand.namespace().to_owned(), components: components.collect() }
}

fn requirements(given: &api::ReplicaRequirements) -> wire::ComponentRequirements {
    let requests = given.resource_request.iter();
    let requests: BTreeMap<_, _> =
        requests.map(|(name, amount)| (name.clone(), wire::Quantity { text: amount.to_string() })).collect();
    wire::ComponentRequirements {
        node_claim: given.node_claim.clone().map(node_claim),
        requests_bytes: requests.iter().map(|(name, amount)| (name.clone(), amount.encode_to_vec())).collect(),
        requests,
        priority_class_name: given.priority_class_name.clone(),
    }
}

fn node_claim(claim: api::NodeClaim) -> wire::NodeClaim {
    let affinity = claim.hard_node_affinity.map(node_selector);
    let tolerations: Vec<_> = claim.tolerations.into_iter().map(toleration).collect();
    wire::NodeClaim {
        affinity_bytes: affinity.as_ref().map(Message::encode_to_vec).unwrap_or_default(),
        tolerations_bytes: tolerations.iter().map(Message::encode_to_vec).collect(),
        node_selector: claim.node_selector,
        affinity,
        tolerations,
    }
}

fn node_selector(selector: api::NodeSelector) -> wire::NodeSelector {
    let test = |api::Requirement { key, operator, values }| wire::Requirement { key, operator, values };
    let terms = selector.node_selector_terms.into_iter().map(|term| wire::NodeSelectorTerm {
        expressions: term.match_expressions.into_iter().map(test).collect(),
        fields: term.match_fields.into_iter().map(test).collect(),
    });
    wire::NodeSelector { terms: terms.collect() }
}

fn toleration(given: api::Toleration) -> wire::Toleration {
    let api::Toleration { key, operator, value, effect, toleration_seconds } = given;
    wire::Toleration { key, operator, value, effect, seconds: toleration_seconds }
}
