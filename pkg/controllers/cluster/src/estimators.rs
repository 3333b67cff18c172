//! Chooses where a member's accurate estimates come from: this process's own cache, or a remote estimator.

use std::sync::Arc;
use std::time::Duration;

use convoy_api::{Cluster, SyncMode, TemplateReference};
use convoy_capacity::{Demand, Estimate};
use convoy_estimator::{Remote, RemoteOptions, Usage};
use convoy_member_client::tunnel::{Service, Tunnels};
use convoy_runtime::Key;

use crate::Members;

pub struct Estimators {
    members: Arc<Members>,
    remote: Remote,
    asks_pull_members: bool,
}

enum Source {
    InProcess(Arc<Usage>),
    Remote,
}

impl Estimators {
    /// With `tunnels`, a pull member that has no declared estimator is asked through its tunnel, or else at Karmada's
    /// usual address.
    pub fn new(members: Arc<Members>, remote: RemoteOptions, tunnels: Option<Arc<Tunnels>>) -> Arc<Self> {
        let hub = members.context.hub.clone();
        let clusters = hub.clusters.clone();
        let asks_pull_members = tunnels.is_some();
        let remote = Remote::new(&hub.client, remote).with_tunnels(move |name| {
            let uid = clusters.get(&Key::new("", name))?.metadata.uid.clone()?;
            Some(Box::pin(tunnels.clone()?.dial(uid, Service::Estimator)))
        });
        let estimators = Arc::new(Self { members, remote, asks_pull_members });
        let weak = Arc::downgrade(&estimators);
        hub.clusters.on_change(move |change| {
            if let (None, Some(estimators)) = (change.new, weak.upgrade()) {
                estimators.remote.forget(&change.key.name);
            }
        });
        estimators
    }

    /// With `None`, the scheduler uses the general estimate from the Cluster's status.
    pub async fn estimate(&self, cluster: &str, demand: &Demand, assumed: &[Demand]) -> Option<Estimate> {
        match self.source(cluster).await? {
            Source::InProcess(usage) => usage.estimate(demand, assumed),
            // A decision makes this future for every cluster, and the state of a remote call is most of its size.
            Source::Remote => Box::pin(self.remote.estimate(cluster, demand, assumed)).await,
        }
    }

    /// Whether the cluster has an estimator that ought to answer, if not yet.
    pub fn is_expected(&self, cluster: &Cluster) -> bool {
        cluster.spec.sync_mode == SyncMode::Push || self.asks_pull_members && !cluster.has_unguarded_agent()
    }

    /// How many of a Deployment's or a job's pods have been unschedulable for longer than `threshold`.
    pub async fn unschedulable(&self, cluster: &str, workload: &TemplateReference, threshold: Duration) -> Option<i32> {
        match self.source(cluster).await? {
            Source::InProcess(usage) => {
                let counted = usage.unschedulable_replicas(workload, threshold).await;
                counted.inspect_err(|error| tracing::warn!(cluster, %error, "cannot count unschedulable pods")).ok()
            }
            Source::Remote => self.remote.unschedulable_replicas(cluster, workload, threshold).await,
        }
    }

    /// A counter that changes whenever a push member's free capacity may have grown.
    pub fn capacity_generation(&self) -> u64 {
        let usages = self.members.probers.iter().filter_map(|entry| entry.0.usage());
        usages.fold(0, |sum, usage| sum.wrapping_add(usage.capacity_generation()))
    }

    async fn source(&self, cluster: &str) -> Option<Source> {
        let mode = self.members.context.hub.clusters.get(&Key::new("", cluster))?.spec.sync_mode;
        if self.remote.is_declared(cluster).await {
            Some(Source::Remote)
        } else if mode == SyncMode::Pull {
            self.asks_pull_members.then_some(Source::Remote)
        } else {
            self.members.usage(cluster).map(Source::InProcess)
        }
    }
}
