//! Overcommit protection: replicas that were just placed count against a cluster until their pods show there.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use convoy_api::{BindingSpec, TemplateId};
use convoy_scheduler::{Assumed, Demand};
use parking_lot::Mutex;

/// An assumption expires, so that a workload which never becomes healthy does not hold capacity for ever.
const LIFETIME: Duration = Duration::from_mins(5);

struct Assumption {
    cluster: String,
    replicas: i32,
    demand: Demand,
    since: Instant,
}

#[derive(Default)]
pub(super) struct AssumeCache(Mutex<HashMap<TemplateId, Vec<Assumption>>>);

impl AssumeCache {
    /// Only what a cluster gained is assumed, since the replicas that already run there are in its figures.
    pub fn record(&self, id: &TemplateId, old: Option<&BindingSpec>, new: &BindingSpec, now: Instant) {
        let mut all = self.0.lock();
        let earlier = all.remove(id).unwrap_or_default();
        let assumptions = new.clusters.iter().filter_map(|target| {
            let had = old.and_then(|old| old.clusters.iter().find(|other| other.name == target.name));
            let pending = earlier.iter().find(|assumption| assumption.cluster == target.name);
            let gained = target.replicas.saturating_sub(had.map_or(0, |had| had.replicas));
            let replicas = gained.saturating_add(pending.map_or(0, |pending| pending.replicas)).min(target.replicas);
            let has_new_components = !new.components.is_empty() && (had.is_none() || pending.is_some());
            let assume = || Assumption {
                cluster: target.name.clone(),
                replicas,
                demand: Demand::assumed(new, replicas),
                since: now,
            };
            (replicas > 0 || has_new_components).then(assume)
        });
        all.extend(Some((id.clone(), assumptions.collect::<Vec<_>>())).filter(|(_, found)| !found.is_empty()));
    }

    /// Ends a workload's assumptions in the clusters that `ends` names. Returns whether there were any.
    pub fn end(&self, id: &TemplateId, ends: impl Fn(&str) -> bool) -> bool {
        let mut all = self.0.lock();
        let Some(assumptions) = all.get_mut(id) else { return false };
        let ended = assumptions.extract_if(.., |assumption| ends(&assumption.cluster)).count() > 0;
        if assumptions.is_empty() {
            all.remove(id);
        }
        ended
    }

    pub fn current(&self, now: Instant) -> Assumed {
        let (mut all, mut assumed) = (self.0.lock(), Assumed::new());
        all.retain(|_, assumptions| assumptions.iter().any(|assumption| now - assumption.since < LIFETIME));
        for assumption in all.values().flatten() {
            assumed.entry(assumption.cluster.clone()).or_default().push(assumption.demand.clone());
        }
        assumed
    }
}

#[cfg(test)]
mod tests {
    use convoy_api::TargetCluster;

    use super::*;

    #[test]
    fn only_growth_is_assumed_until_it_is_healthy_or_old() {
        let spec = |replicas| BindingSpec {
            clusters: vec![TargetCluster { name: "east".into(), replicas }],
            ..BindingSpec::default()
        };
        let (assumptions, id, now) = (AssumeCache::default(), TemplateId::default(), Instant::now());
        let assumed = |at| assumptions.current(at).remove("east").unwrap_or_default();
        assumptions.record(&id, None, &spec(3), now);
        assumptions.record(&id, Some(&spec(3)), &spec(5), now);
        assert_eq!(assumed(now), [Demand::assumed(&spec(5), 5)]);
        assert!(assumptions.end(&id, |_| true) && assumed(now).is_empty());
        assumptions.record(&id, Some(&spec(5)), &spec(7), now);
        assert_eq!(assumed(now), [Demand::assumed(&spec(7), 2)]);
        assert!(assumed(now + LIFETIME).is_empty());
    }
}
