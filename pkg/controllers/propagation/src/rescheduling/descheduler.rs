//! Takes replicas that stay unschedulable off their clusters. The scheduler then places them elsewhere.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use convoy_api::{Metadata, ResourceBinding, keys};
use convoy_cluster_controller::Estimators;
use convoy_runtime::{Error, HubCache, Key, Priority, Queue, Recorder, Regarding};
use convoy_scheduler::{deschedule, is_deschedulable, is_handled};
use futures::future::join_all;
use serde_json::json;

const WORKERS: usize = 8;

pub struct Descheduler {
    pub hub: Arc<HubCache>,
    pub estimators: Arc<Estimators>,
    pub recorder: Recorder,
    pub scheduler_name: String,
    pub interval: Duration,
    /// How long a pod must have been unschedulable.
    pub threshold: Duration,
}

impl Descheduler {
    /// To be called once the hub's cache is loaded.
    pub async fn run(self) {
        let (this, queue) = (Arc::new(self), Queue::new("descheduler"));
        let sweep = async {
            loop {
                tokio::time::sleep(this.interval).await;
                for binding in this.hub.bindings.all().iter().filter(|binding| this.may_move(binding)) {
                    queue.add(Key::of(&binding.metadata), Priority::Resync);
                }
            }
        };
        tokio::join!(sweep, queue.run(WORKERS, |key| this.clone().examine(key)));
    }

    /// Replicas are taken only where the scheduler is going to place them again.
    fn may_move(&self, binding: &ResourceBinding) -> bool {
        is_handled(binding, &self.scheduler_name)
            && is_deschedulable(&binding.spec, binding.metadata.annotation(keys::APPLIED_PLACEMENT))
    }

    async fn examine(self: Arc<Self>, key: Key) -> Result<(), Error> {
        let Some(binding) = self.hub.bindings.get(&key).filter(|binding| self.may_move(binding)) else { return Ok(()) };
        let (spec, ready) = (&binding.spec, |cluster: &str| ready_replicas(&binding, cluster));
        let short = spec.clusters.iter().filter(|target| ready(&target.name).unwrap_or(0) < target.replicas);
        let asking = short.map(async |target| {
            (target.name.as_str(), self.estimators.unschedulable(&target.name, &spec.resource, self.threshold).await)
        });
        let stuck: HashMap<_, _> = convoy_runtime::release_worker_while(join_all(asking)).await.into_iter().collect();
        let Some(result) = deschedule(&spec.clusters, ready, |cluster| *stuck.get(cluster)?) else { return Ok(()) };

        let resource = self.hub.bindings.resource(&key.namespace);
        let mut moved = ResourceBinding::clone(&binding);
        moved.move_to(result.clusters.clone(), "no node there took some of its pods", jiff::Timestamp::now());
        let history = json!({keys::HISTORY: moved.metadata.annotation(keys::HISTORY)});
        let metadata = json!({"resourceVersion": binding.metadata.resource_version, "annotations": history});
        let patch = json!({"metadata": metadata, "spec": {"clusters": result.clusters}});
        let written = self.hub.client.patch(resource, &key, "", &patch).await;
        for regarding in [Regarding::new(resource, &binding.metadata), Regarding(spec.resource.clone())] {
            match &written {
                Ok(_) => self.recorder.normal(&regarding, "DescheduleBindingSucceed", result.to_string()),
                Err(error) if !error.is_stale() => {
                    self.recorder.warning(&regarding, "DescheduleBindingFailed", error.to_string());
                }
                Err(_) => {}
            }
        }
        written.map(drop)
    }
}

fn ready_replicas(binding: &ResourceBinding, cluster: &str) -> Option<i32> {
    let report = binding.status.as_ref()?.aggregated_status.iter().find(|report| report.cluster_name == cluster)?;
    report.status.as_ref()?.parse().ok()?["readyReplicas"].as_i64()?.try_into().ok()
}
