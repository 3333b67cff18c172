//! Computes the conditions of a ResourceRegistry.

use std::collections::BTreeSet;

use convoy_api::{Condition, Conditions, GroupVersionKind, INDEXED, Metadata, READY, RegistrySpec, ResourceRegistry};
use jiff::Timestamp;

use crate::coverage::Place;

const CACHE_OFF: &str = "the hub was started with --disable-search, so only the search proxy reads this registry";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Seen {
    Loading,
    Held { is_namespaced: bool },
    Unserved,
    Failed(String),
}

/// The registry's new conditions. `places` is `None` if the search cache is disabled. `indexing` is `None` until the
/// back end has been tried.
pub fn conditions(
    registry: &ResourceRegistry,
    places: Option<&[(Place, Seen)]>,
    indexing: Option<Result<(), String>>,
    now: Timestamp,
) -> Vec<Condition> {
    let spec = &registry.spec;
    let generation = registry.metadata.generation();
    let mut conditions = registry.status.as_ref().map(|status| status.conditions.clone()).unwrap_or_default();
    let condition =
        |kind, holds, reason, message| Condition::new(kind, holds, reason, message, now).at_generation(generation);

    let (reason, message) = places.map_or(("CacheDisabled", CACHE_OFF.to_owned()), |places| readiness(spec, places));
    // A restarted hub loads everything again although nothing changed, so report `Loading` only for a new generation of
    // the registry.
    if reason != "Loading" || conditions.find(READY).is_none_or(|old| old.observed_generation != generation) {
        conditions.set(condition(READY, reason == "Cached", reason, message));
    }
    match indexing {
        _ if spec.open_search().is_none() => conditions.unset(INDEXED),
        _ if places.is_none() => conditions.set(condition(INDEXED, false, "CacheDisabled", CACHE_OFF.to_owned())),
        Some(Ok(())) => conditions.set(condition(INDEXED, true, "Indexed", "OpenSearch has what is cached".to_owned())),
        Some(Err(cause)) => conditions.set(condition(INDEXED, false, "BackendFailed", cause)),
        None => {}
    }
    conditions
}

/// The reason and message of the Ready condition. The reason is that of the first fault, and the message lists every
/// fault.
fn readiness(spec: &RegistrySpec, places: &[(Place, Seen)]) -> (&'static str, String) {
    let mut faults = Vec::new();
    let mut notes = Vec::new();
    let clusters: BTreeSet<&str> = places.iter().map(|(place, _)| place.cluster.as_str()).collect();
    if spec.resource_selectors.is_empty() {
        return ("NothingSelected", "spec.resourceSelectors is empty; name a kind".into());
    } else if clusters.is_empty() {
        return ("NothingSelected", "spec.targetCluster matches no cluster".into());
    }
    for (position, selector) in spec.resource_selectors.iter().enumerate() {
        let field = format!("spec.resourceSelectors[{position}]");
        let kind = GroupVersionKind::new(&selector.api_version, &selector.kind);
        let of_kind = || places.iter().filter(|(place, _)| place.kind == kind);
        let lacking: Vec<_> = of_kind().filter(|it| it.1 == Seen::Unserved).map(|it| it.0.cluster.as_str()).collect();
        let text =
            format!("{field}: {} of {} cannot be watched in {}", kind.kind, kind.api_version, lacking.join(", "));
        if !lacking.is_empty() && of_kind().all(|it| matches!(it.1, Seen::Unserved | Seen::Failed(_))) {
            faults.push(("UnknownKind", format!("{text}; correct apiVersion and kind, or install its CRD")));
        } else if !lacking.is_empty() {
            notes.push(text);
        }
        if !selector.namespace.is_empty() && of_kind().any(|it| it.1 == Seen::Held { is_namespaced: false }) {
            notes.push(format!("{field}.namespace: has no effect on a cluster-scoped kind"));
        }
    }
    let failed = places.iter().filter_map(|(place, seen)| match seen {
        Seen::Failed(cause) => Some(format!("cluster {} is not cached: {cause}", place.cluster)),
        _ => None,
    });
    faults.extend(failed.collect::<BTreeSet<_>>().into_iter().map(|text| ("ClustersNotCached", text)));
    if places.iter().any(|(_, seen)| *seen == Seen::Loading) {
        faults.insert(0, ("Loading", "objects are being loaded".into()));
    }
    let named = spec.target_cluster.cluster_names.iter().filter(|name| !clusters.contains(name.as_str()));
    notes.extend(
        named.map(|name| format!("cluster {name} has not joined, or fails another test of spec.targetCluster")),
    );
    if faults.is_empty() {
        faults.push(("Cached", format!("clusters cached: {}", clusters.len())));
    }
    let reason = faults[0].0;
    (reason, faults.into_iter().map(|(_, text)| text).chain(notes).collect::<Vec<_>>().join(". "))
}

#[cfg(test)]
mod tests {
    use convoy_api::RegistryStatus;
    use serde_json::{from_value, json};

    use super::*;

    const HELD: Seen = Seen::Held { is_namespaced: true };

    fn registry() -> ResourceRegistry {
        let selector = json!({"apiVersion": "v1", "kind": "Pod", "namespace": "shop"});
        let back_end = json!({"openSearch": {"addresses": ["https://search"]}});
        let spec = json!({"targetCluster": {}, "resourceSelectors": [selector], "backendStore": back_end});
        ResourceRegistry::new("pods", from_value(spec).unwrap())
    }

    fn places(seen: [Seen; 2]) -> Vec<(Place, Seen)> {
        let place = |cluster: &str| Place { cluster: cluster.into(), kind: GroupVersionKind::new("v1", "Pod") };
        ["east", "west"].map(place).into_iter().zip(seen).collect()
    }

    #[test]
    fn ready_says_what_is_wrong_and_where() {
        for (seen, reason, part) in [
            ([HELD, HELD], "Cached", "cached: 2"),
            ([HELD, Seen::Unserved], "Cached", "Pod of v1 cannot be watched in west"),
            ([Seen::Unserved, Seen::Unserved], "UnknownKind", "resourceSelectors[0]: Pod of v1"),
            ([HELD, Seen::Failed("refused".into())], "ClustersNotCached", "west is not cached: refused"),
            ([HELD, Seen::Held { is_namespaced: false }], "Cached", "namespace: has no effect"),
        ] {
            let found = readiness(&registry().spec, &places(seen));
            assert!(found.0 == reason && found.1.contains(part), "{found:?}");
        }
        assert_eq!(readiness(&registry().spec, &[]).0, "NothingSelected");
    }

    #[test]
    fn neither_time_nor_a_restart_changes_the_conditions() {
        let (mut registry, held) = (registry(), places([HELD, HELD]));
        let first = conditions(&registry, Some(&held), Some(Ok(())), Timestamp::UNIX_EPOCH);
        assert!(first.is_true(READY) && first.is_true(INDEXED));
        registry.status = Some(RegistryStatus { conditions: first.clone() });
        assert_eq!(conditions(&registry, Some(&held), Some(Ok(())), Timestamp::MAX), first);
        assert_eq!(conditions(&registry, Some(&places([HELD, Seen::Loading])), None, Timestamp::MAX), first);
        assert!(conditions(&registry, None, None, Timestamp::MAX).iter().all(|it| it.reason == "CacheDisabled"));
    }
}
