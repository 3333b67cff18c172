//! Watches a member's nodes, pods and quotas, and keeps only the totals that estimates need.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use convoy_api::TemplateReference;
use convoy_capacity::{Demand, Estimate, NodeCache, NodeFacts, PodFacts, QuotaFacts, pod_owner, quota_estimate};
use convoy_runtime::{Cached, Client, Error, Index, Key, RawObject, Resource, Store, Task};
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use parking_lot::RwLock;

use crate::devices::DeviceWatch;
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
    #[error("only the pods of an apps/v1 Deployment or of a job can be counted, not those of a {0}")]
    Kind(String),
    #[error("the member's nodes and pods have not been listed yet")]
    NotLoaded,
    #[error("cannot read Deployment {key} and its ReplicaSets: {cause}")]
    Member { key: Key, cause: Error },
}

/// The free capacity of one member. Dropping it stops its watches.
pub struct Usage {
    client: Client,
    node_cache: Arc<RwLock<NodeCache>>,
    growth: Arc<AtomicU64>,
    nodes: Arc<Store<Node>>,
    pods: Arc<Store<Pod>>,
    quotas: Option<Quotas>,
    /// Started only once a pod has asked for an extended resource that the nodes lack.
    devices: OnceLock<DeviceWatch>,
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
        let node_cache = Arc::new(RwLock::new(NodeCache::default()));
        let growth = Arc::new(AtomicU64::new(0));
        let nodes = Store::<Node>::new(client, Resource::of::<core::Node>());
        let (sums, grew) = (node_cache.clone(), growth.clone());
        nodes.on_change(move |change| {
            let (old, new) = (change.old.map(|old| &old.0), change.new.map(|new| &new.0));
            if old != new {
                sums.write().update_node(old, new);
                grew.fetch_add(new.is_some().into(), Ordering::Release);
            }
        });
        let pods = Store::<Pod>::new(client, Resource::of::<core::Pod>());
        let (sums, grew) = (node_cache.clone(), growth.clone());
        pods.on_change(move |change| {
            let (old, new) = (change.old.map(|old| &old.0), change.new.map(|new| &new.0));
            if old != new {
                sums.write().update_pod(old, new);
                grew.fetch_add(old.is_some_and(PodFacts::is_bound).into(), Ordering::Release);
            }
        });
        let quotas = options.quotas.then(|| Quotas::start(client, growth.clone()));
        Self {
            client: client.clone(),
            node_cache,
            growth,
            _watches: [nodes.watch(), pods.watch()],
            nodes,
            pods,
            quotas,
            devices: OnceLock::new(),
        }
    }

    /// Returns once everything that is watched has been listed.
    pub async fn wait_for_sync(&self) {
        self.nodes.wait_for_sync().await;
        self.pods.wait_for_sync().await;
        if let Some(quotas) = &self.quotas {
            quotas.store.wait_for_sync().await;
        }
    }

    /// Calls `read` with the totals of nodes and pods. `None` until both have been listed.
    pub fn read<T>(&self, read: impl FnOnce(&NodeCache) -> T) -> Option<T> {
        if let Some(devices) = self.devices.get() {
            devices.update(&self.node_cache);
        }
        (self.nodes.is_loaded() && self.pods.is_loaded()).then(|| read(&self.node_cache.read()))
    }

    /// How many times `demand` fits in the member, after subtracting the `assumed` demands. `None` until everything
    /// that is watched has been listed; see [`Usage::wait_for_sync`].
    pub fn estimate(&self, demand: &Demand, assumed: &[Demand]) -> Option<Estimate> {
        let quotas = match &self.quotas {
            Some(quotas) if !quotas.store.is_loaded() => return None,
            Some(quotas) => quotas.by_namespace.get(&demand.namespace().to_owned()),
            None => Vec::new(),
        };
        let (on_nodes, needs_devices) = self.read(|it| (it.estimate(demand, assumed), it.needs_devices(demand)))?;
        if needs_devices {
            self.devices.get_or_init(|| DeviceWatch::start(self.client.clone(), self.growth.clone()));
        }
        Some(on_nodes.capped_by(quota_estimate(quotas.iter().map(|quota| &quota.facts), demand, assumed)))
    }

    /// Counts the pods that have been unschedulable for longer than `threshold`, of a Deployment's newest ReplicaSet or of
    /// a job that has not started. The count is zero if the member does not have the workload.
    pub async fn unschedulable_replicas(
        &self,
        workload: &TemplateReference,
        threshold: Duration,
    ) -> Result<i32, UnschedulableError> {
        let key = Key::new(&workload.namespace, &workload.name);
        let owner = match (workload.api_version.as_str(), workload.kind.as_str()) {
            ("apps/v1", "Deployment") => newest_replica_set(&self.client, &key)
                .await
                .map_err(|cause| UnschedulableError::Member { key, cause })?,
            (version @ ("apps/v1" | "v1"), kind) => return Err(UnschedulableError::Kind(format!("{version} {kind}"))),
            (_, kind) => Some(pod_owner(&key.namespace, kind, &key.name)),
        };
        let Some(owner) = owner else { return Ok(0) };
        let since_before = Timestamp::now().checked_sub(threshold).unwrap_or(Timestamp::MIN);
        self.read(|node_cache| node_cache.unschedulable(&owner, since_before)).ok_or(UnschedulableError::NotLoaded)
    }

    /// A counter that increases after each change that could free capacity: a node was added or changed, a quota was
    /// changed or deleted, or a pod on a node was deleted, finished or was resized. Node heartbeats and new pods do not
    /// increase it.
    pub fn capacity_generation(&self) -> u64 {
        self.growth.load(Ordering::Acquire)
    }
}
