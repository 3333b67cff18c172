//! What estimation needs of a Node, and which pods the node accepts.

use convoy_api::{Labels, NodeClaim, NodeSelectorTerm, Requirement, ResourceList, Taint};
use convoy_selector::holds;
use serde::Deserialize;

use crate::amounts::Amounts;

/// Stands for `spec.unschedulable`, which a pod may tolerate like any taint.
const CORDON: &str = "node.kubernetes.io/unschedulable";

/// The parts of a Node that affect its capacity. A heartbeat changes none of them, so the value stays equal.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeFacts {
    pub(crate) name: String,
    labels: Labels,
    /// Only the taints that keep pods away: those with the effect NoSchedule or NoExecute.
    taints: Vec<Taint>,
    pub(crate) allocatable: Amounts,
    pub(crate) ready: bool,
    cordoned: bool,
}

#[derive(Deserialize)]
struct Node {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
    #[serde(default)]
    labels: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    unschedulable: bool,
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    allocatable: ResourceList,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

impl NodeFacts {
    pub fn from_json(text: &str) -> serde_json::Result<Self> {
        let Node { metadata, spec, status } = serde_json::from_str(text)?;
        let mut taints = spec.taints;
        taints.retain(|taint| matches!(taint.effect.as_str(), "NoSchedule" | "NoExecute"));
        if spec.unschedulable {
            taints.push(Taint { key: CORDON.to_owned(), effect: "NoSchedule".to_owned(), ..Taint::default() });
        }
        Ok(Self {
            name: metadata.name,
            labels: metadata.labels,
            taints,
            allocatable: Amounts::of(&status.allocatable),
            ready: status.conditions.iter().any(|it| it.r#type == "Ready" && it.status == "True"),
            cordoned: spec.unschedulable,
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn is_usable(&self) -> bool {
        self.ready && !self.cordoned
    }

    pub(crate) fn accepts(&self, claim: Option<&NodeClaim>) -> bool {
        let Some(claim) = claim else { return self.taints.is_empty() };
        let affinity = claim.hard_node_affinity.as_ref();
        self.taints.iter().all(|taint| claim.tolerations.iter().any(|toleration| toleration.tolerates(taint)))
            && claim.node_selector.iter().all(|(key, value)| self.labels.get(key) == Some(value))
            && affinity.is_none_or(|affinity| affinity.node_selector_terms.iter().any(|term| self.matches(term)))
    }

    /// An empty term matches no node.
    fn matches(&self, term: &NodeSelectorTerm) -> bool {
        !(term.match_expressions.is_empty() && term.match_fields.is_empty())
            && term.match_expressions.iter().all(|test| passes(test, self.labels.get(&test.key).map(String::as_str)))
            && term.match_fields.iter().all(|test| test.key == "metadata.name" && holds(test, Some(&self.name)))
    }
}

fn passes(test: &Requirement, value: Option<&str>) -> bool {
    let compared = || match test.values.as_slice() {
        [bound] => Some(value?.parse::<i64>().ok()?.cmp(&bound.parse().ok()?)),
        _ => None,
    };
    match test.operator.as_str() {
        "Gt" => compared().is_some_and(std::cmp::Ordering::is_gt),
        "Lt" => compared().is_some_and(std::cmp::Ordering::is_lt),
        _ => holds(test, value),
    }
}
