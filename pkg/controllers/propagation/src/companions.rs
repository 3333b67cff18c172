//! Keeps the objects that accompany a workload, such as its Service, in a cluster until the workload has left it.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use convoy_api::{Metadata, ResourceBinding, TemplateId, Work};
use convoy_features::Gate;
use convoy_planner::accompanies;
use convoy_policy::Claim;
use convoy_runtime::Priority;
use dashmap::DashMap;

use crate::cache::Cache;
use crate::queues::Queues;

pub(crate) struct Companions {
    cache: Arc<Cache>,
    queues: Queues,
    /// By policy, namespace and cluster: the objects that stay there for the sake of that policy's workloads.
    waiting: DashMap<(Claim, String, String), HashSet<TemplateId>>,
}

impl Companions {
    pub fn new(cache: &Arc<Cache>, queues: &Queues) -> Arc<Self> {
        Arc::new(Self { cache: cache.clone(), queues: queues.clone(), waiting: DashMap::new() })
    }

    /// The clusters that the binding has left, and where a workload that it accompanies still has a Work.
    pub fn accompanied_in(&self, id: &TemplateId, binding: &ResourceBinding, works: &[Arc<Work>]) -> BTreeSet<String> {
        let is_left = |work: &&Arc<Work>| binding.spec.clusters.iter().all(|target| target.name != work.cluster());
        let left: Vec<_> = works.iter().filter(is_left).map(|work| work.cluster()).collect();
        let applies =
            !left.is_empty() && !binding.spec.is_workload() && self.cache.planner.gates.is_on(Gate::SafeRemoval);
        let Some(claim) = Claim::on(&binding.metadata).filter(|_| applies) else { return BTreeSet::new() };
        // The object is registered before the workloads are read, so that it is enqueued if a Work goes in between.
        for cluster in left {
            let key = (claim.clone(), id.namespace.clone(), cluster.to_owned());
            self.waiting.entry(key).or_default().insert(id.clone());
        }
        let mut workloads = self.cache.indexes.workloads_by_claim.get(&(claim, id.namespace.clone()));
        workloads.retain(|workload| accompanies(binding, workload));
        self.cache.indexes.clusters_with_works_of(&workloads)
    }

    /// Enqueues the companions of a workload that has left a cluster or a policy.
    pub fn release(&self, workload: &ResourceBinding, cluster: &str) {
        let Some(claim) = Claim::on(&workload.metadata).filter(|_| workload.spec.is_workload()) else { return };
        let waiting = self.waiting.remove(&(claim, workload.metadata.namespace().to_owned(), cluster.to_owned()));
        for id in waiting.into_iter().flat_map(|(_, ids)| ids) {
            self.queues.templates.add(id, Priority::Status);
        }
    }
}
