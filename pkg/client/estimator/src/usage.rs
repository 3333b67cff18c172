//! Watches a member's nodes, pods and quotas, and keeps only their sums.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use convoy_api::TemplateReference;
use convoy_capacity::{Demand, Estimate, NodeCache, NodeFacts, PodFacts, QuotaFacts, quota_estimate};
use convoy_runtime::{Cached, Client, Error, Index, Key, RawObject, Resource, Store, Task};
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use parking_lot::RwLock;

use crate::rollout::newest_replica_set;

struct Node(NodeFacts);
struct Pod(PodFacts);
struct Quota {
    namespace: String,
    facts: QuotaFacts,
}

impl Cached for Node {
    fn decode(raw: &RawObject, _: &Resource) -> Result<Self, Error> {
        Ok(Self(NodeFacts::from_json(&raw.json.text())?))
    }
}

impl Cached for Pod {
    fn decode(raw: &RawObject, _: &Resource) -> Result<Self, Error> {
        Ok(Self(PodFacts::from_json(&raw.json.text())?))
    }
}

impl Cached for Quota {
    fn decode(raw: &RawObject, _: &Resource) -> Result<Self, Error> {
        Ok(Self { namespace: Key::of(&raw.meta).namespace, facts: QuotaFacts::from_json(&raw.json.text())? })
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct UsageOptions {
    /// Also watch ResourceQuotas, and cap estimates by them.
    pub quotas: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum UnschedulableError {
    #[error("only the replicas of an apps/v1 Deployment can be counted, not those of a {0}")]
    Kind(String),
    #[error("the member's nodes and pods have not been listed yet")]
    NotLoaded,
    #[error("cannot read Deployment {key} and its ReplicaSets: {cause}")]
    Member { key: Key, cause: Error },
}

/// The room in one member. Its watches stop when it is dropped.
pub struct Usage {
    client: Client,
    ledger: Arc<RwLock<NodeCache>>,
    growth: Arc<AtomicU64>,
    nodes: Arc<Store<Node>>,
    pods: Arc<Store<Pod>>,
    quotas: Option<Quotas>,
    _watches: [Task; 2],
}

struct Quotas {
    store: Arc<Store<Quota>>,
    by_namespace: Index<String, Quota>,
    _watch: Task,
}

impl Quotas {
    fn start(client: &Client, growth: Arc<AtomicU64>) -> Self {
        let store = Store::<Quota>::new(client, Resource::of::<core::ResourceQuota>());
        let by_namespace = store.index(|quota| [quota.namespace.clone()]);
        store.on_change(move |change| {
            if change.old.is_some() && change.differs(|old, new| old.facts == new.facts) {
                growth.fetch_add(1, Ordering::Release);
            }
        });
        Self { _watch: store.watch(), store, by_namespace }
    }
}

impl Usage {
    pub fn start(client: &Client, options: UsageOptions) -> Self {
        let ledger = Arc::new(RwLock::new(NodeCache::default()));
        let growth = Arc::new(AtomicU64::new(0));
        let nodes = Store::<Node>::new(client, Resource::of::<core::Node>());
        let (sums, grew) = (ledger.clone(), growth.clone());
        nodes.on_change(move |change| {
            let (old, new) = (change.old.map(|old| &old.0), change.new.map(|new| &new.0));
            if old != new {
                sums.write().update_node(old, new);
                grew.fetch_add(new.is_some().into(), Ordering::Release);
            }
        });
        let pods = Store::<Pod>::new(client, Resource::of::<core::Pod>());
        let (sums, grew) = (ledger.clone(), growth.clone());
        pods.on_change(move |change| {
            let (old, new) = (change.old.map(|old| &old.0), change.new.map(|new| &new.0));
            if old != new {
                sums.write().update_pod(old, new);
                grew.fetch_add(old.is_some_and(PodFacts::is_bound).into(), Ordering::Release);
            }
        });
        let quotas = options.quotas.then(|| Quotas::start(client, growth.clone()));
        Self { client: client.clone(), ledger, growth, _watches: [nodes.watch(), pods.watch()], nodes, pods, quotas }
    }

    /// Returns once everything that is watched has been listed.
    pub async fn wait_for_sync(&self) {
        self.nodes.wait_for_sync().await;
        self.pods.wait_for_sync().await;
        if let Some(quotas) = &self.quotas {
            quotas.store.wait_for_sync().await;
        }
    }

    /// `None` until the sums of nodes and pods are complete.
    pub fn read<T>(&self, read: impl FnOnce(&NodeCache) -> T) -> Option<T> {
        (self.nodes.is_loaded() && self.pods.is_loaded()).then(|| read(&self.ledger.read()))
    }

    /// How many times the demand fits after the assumed ones. `None` until [`Usage::loaded`].
    pub fn estimate(&self, demand: &Demand, assumed: &[Demand]) -> Option<Estimate> {
        let quotas = match &self.quotas {
            Some(quotas) if !quotas.store.is_loaded() => return None,
            Some(quotas) => quotas.by_namespace.get(&demand.namespace().to_owned()),
            None => Vec::new(),
        };
        let on_nodes = self.read(|ledger| ledger.estimate(demand, assumed))?;
        Some(on_nodes.capped_by(quota_estimate(quotas.iter().map(|quota| &quota.facts), demand, assumed)))
    }

    /// The pods of a Deployment's newest ReplicaSet that have been unschedulable for longer than `threshold`.
    /// A Deployment that the member does not have has none.
    pub async fn unschedulable_replicas(
        &self,
        workload: &TemplateReference,
        threshold: Duration,
    ) -> Result<i32, UnschedulableError> {
        if (workload.api_version.as_str(), workload.kind.as_str()) != ("apps/v1", "Deployment") {
            return Err(UnschedulableError::Kind(format!("{} {}", workload.api_version, workload.kind)));
        }
        let key = Key::new(&workload.namespace, &workload.name);
        let newest = newest_replica_set(&self.client, &key).await;
        let Some(uid) = newest.map_err(|cause| UnschedulableError::Member { key, cause })? else { return Ok(0) };
        let since_before = Timestamp::now().checked_sub(threshold).unwrap_or(Timestamp::MIN);
        self.read(|ledger| ledger.unschedulable(&uid, since_before)).ok_or(UnschedulableError::NotLoaded)
    }

    /// A counter that rises after each change that could let more fit: a node came or changed, a quota changed or
    /// went, or a pod on a node went, finished or was resized. Heartbeats and new pods leave it alone.
    pub fn room_grew(&self) -> u64 {
        self.growth.load(Ordering::Acquire)
    }
}
