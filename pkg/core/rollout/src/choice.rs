//! Which policy stages an object.

use std::cmp::Reverse;
use std::sync::Arc;

use convoy_api::{Metadata, RolloutPolicy};
use convoy_selector::{Subject, best_rank};

/// A namespaced policy goes before a cluster-scoped one, then the more specific selector, then the name.
pub fn choose<'a>(policies: &'a [Arc<RolloutPolicy>], subject: &Subject<'_>) -> Option<&'a Arc<RolloutPolicy>> {
    let in_reach = policies.iter().filter(|policy| ["", subject.namespace].contains(&policy.metadata.namespace()));
    let ranked = in_reach.filter_map(|policy| Some((best_rank(&policy.spec.resource_selectors, subject)?, policy)));
    let best = ranked.min_by_key(|(rank, it)| (it.metadata.namespace().is_empty(), Reverse(*rank), it.metadata.name()));
    best.map(|(_, policy)| policy)
}

/// As a rollout's status names its policy.
pub fn title(namespace: &str, name: &str) -> String {
    format!("{}RolloutPolicy {name}", if namespace.is_empty() { "Cluster" } else { "" })
}
