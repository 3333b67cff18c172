//! WorkloadRebalancer: asks once for a fresh placement of each workload that it lists.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use convoy_api::{Metadata, ObservedWorkload, RebalancerStatus, WorkloadRebalancer, WorkloadReference, whole_seconds};
use convoy_runtime::{Delete, Error, HubCache, Key, Priority, Queue, Resource, Store};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

const WORKERS: usize = 4;
const SUCCESSFUL: &str = "Successful";

pub struct Rebalancer {
    hub: Arc<HubCache>,
    store: Arc<Store<WorkloadRebalancer>>,
    queue: Arc<Queue<Key>>,
}

impl Rebalancer {
    /// To be called once the hub's cache is loaded.
    pub async fn run(hub: Arc<HubCache>) {
        let (store, queue) =
            (Store::new(&hub.client, Resource::of::<WorkloadRebalancer>()), Queue::new("workloadRebalancer"));
        let this = Arc::new(Self { hub, store, queue: queue.clone() });
        this.store.on_change(move |change| queue.add(change.key.clone(), change.priority(Priority::Fresh)));
        let _watch = this.store.watch();
        this.queue.run(WORKERS, |key| this.clone().reconcile(key)).await;
    }

    async fn reconcile(self: Arc<Self>, key: Key) -> Result<(), Error> {
        let Some(rebalancer) = self.store.get(&key).filter(|found| !found.metadata.is_terminating()) else {
            return Ok(());
        };
        let (meta, old) = (&rebalancer.metadata, rebalancer.status.clone().unwrap_or_default());
        let asked_at = meta.creation_timestamp.as_ref().map_or_else(Timestamp::now, |time| time.0);
        let (mut status, mut result) = (carried_over(&rebalancer), Ok(()));
        for entry in status.observed_workloads.iter_mut().filter(|entry| entry.result.is_empty()) {
            match self.ask(&entry.workload, asked_at).await {
                Ok(true) => entry.result = SUCCESSFUL.into(),
                Ok(false) => (entry.result, entry.reason) = ("Failed".into(), "ReferencedBindingNotFound".into()),
                Err(error) => result = Err(error),
            }
        }
        if status != old || result.is_ok() && old.finish_time.is_none() {
            status.finish_time = result.is_ok().then(|| whole_seconds(Timestamp::now()));
            // The write comes back as a change, and that pass sees to the time to live.
            self.store.set_status(meta, &status).await?;
        } else if let Some((finished, ttl)) = old.finish_time.zip(rebalancer.spec.ttl_seconds_after_finished) {
            let left = SignedDuration::from_secs(ttl.into()) - Timestamp::now().duration_since(finished);
            if left.is_positive() {
                self.queue.add_after(key, Priority::Status, left.unsigned_abs());
            } else {
                self.store.delete(Delete::Unchanged(meta)).await?;
            }
        }
        result
    }

    /// Returns whether the workload has a binding. It is read live, since "no" is final.
    async fn ask(&self, workload: &WorkloadReference, asked_at: Timestamp) -> Result<bool, Error> {
        let key = self.hub.binding_key(&workload.into())?;
        let Some(binding) = self.hub.bindings.fetch(&key).await? else { return Ok(false) };
        if binding.spec.reschedule_triggered_at < Some(asked_at) {
            let patch = json!({"metadata": {"resourceVersion": binding.metadata.resource_version}, "spec": {"rescheduleTriggeredAt": asked_at}});
            self.hub.client.patch(self.hub.bindings.resource(&key.namespace), &key, "", &patch).await?;
        }
        Ok(true)
    }
}

/// The status for the present spec. A workload that was dropped from it stays only if it had succeeded.
fn carried_over(rebalancer: &WorkloadRebalancer) -> RebalancerStatus {
    let (old, listed) =
        (rebalancer.status.clone().unwrap_or_default(), BTreeSet::from_iter(&rebalancer.spec.workloads));
    let untried =
        listed.iter().map(|workload| ObservedWorkload { workload: (*workload).clone(), ..ObservedWorkload::default() });
    let kept = old
        .observed_workloads
        .into_iter()
        .filter(|entry| entry.result == SUCCESSFUL || listed.contains(&entry.workload));
    let entries: BTreeMap<_, _> = untried.chain(kept).map(|entry| (entry.workload.clone(), entry)).collect();
    RebalancerStatus {
        observed_workloads: entries.into_values().collect(),
        observed_generation: rebalancer.metadata.generation(),
        finish_time: old.finish_time,
    }
}
