//! The clusters, prepared for many decisions.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use convoy_api::{BindingSpec, Cluster, ClusterAffinity, ClusterSpec, Metadata, ObjectMeta};
use convoy_capacity::Summary;
use convoy_selector::matches_cluster;

use crate::{affinity_key, is_in_affinity};

/// The limit on cached affinity results. The cache is cleared when it is full; otherwise it would keep the affinities
/// of deleted policies forever.
const MAX_CACHED_AFFINITIES: usize = 4096;

/// Every cluster of the federation. Collect it from `Arc<Cluster>`s, in any order.
#[derive(Clone, Debug, Default)]
pub struct Fleet {
    /// Sorted by name, so that positions compare as names do.
    pub(crate) members: Vec<Arc<Member>>,
    /// Caches which clusters serve a kind, filled on demand. Searching every cluster's API list each time would be most
    /// of the cost of a decision.
    serving: Arc<Mutex<ServingByKind>>,
    /// Caches the positions of the clusters that match an affinity, keyed by [`affinity_key`] and filled on demand.
    affinity_matches: Arc<Mutex<HashMap<String, Vec<usize>>>>,
}

type ServingByKind = HashMap<(String, String), Arc<[bool]>>;

#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub name: Arc<str>,
    pub cluster: Arc<Cluster>,
    /// A compact copy of the fields that affinities, filters and spread constraints read. In memory, the original
    /// fields lie scattered between long lists of APIs, so reading them in a large fleet is mostly cache misses.
    pub outline: Cluster,
    pub summary: Summary,
}

fn outline(Cluster { metadata, spec, .. }: &Cluster) -> Cluster {
    let metadata = ObjectMeta {
        name: metadata.name.clone(),
        labels: metadata.labels.clone(),
        deletion_timestamp: metadata.deletion_timestamp.clone(),
        ..ObjectMeta::default()
    };
    let spec = ClusterSpec {
        provider: spec.provider.clone(),
        region: spec.region.clone(),
        zone: spec.zone.clone(),
        zones: spec.zones.clone(),
        taints: spec.taints.clone(),
        ..ClusterSpec::default()
    };
    Cluster { metadata, spec, status: None }
}

fn prepare(cluster: Arc<Cluster>) -> Arc<Member> {
    let name = cluster.metadata.name().into();
    Arc::new(Member { name, outline: outline(&cluster), summary: Summary::of(&cluster), cluster })
}

impl FromIterator<Arc<Cluster>> for Fleet {
    fn from_iter<I: IntoIterator<Item = Arc<Cluster>>>(clusters: I) -> Self {
        let mut clusters = Vec::from_iter(clusters);
        clusters.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        clusters.dedup_by(|a, b| a.metadata.name == b.metadata.name);
        Self { members: clusters.into_iter().map(prepare).collect(), ..Self::default() }
    }
}

impl Fleet {
    /// Replaces, adds or removes one cluster, without preparing the others again.
    pub fn set(&mut self, name: &str, cluster: Option<Arc<Cluster>>) {
        let found = self.members.binary_search_by(|member| (*member.name).cmp(name));
        let [old, new] =
            [self.get(name), cluster.as_ref()].map(|it| Some(it?.status.as_ref().map(|it| &it.api_enablements)));
        if old != new {
            self.serving = Arc::default();
        }
        if self.get(name).map(|old| outline(old)) != cluster.as_deref().map(outline) {
            self.affinity_matches = Arc::default();
        }
        match (found, cluster) {
            (Ok(position), Some(cluster)) => self.members[position] = prepare(cluster),
            (Ok(position), None) => _ = self.members.remove(position),
            (Err(position), Some(cluster)) => self.members.insert(position, prepare(cluster)),
            (Err(_), None) => {}
        }
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Cluster>> {
        self.position(name).map(|position| &self.members[position].cluster)
    }

    /// Sorted by name.
    pub fn clusters(&self) -> impl Iterator<Item = &Arc<Cluster>> {
        self.members.iter().map(|member| &member.cluster)
    }

    pub(crate) fn position(&self, name: &str) -> Option<usize> {
        self.members.binary_search_by(|member| (*member.name).cmp(name)).ok()
    }

    /// Returns a smaller fleet of the binding's current clusters and the clusters that match its affinities. Returns
    /// `None` if half of the fleet or more matches.
    pub fn within_reach(&self, spec: &BindingSpec) -> Option<Self> {
        let key = affinity_key(spec);
        let mut known = self.affinity_matches.lock().unwrap_or_else(PoisonError::into_inner);
        if known.len() >= MAX_CACHED_AFFINITIES {
            known.clear();
        }
        let search = || (0..self.members.len()).filter(|at| is_in_affinity(spec, &self.members[*at].outline)).collect();
        let matching = known.entry(key).or_insert_with(search);
        (matching.len() * 2 < self.members.len()).then(|| self.current_and(spec, matching))
    }

    /// A smaller fleet of the binding's current clusters and those at the `other` positions.
    pub(crate) fn current_and(&self, spec: &BindingSpec, other: &[usize]) -> Self {
        let current = spec.clusters.iter().filter_map(|target| self.position(&target.name));
        let positions: BTreeSet<_> = other.iter().copied().chain(current).collect();
        Self { members: positions.into_iter().map(|at| self.members[at].clone()).collect(), ..Self::default() }
    }

    /// Returns whether each cluster serves the kind, indexed by the cluster's position.
    pub(crate) fn serving(&self, api_version: &str, kind: &str) -> Arc<[bool]> {
        let search = || self.members.iter().map(|member| member.cluster.serves(api_version, kind)).collect();
        let mut known = self.serving.lock().unwrap_or_else(PoisonError::into_inner);
        known.entry((api_version.to_owned(), kind.to_owned())).or_insert_with(search).clone()
    }

    /// The positions of the clusters that match. Names are looked up, so that long lists of them stay cheap.
    pub(crate) fn matching(&self, affinity: &ClusterAffinity) -> Vec<usize> {
        let positions = |names: &[String]| names.iter().filter_map(|name| self.position(name)).collect::<Vec<_>>();
        let mut excluded = positions(&affinity.exclude);
        excluded.sort_unstable();
        let selectors = ClusterAffinity {
            label_selector: affinity.label_selector.clone(),
            field_selector: affinity.field_selector.clone(),
            ..ClusterAffinity::default()
        };
        let mut found = match affinity.cluster_names.as_slice() {
            [] => (0..self.members.len()).collect(),
            names => positions(names),
        };
        found.retain(|at| {
            excluded.binary_search(at).is_err() && matches_cluster(&selectors, &self.members[*at].outline)
        });
        found
    }
}
