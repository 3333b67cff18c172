//! Listens for agents, and marks a pull member's readiness as unknown when its agent falls silent.
//!
//! A renewed Lease or a changed `Ready` condition is a sign of life. Both are timed on the hub's own clock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use convoy_api::{Cluster, Condition, Conditions, Metadata, ObjectMeta, READY, SyncMode, keys};
use convoy_runtime::{Client, Error, Key, Priority, Resource, Store, Task, release_worker_while};
use dashmap::DashMap;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;

use crate::Members;
use crate::gauges::Gauges;

/// An API server that takes longer may be keeping the agents waiting too.
const HUB_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug)]
pub struct Grace {
    pub silence: Duration,
    /// For a cluster that has never reported.
    pub startup: Duration,
}

struct Pulse {
    uid: String,
    ready: Option<Condition>,
    heard: Instant,
    gauges: Gauges,
}

pub(crate) struct LeaseMonitor {
    grace: Grace,
    leases: Arc<Store<ObjectMeta>>,
    by_cluster: Arc<DashMap<String, Pulse>>,
}

impl LeaseMonitor {
    pub fn new(hub: &Client, grace: Grace) -> Self {
        let leases = Store::filtered(hub, Resource::of::<Lease>(), Key::new(keys::CLUSTER_NAMESPACE, ""));
        let pulses = Self { grace, leases, by_cluster: Arc::default() };
        let by_cluster = pulses.by_cluster.clone();
        pulses.leases.on_change(move |change| {
            if let Some(mut pulse) = by_cluster.get_mut(&change.key.name).filter(|_| change.new.is_some()) {
                pulse.heard = Instant::now();
            }
        });
        pulses
    }

    pub fn watch(&self) -> Task {
        self.leases.watch()
    }

    fn silence(&self, cluster: &Cluster) -> Duration {
        let (name, uid, ready) = (cluster.metadata.name(), cluster.metadata.uid(), cluster.condition(READY));
        self.by_cluster.remove_if(name, |_, pulse| pulse.uid != uid);
        let first = || Pulse { uid: uid.to_owned(), ready: None, heard: Instant::now(), gauges: Gauges::of(name) };
        let mut pulse = self.by_cluster.entry(name.to_owned()).or_insert_with(first);
        if pulse.ready.as_ref() != ready {
            (pulse.ready, pulse.heard) = (ready.cloned(), Instant::now());
        }
        cluster.status.iter().for_each(|status| pulse.gauges.set(status));
        pulse.heard.elapsed()
    }

    /// The silence may be the hub's own: its watch may lag, or its API server be down.
    async fn ask_the_hub(&self, name: &str) {
        let lease = Key::new(keys::CLUSTER_NAMESPACE, name);
        if !matches!(tokio::time::timeout(HUB_TIMEOUT, self.leases.refresh(&lease)).await, Ok(Ok(()))) {
            self.by_cluster.get_mut(name).into_iter().for_each(|mut pulse| pulse.heard = Instant::now());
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
        let (silence, Grace { silence: usual, startup }) = (pulses.silence(&cluster), pulses.grace);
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
