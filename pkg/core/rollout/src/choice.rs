//! Chooses the RolloutPolicy that applies to an object.

use std::cmp::Reverse;
use std::sync::Arc;

use convoy_api::{Metadata, RolloutPolicy};
use convoy_selector::{Subject, best_rank};

/// A namespaced policy wins over a cluster-scoped one. Next, the more specific selector wins, and then the first name.
pub fn choose<'a>(policies: &'a [Arc<RolloutPolicy>], subject: &Subject<'_>) -> Option<&'a Arc<RolloutPolicy>> {
    let in_reach = policies.iter().filter(|policy| ["", subject.namespace].contains(&policy.metadata.namespace()));
    let ranked = in_reach.filter_map(|policy| Some((best_rank(&policy.spec.resource_selectors, subject)?, policy)));
    let best = ranked.min_by_key(|(rank, it)| (it.metadata.namespace().is_empty(), Reverse(*rank), it.metadata.name()));
    best.map(|(_, policy)| policy)
}

/// Formats the policy's kind and name as they appear in a rollout's status.
pub fn title(namespace: &str, name: &str) -> String {
    format!("{}RolloutPolicy {name}", if namespace.is_empty() { "Cluster" } else { "" })
}
