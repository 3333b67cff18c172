//! Connects to members, probes them and keeps their Cluster objects current.
//!
//! Each push member has a task of its own, which holds its connection and its executor.

mod access;
mod estimators;
mod gauges;
mod lifecycle;
mod prober;
mod readiness;
mod session;

use std::sync::Arc;
use std::time::Duration;

use convoy_api::{Cluster, KindName, Metadata, SyncMode, Work, keys, names};
pub use convoy_estimator::{RemoteOptions, UsageOptions};
use convoy_execution::Shared;
use convoy_runtime::{Key, Priority, Queue, Task};
use dashmap::DashMap;

pub use self::estimators::Estimators;
use self::prober::Prober;

const LIFECYCLE_WORKERS: usize = 8;

#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "independent switches")]
pub struct Settings {
    pub probe_period: Duration,
    /// How long probes must pass before a member is Ready again.
    pub success_threshold: Duration,
    /// How long probes must fail before a member is no longer Ready.
    pub failure_threshold: Duration,
    pub max_requests_per_member: usize,
    /// Watch nodes and pods, and report their sums.
    pub collects_resources: bool,
    /// Also sort nodes into the grades of `spec.resourceModels`.
    pub grades_nodes: bool,
    /// Keep nodes and pods for accurate estimates, and if so whether ResourceQuotas too.
    pub estimates: Option<UsageOptions>,
    /// The `cluster` controller: execution namespaces, readiness taints and removal.
    pub manages_lifecycle: bool,
    /// The `clusterStatus` controller.
    pub writes_status: bool,
    /// The `execution` controller.
    pub applies_works: bool,
}

pub struct Members {
    shared: Shared,
    settings: Settings,
    queue: Arc<Queue<Key>>,
    probers: Arc<DashMap<String, (Arc<Prober>, Task)>>,
}

impl Members {
    /// Adds handlers to the hub's cache, which must not be loading yet.
    pub fn new(shared: Shared, settings: Settings) -> Arc<Self> {
        let members = Arc::new(Self { shared, settings, queue: Queue::new("cluster"), probers: Arc::default() });
        let (hub, queue, probers) = (&members.shared.hub, members.queue.clone(), members.probers.clone());
        hub.clusters.on_change(move |change| {
            queue.add(change.key.clone(), Priority::Fresh);
            if change.differs(|old, new| old.metadata.generation == new.metadata.generation)
                && let Some(entry) = probers.get(&change.key.name)
            {
                entry.0.wake();
            }
        });
        let queue = members.queue.clone();
        hub.namespaces.on_change(move |change| {
            if let Some(cluster) = names::cluster_of(&change.key.name) {
                queue.add(Key::new("", cluster), Priority::Fresh);
            }
        });
        let probers = members.probers.clone();
        hub.works.on_change(move |change| {
            if let Some(entry) = names::cluster_of(&change.key.namespace).and_then(|cluster| probers.get(cluster)) {
                entry.0.with_executor(|executor| executor.work_changed(change));
            }
        });
        members
    }

    /// Has the Works of these kinds looked at again, as after a change of the rules for them.
    pub fn rules_changed(&self, affects: impl Fn(&KindName) -> bool) {
        let is_affected =
            |work: &&Arc<Work>| work.spec.workload.manifests.iter().any(|json| affects(&json.reference().kind_name()));
        for work in self.shared.hub.works.all().iter().filter(is_affected) {
            if let Some(entry) = names::cluster_of(work.metadata.namespace()).and_then(|name| self.probers.get(name)) {
                entry.0.with_executor(|executor| executor.look_again(Key::of(&work.metadata)));
            }
        }
    }

    /// To be called once the hub's cache is loaded.
    pub async fn run(self: Arc<Self>) {
        self.queue.run(LIFECYCLE_WORKERS, |key| self.clone().reconcile(key)).await;
    }

    async fn reconcile(self: Arc<Self>, key: Key) -> Result<(), convoy_runtime::Error> {
        let cluster = self.shared.hub.clusters.get(&key);
        self.supervise(&key.name, cluster.as_deref());
        match cluster {
            Some(cluster) if self.settings.manages_lifecycle => self.keep_house(cluster).await,
            _ => Ok(()),
        }
    }

    /// Starts or stops the member's task.
    fn supervise(&self, name: &str, cluster: Option<&Cluster>) {
        let pushed = cluster.filter(|cluster| {
            cluster.spec.sync_mode == SyncMode::Push && cluster.metadata.has_finalizer(keys::CLUSTER_FINALIZER)
        });
        let wanted_uid = pushed.map(|cluster| cluster.metadata.uid());
        self.probers.remove_if(name, |_, (prober, _)| Some(prober.cluster_uid.as_str()) != wanted_uid);
        if let Some(cluster) = pushed {
            self.probers.entry(name.to_owned()).or_insert_with(|| {
                let prober = Arc::new(Prober::new(self.shared.clone(), self.settings.clone(), cluster));
                (prober.clone(), Task::spawn(prober.run()))
            });
        }
    }
}
