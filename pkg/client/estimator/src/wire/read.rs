//! Decodes requests. Some fields have both a deprecated form and a newer `_bytes` form. The newer form is used unless
//! it is empty.

use std::time::Duration;

use convoy_api as api;
use convoy_capacity::Demand;
use prost::Message;

use super::messages as wire;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Malformed {
    #[error("{field} does not hold Kubernetes' protobuf encoding: {cause}")]
    Bytes { field: &'static str, cause: prost::DecodeError },
    #[error("the request for {resource}: {cause}")]
    Quantity { resource: String, cause: api::QuantityError },
    #[error("resource is missing; give the workload's apiVersion, kind, namespace and name")]
    NoResource,
    #[error("details cannot be read: {0}")]
    Details(#[from] serde_json::Error),
}

impl wire::ReplicasRequest {
    /// Returns the demand to estimate, and the assumed demands to subtract first.
    pub fn read(self) -> Result<(Demand, Vec<Demand>), Malformed> {
        let wire::ReplicaRequirements { node_claim, requests, namespace, priority_class_name, requests_bytes } =
            self.requirements.unwrap_or_default();
        let each =
            requirements(wire::ComponentRequirements { node_claim, requests, priority_class_name, requests_bytes })?;
        with_details(Demand::replica(&namespace, Some(&each)), self.assumed, &self.details)
    }
}

impl wire::SetsRequest {
    /// Returns the demand to estimate, and the assumed demands to subtract first.
    pub fn read(self) -> Result<(Demand, Vec<Demand>), Malformed> {
        let Self { namespace, components, assumed, details, .. } = self;
        with_details(workload(wire::AssumedWorkload { namespace, components })?, assumed, &details)
    }
}

impl wire::UnschedulableRequest {
    /// The workload and the threshold.
    pub fn read(self) -> Result<(api::TemplateReference, Duration), Malformed> {
        let named = self.resource.filter(|resource| !resource.namespace.is_empty() && !resource.name.is_empty());
        let wire::ObjectReference { api_version, kind, namespace, name } = named.ok_or(Malformed::NoResource)?;
        let workload = api::TemplateReference { api_version, kind, namespace, name, ..Default::default() };
        Ok((workload, Duration::from_nanos(self.threshold_nanos.try_into().unwrap_or(0))))
    }
}

fn with_details(
    demand: Demand,
    assumed: Vec<wire::AssumedWorkload>,
    details: &str,
) -> Result<(Demand, Vec<Demand>), Malformed> {
    let details: Vec<_> = if details.is_empty() { Vec::new() } else { serde_json::from_str(details)? };
    let mut details = details.into_iter();
    let demand = demand.with(details.next().flatten());
    let assumed = assumed.into_iter().map(|given| Ok(workload(given)?.with(details.next().flatten())));
    Ok((demand, assumed.collect::<Result<_, Malformed>>()?))
}

fn workload(given: wire::AssumedWorkload) -> Result<Demand, Malformed> {
    let component = |wire::Component { name, requirements: each, replicas }| {
        Ok(api::Component { name, replicas, replica_requirements: each.map(requirements).transpose()? })
    };
    let components: Vec<_> = given.components.into_iter().map(component).collect::<Result<_, Malformed>>()?;
    Ok(Demand::components(&given.namespace, &components))
}

fn requirements(mut given: wire::ComponentRequirements) -> Result<api::ReplicaRequirements, Malformed> {
    if !given.requests_bytes.is_empty() {
        let entry = |(name, bytes): (String, Vec<u8>)| Ok((name, embedded("resourceRequestBytes", &bytes)?));
        given.requests = given.requests_bytes.into_iter().map(entry).collect::<Result<_, Malformed>>()?;
    }
    let amount = |(resource, amount): (String, wire::Quantity)| match amount.text.parse() {
        Ok(amount) => Ok((resource, amount)),
        Err(cause) => Err(Malformed::Quantity { resource, cause }),
    };
    Ok(api::ReplicaRequirements {
        node_claim: given.node_claim.map(node_claim).transpose()?,
        resource_request: given.requests.into_iter().map(amount).collect::<Result<_, _>>()?,
        priority_class_name: given.priority_class_name,
        namespace: String::new(),
    })
}

fn node_claim(mut claim: wire::NodeClaim) -> Result<api::NodeClaim, Malformed> {
    if !claim.affinity_bytes.is_empty() {
        claim.affinity = Some(embedded("nodeAffinityBytes", &claim.affinity_bytes)?);
    }
    if !claim.tolerations_bytes.is_empty() {
        let each = claim.tolerations_bytes.iter().map(|bytes| embedded("tolerationsBytes", bytes));
        claim.tolerations = each.collect::<Result<_, _>>()?;
    }
    Ok(api::NodeClaim {
        hard_node_affinity: claim.affinity.map(node_selector),
        node_selector: claim.node_selector,
        tolerations: claim.tolerations.into_iter().map(toleration).collect(),
    })
}

fn embedded<T: Message + Default>(field: &'static str, bytes: &[u8]) -> Result<T, Malformed> {
    T::decode(bytes).map_err(|cause| Malformed::Bytes { field, cause })
}

fn node_selector(selector: wire::NodeSelector) -> api::NodeSelector {
    let test = |wire::Requirement { key, operator, values }| api::Requirement { key, operator, values };
    let terms = selector.terms.into_iter().map(|term| api::NodeSelectorTerm {
        match_expressions: term.expressions.into_iter().map(test).collect(),
        match_fields: term.fields.into_iter().map(test).collect(),
    });
    api::NodeSelector { node_selector_terms: terms.collect() }
}

fn toleration(given: wire::Toleration) -> api::Toleration {
    let wire::Toleration { key, operator, value, effect, seconds } = given;
    api::Toleration { key, operator, value, effect, toleration_seconds: seconds }
}
