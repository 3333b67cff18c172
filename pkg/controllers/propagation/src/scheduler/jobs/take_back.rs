//! Finds the jobs that were placed and that no node takes, for a reason that the estimates do not know of.

use std::time::Duration;

use convoy_api::TemplateReference;
use convoy_job_queue::Job;
use convoy_runtime::Priority;
use futures::{StreamExt, stream};

use crate::scheduler::Scheduler;

const INTERVAL: Duration = Duration::from_secs(5);
/// The cluster autoscaler waits this long for a new node, by default.
const TIME_TO_GROW: Duration = Duration::from_mins(15);
const ASKED_AT_ONCE: usize = 16;

impl Scheduler {
    pub(super) async fn take_back_stuck_jobs(&self, threshold: Duration) {
        loop {
            tokio::time::sleep(INTERVAL).await;
            let starting: Vec<_> = self.jobs.starting.lock().values().cloned().collect();
            let examining = stream::iter(starting).for_each_concurrent(ASKED_AT_ONCE, |job| async move {
                if !self.is_stuck(&job, threshold).await {
                    self.jobs.stuck.lock().remove(&job.id);
                } else if self.jobs.starting.lock().contains_key(&job.id)
                    && self.jobs.stuck.lock().insert(job.id.clone())
                {
                    self.queues.templates.add(job.id.clone(), Priority::Fresh);
                }
            });
            examining.await;
        }
    }

    async fn is_stuck(&self, job: &Job, threshold: Duration) -> bool {
        let (Some(estimators), fleet) = (&self.estimators, self.cache.fleet()) else { return false };
        for share in &job.shares {
            let Some(cluster) = fleet.get(&share.cluster).filter(|it| it.is_ready() && !it.is_paused()) else {
                continue;
            };
            let threshold = if cluster.spec.max_capacity.is_empty() { threshold } else { threshold.max(TIME_TO_GROW) };
            let (kind, name) = share.controller.clone();
            let controller = TemplateReference { kind, name, ..job.binding.spec.resource.clone() };
            if estimators.unschedulable(&share.cluster, &controller, threshold).await > Some(0) {
                return true;
            }
        }
        false
    }
}
