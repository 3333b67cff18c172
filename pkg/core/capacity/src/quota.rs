//! How many more pods a member's ResourceQuotas admit.

use std::sync::Arc;

use convoy_api::{Requirement, ResourceList};
use convoy_selector::holds;
use serde::Deserialize;

use crate::amounts::times;
use crate::demand::Part;
use crate::{Demand, Estimate, Limit, Resource};

/// What a ResourceQuota has left for pods.
#[derive(Clone, Debug, PartialEq)]
pub struct QuotaFacts {
    namespace: String,
    name: Arc<str>,
    /// The quota's scopes. Each requirement's key is a scope name. A pod is charged only if it is in every scope.
    scopes: Vec<Requirement>,
    allowances: Vec<Allowance>,
}

#[derive(Clone, Debug, PartialEq)]
struct Allowance {
    entry: Arc<str>,
    resource: Resource,
    left: i128,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Quota {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    namespace: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    scopes: Vec<String>,
    scope_selector: ScopeSelector,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScopeSelector {
    match_expressions: Vec<ScopeTest>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScopeTest {
    scope_name: String,
    operator: String,
    values: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    hard: ResourceList,
    used: ResourceList,
}

/// The tightest bound among the quotas of the demand's namespace, if any of them bounds it.
pub fn quota_estimate<'a>(
    quotas: impl IntoIterator<Item = &'a QuotaFacts>,
    demand: &Demand,
    assumed: &[Demand],
) -> Option<Estimate> {
    let bounds = quotas.into_iter().flat_map(|quota| {
        quota.allowances.iter().filter_map(move |allowance| {
            let need = Some(quota.charge(demand, &allowance.resource)).filter(|need| *need > 0)?;
            let promised: i128 = assumed.iter().map(|other| quota.charge(other, &allowance.resource)).sum();
            Some((times(allowance.left - promised, need), &quota.name, &allowance.entry))
        })
    });
    let (count, name, entry) = bounds.min()?;
    Some(Estimate::new(count, Limit::Quota { name: name.clone(), entry: entry.clone() }))
}

impl QuotaFacts {
    pub fn from_json(text: &str) -> serde_json::Result<Self> {
        let Quota { metadata, spec, status } = serde_json::from_str(text)?;
        let listed = spec.scopes.into_iter().map(|key| Requirement { key, operator: "Exists".into(), values: vec![] });
        let selected = spec.scope_selector.match_expressions.into_iter();
        let selected = selected.map(|it| Requirement { key: it.scope_name, operator: it.operator, values: it.values });
        let allowances = status.hard.iter().filter_map(|(entry, hard)| {
            let resource = charged_to(entry)?;
            let left = resource.amount(*hard - status.used.get(entry).copied().unwrap_or_default());
            Some(Allowance { entry: entry.as_str().into(), resource, left })
        });
        Ok(Self {
            namespace: metadata.namespace,
            name: metadata.name.into(),
            scopes: listed.chain(selected).collect(),
            allowances: allowances.collect(),
        })
    }

    fn charge(&self, demand: &Demand, resource: &Resource) -> i128 {
        if demand.namespace != self.namespace {
            return 0;
        }
        let covered = demand.parts.iter().filter(|part| self.scopes.iter().all(|scope| is_in_scope(part, scope)));
        covered.map(|part| part.each.get(resource) * i128::from(part.count)).sum()
    }
}

/// The resource whose requests are charged to this entry of a ResourceQuota.
fn charged_to(entry: &str) -> Option<Resource> {
    let name = match entry {
        "pods" | "count/pods" => "pods",
        "cpu" | "memory" | "ephemeral-storage" => entry,
        // A quota on limits forces pods to set the limit. A limit is never below its request, so the request is a lower
        // bound on the charge.
        "limits.cpu" => "cpu",
        "limits.memory" => "memory",
        _ if entry.starts_with("hugepages-") => entry,
        _ => entry.strip_prefix("requests.")?,
    };
    Some(Resource::named(name))
}

/// Whether the pods are in a quota scope. Replica requirements say nothing about `activeDeadlineSeconds` or pod
/// affinity, so a pod is assumed to have neither.
fn is_in_scope(part: &Part, scope: &Requirement) -> bool {
    let best_effort = part.each.get(&Resource::Cpu) == 0 && part.each.get(&Resource::Memory) == 0;
    let class = part.requirements.as_ref().map(|requirements| requirements.priority_class_name.as_str());
    match scope.key.as_str() {
        "NotTerminating" => true,
        "BestEffort" => best_effort,
        "NotBestEffort" => !best_effort,
        "PriorityClass" => holds(scope, class.filter(|class| !class.is_empty())),
        _ => false,
    }
}
