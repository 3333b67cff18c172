//! Computes a policy's status.

use std::collections::BTreeSet;

use convoy_api::{
    Condition, Conditions, FULLY_APPLIED, GroupVersionKind, Health, Metadata, PolicyStatus, PropagationPolicy,
    READABLE, ResourceBinding,
};
use jiff::Timestamp;

use crate::activation::spec_version;

const SPREAD_HONOURED: &str = "SpreadHonoured";

/// The counts and problems that were collected for one policy.
#[derive(Debug, Default)]
pub struct Tally {
    pub matched: i64,
    pub claimed: i64,
    pub claimed_kinds: BTreeSet<GroupVersionKind>,
    /// Why selectors cannot match, such as a kind that the hub does not serve.
    pub dead_selectors: BTreeSet<String>,
    /// One line for each selected object that cannot be propagated.
    pub problems: BTreeSet<String>,
    /// The placement has spread constraints that its static weights overrule.
    pub ignores_spread: bool,
    applied: i64,
    healthy: i64,
}

impl Tally {
    pub fn count_binding(&mut self, binding: &ResourceBinding) {
        if let Some(status) = binding.status.as_ref().filter(|status| status.conditions.is_true(FULLY_APPLIED)) {
            self.applied += 1;
            self.healthy += i64::from(status.aggregated_status.iter().all(|report| report.health == Health::Healthy));
        }
    }
}

pub fn policy_status(
    policy: &PropagationPolicy,
    tally: Tally,
    cluster_exists: impl Fn(&str) -> bool,
    now: Timestamp,
) -> PolicyStatus {
    let selects = if tally.matched > 0 {
        Condition::new("Selecting", true, "ObjectsSelected", "The policy selects at least one object", now)
    } else {
        let causes = tally.dead_selectors.iter().map(String::as_str);
        let message = ["The policy selects nothing"].into_iter().chain(causes).collect::<Vec<_>>().join("; ");
        Condition::new("Selecting", false, "SelectsNothing", message, now)
    };
    let unknown: Vec<_> =
        policy.spec.placement.named_clusters().into_iter().filter(|name| !cluster_exists(name)).collect();
    let knows = if unknown.is_empty() {
        Condition::new("ClustersKnown", true, "AllKnown", "Every cluster that the placement names has joined", now)
    } else {
        let message = format!("The placement names an unknown cluster: {}", unknown.join(", "));
        Condition::new("ClustersKnown", false, "UnknownCluster", message, now)
    };
    let propagates = match (tally.problems.first(), tally.problems.len()) {
        (None, _) => Condition::new("Propagating", true, "NothingBlocked", "No selected object is blocked", now),
        (Some(only), 1) => Condition::new("Propagating", false, "ObjectsBlocked", only, now),
        (Some(first), all) => {
            Condition::new("Propagating", false, "ObjectsBlocked", format!("{first} (and {} more)", all - 1), now)
        }
    };
    let mut conditions = policy.status.as_ref().map(|status| status.conditions.clone()).unwrap_or_default();
    conditions.unset(READABLE);
    let contradiction = tally.ignores_spread.then(|| {
        let message = "Static weights give replicas to every cluster that has a weight, so spreadConstraints, with their \
                       minGroups and maxGroups, have no effect; remove them, or use dynamicWeight in place of staticWeightList";
        Condition::new(SPREAD_HONOURED, false, "StaticWeights", message, now)
    });
    if contradiction.is_none() {
        conditions.unset(SPREAD_HONOURED);
    }
    for condition in [selects, knows, propagates].into_iter().chain(contradiction) {
        conditions.set(condition.at_generation(policy.metadata.generation()));
    }
    PolicyStatus {
        observed_generation: policy.metadata.generation(),
        spec_resource_version: spec_version(policy).to_string(),
        matched: tally.matched,
        claimed: tally.claimed,
        applied: tally.applied,
        healthy: tally.healthy,
        claimed_kinds: tally.claimed_kinds.into_iter().collect(),
        conditions,
    }
}
