//! Monitors agents' Leases, and sets a pull member's `Ready` condition to `Unknown` when its agent falls silent.
//!
//! A renewed Lease or a changed `Ready` condition shows that the agent is alive. Both are timed on the hub's own clock,
//! so the agent's clock need not agree with it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use convoy_api::{Cluster, Condition, Conditions, Metadata, ObjectMeta, READY, SyncMode, keys};
use convoy_runtime::{Client, Error, Key, Priority, Resource, Store, Task, release_worker_while};
use dashmap::DashMap;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;

use crate::Members;
use crate::cluster_metrics::ClusterMetrics;

/// If the hub's API server takes longer than this to answer, it may be delaying the agents' renewals too.
const HUB_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug)]
pub struct Grace {
    pub silence: Duration,
    /// The grace period of a cluster that has never reported its status.
    pub startup: Duration,
}

struct Heartbeat {
    uid: String,
    ready: Option<Condition>,
    heard: Instant,
    metrics: ClusterMetrics,
}

pub(crate) struct LeaseMonitor {
    grace: Grace,
    leases: Arc<Store<ObjectMeta>>,
    by_cluster: Arc<DashMap<String, Heartbeat>>,
}

impl LeaseMonitor {
    pub fn new(hub: &Client, grace: Grace) -> Self {
        let leases = Store::filtered(hub, Resource::of::<Lease>(), Key::new(keys::CLUSTER_NAMESPACE, ""));
        let pulses = Self { grace, leases, by_cluster: Arc::default() };
        let by_cluster = pulses.by_cluster.clone();
        pulses.leases.on_change(move |change| {
            if let Some(mut heartbeat) = by_cluster.get_mut(&change.key.name)
                && change.new.is_some()
            {
                heartbeat.heard = Instant::now();
            }
        });
        pulses
    }

    pub fn watch(&self) -> Task {
        self.leases.watch()
    }

    fn silence(&self, cluster: &Cluster) -> Duration {
        let name = cluster.metadata.name();
        let uid = cluster.metadata.uid();
        let ready = cluster.condition(READY);
        self.by_cluster.remove_if(name, |_, heartbeat| heartbeat.uid != uid);
        let first =
            || Heartbeat { uid: uid.to_owned(), ready: None, heard: Instant::now(), metrics: ClusterMetrics::of(name) };
        let mut heartbeat = self.by_cluster.entry(name.to_owned()).or_insert_with(first);
        if heartbeat.ready.as_ref() != ready {
            heartbeat.ready = ready.cloned();
            heartbeat.heard = Instant::now();
        }
        if let Some(status) = &cluster.status {
            heartbeat.metrics.set(status);
        }
        heartbeat.heard.elapsed()
    }

    /// Reads the Lease directly, because the fault may be the hub's: its watch may lag, or its API server may be down.
    /// If the read fails, the agent's grace period starts over.
    async fn ask_the_hub(&self, name: &str) {
        let lease = Key::new(keys::CLUSTER_NAMESPACE, name);
        let has_answered = matches!(tokio::time::timeout(HUB_TIMEOUT, self.leases.refresh(&lease)).await, Ok(Ok(())));
        if !has_answered && let Some(mut heartbeat) = self.by_cluster.get_mut(name) {
            heartbeat.heard = Instant::now();
        }
    }
}

impl Members {
    pub(crate) async fn check_lease(&self, key: &Key) -> Result<(), Error> {
        let Some(pulses) = &self.pulses else { return Ok(()) };
        let Some(cluster) = self.context.hub.clusters.get(key).filter(|it| it.spec.sync_mode == SyncMode::Pull) else {
            pulses.by_cluster.remove(&key.name);
            return Ok(());
        };
        let silence = pulses.silence(&cluster);
        let Grace { silence: usual, startup } = pulses.grace;
        let (grace, reason, message) = match cluster.condition(READY) {
            Some(ready) if ready.status == "Unknown" => return Ok(()),
            Some(_) => (usual, "ClusterStatusUnknown", "Cluster status controller stopped posting cluster status."),
            None => (startup, "ClusterStatusNeverUpdated", "Cluster status controller never posted cluster status."),
        };
        if silence > grace / 2 {
            release_worker_while(pulses.ask_the_hub(&key.name)).await;
        }
        if let Some(left) = grace.checked_sub(pulses.silence(&cluster)) {
            self.queue.add_after(key.clone(), Priority::Fresh, left.min(grace / 4));
            return Ok(());
        }
        let mut status = cluster.status.clone().unwrap_or_default();
        status.conditions.set(Condition {
            status: "Unknown".into(),
            ..Condition::new(READY, false, reason, message, Timestamp::now())
        });
        self.context.hub.clusters.set_status(&cluster.metadata, &status).await.map(drop)
    }
}
