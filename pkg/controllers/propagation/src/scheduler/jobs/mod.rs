//! Runs the job queue. It reads the stored bindings and Works, and each job's own reconcile stores its verdict.

mod metrics;
mod room;
mod take_back;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use convoy_api::{RecallCause, ResourceBinding, TemplateId};
use convoy_job_queue::{Depth, Job, JobQueue, Outcome, Phase, Verdict, shape_of};
use convoy_planner::{Planner, ScheduleResult};
use convoy_quota_controller::QuotaUsage;
use convoy_runtime::Priority;
use dashmap::DashMap;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;

use self::room::HubRoom;
use super::{CAPACITY_CHECK, RETRY_ANYWAY, Scheduler};

const GATHERING: Duration = Duration::from_millis(50);

/// What the reconciles and the queue's task tell each other.
#[derive(Default)]
pub(super) struct Jobs {
    /// The jobs whose binding or Works have changed.
    changed: Mutex<HashSet<TemplateId>>,
    /// The jobs whose reconcile has not stored the clusters that the queue chose.
    refused: Mutex<Vec<TemplateId>>,
    pub wake: Notify,
    /// Each with the shape of the job that it is about.
    verdicts: DashMap<TemplateId, (Arc<str>, Verdict)>,
    /// The placed jobs that have not started.
    starting: Mutex<HashMap<TemplateId, Arc<Job>>>,
    /// The jobs whose pods have been found to be unschedulable.
    stuck: Mutex<HashSet<TemplateId>>,
    /// Since when each cluster's estimator has failed to answer.
    silent_since: DashMap<String, Instant>,
}

impl Jobs {
    /// The clusters of a job that has been admitted, until its binding has them.
    pub fn admitted_to(&self, id: &TemplateId) -> Option<Vec<convoy_api::TargetCluster>> {
        if let Verdict::Admitted(scheduled) = &self.verdicts.get(id)?.1 {
            Some(scheduled.clusters.clone())
        } else {
            None
        }
    }
}

impl Scheduler {
    pub fn job_changed(&self, id: TemplateId) {
        self.jobs.changed.lock().insert(id);
        self.jobs.wake.notify_one();
    }

    pub fn is_admitted(&self, id: &TemplateId) -> bool {
        self.jobs.admitted_to(id).is_some()
    }

    /// To be called after a reconcile that began with the job admitted. If that has not placed it, as when overrides take it
    /// over its quota or its template has a fault, the room goes to the next job.
    pub fn check_admitted(&self, id: &TemplateId) {
        let (shape, binding) = (self.jobs.verdicts.get(id).map(|it| it.0.clone()), self.cache.binding_of(id));
        if binding.zip(shape).is_some_and(|(it, shape)| it.spec.clusters.is_empty() && *shape == shape_of(&it)) {
            self.jobs.refused.lock().push(id.clone());
            self.jobs.wake.notify_one();
        }
    }

    /// Returns `None` until the queue has seen the job as it now is.
    pub(super) fn apply_verdict(&self, id: &TemplateId, binding: &mut ResourceBinding) -> Option<ScheduleResult> {
        let (shape, verdict) = self.jobs.verdicts.get(id)?.clone();
        match verdict {
            _ if *shape != shape_of(binding) => None,
            Verdict::Admitted(scheduled) => {
                Some(Planner::admit(binding, scheduled, &self.cache.fleet(), Timestamp::now()))
            }
            Verdict::Waits(it) => {
                Some(ScheduleResult::Unschedulable { reason: it.reason, message: it.message.clone() })
            }
            Verdict::Preempted => None,
        }
    }

    pub fn recall(&self, id: &TemplateId) -> Option<RecallCause> {
        let is_preempted = self.jobs.verdicts.get(id).is_some_and(|it| it.1 == Verdict::Preempted);
        let is_stuck = || self.jobs.stuck.lock().contains(id).then_some(RecallCause::Unschedulable);
        is_preempted.then_some(RecallCause::Preempted).or_else(is_stuck)
    }

    pub async fn run_job_queue(&self, quota_usage: Option<&QuotaUsage>, threshold: Duration) {
        if self.is_enabled {
            tokio::join!(self.dispatch_jobs(quota_usage), self.take_back_stuck_jobs(threshold));
        }
    }

    async fn dispatch_jobs(&self, quota_usage: Option<&QuotaUsage>) {
        let (mut queue, mut swept, mut depth) = (JobQueue::default(), Instant::now(), Depth::Front);
        let mut gauges = metrics::Gauges::new();
        loop {
            if swept.elapsed() >= RETRY_ANYWAY {
                (swept, depth) = (Instant::now(), Depth::All);
                self.sweep(&mut queue);
            }
            self.catch_up(&mut queue);
            let mut pause = RETRY_ANYWAY;
            if let Some(highest) = queue.highest_waiting_priority() {
                self.let_other_workloads_go_first(highest).await;
                let _deciding = self.capacity_lock.lock().await;
                self.catch_up(&mut queue);
                let room = HubRoom::new(self, quota_usage);
                let outcome = queue.pass(&room, depth, Timestamp::now()).await;
                self.assumptions.set_job_holds(queue.holds());
                if outcome == Outcome::CutShort {
                    tokio::task::yield_now().await;
                    continue;
                }
                // No event announces that an estimator has its answers, or that the pods of a job have landed.
                if room.lacked_an_answer() || !self.jobs.starting.lock().is_empty() {
                    pause = CAPACITY_CHECK;
                }
            }
            depth = Depth::Front;
            gauges.update(&queue, &self.cache.fleet());
            let _ = tokio::time::timeout(pause, self.jobs.wake.notified()).await;
            // The changes of a burst are judged together, in the queue's order and not in that of their arrival.
            tokio::time::sleep(GATHERING).await;
        }
    }

    /// A workload that waits outside the queue gets the first try at freed room, unless the jobs have a higher priority.
    async fn let_other_workloads_go_first(&self, highest: i32) {
        if self.unschedulable.has_any_from(highest) && self.has_capacity_changed() {
            let _ = tokio::time::timeout(2 * CAPACITY_CHECK, self.retried.notified()).await;
        }
        let tried = self.unschedulable.wait_for_higher_priority(highest.saturating_sub(1));
        let _ = tokio::time::timeout(2 * CAPACITY_CHECK, tried).await;
    }

    fn catch_up(&self, queue: &mut JobQueue) {
        let (jobs, cache, now) = (&self.jobs, &self.cache, Timestamp::now());
        let (changed, refused) = (std::mem::take(&mut *jobs.changed.lock()), std::mem::take(&mut *jobs.refused.lock()));
        for id in changed {
            let works = cache.indexes.works.get(&id);
            let job = cache.binding_of(&id).and_then(|it| Job::of(it, &works, &cache.planner.scheduler_name, now));
            let had_room = queue.get(&id).is_some_and(|old| old.phase != Phase::Waiting);
            if had_room && job.as_ref().is_none_or(|job| job.phase == Phase::Waiting) {
                self.capacity_changed();
            }
            let is_starting = |job: &&Job| job.phase == Phase::Placed && !job.shares.iter().any(|it| it.has_started);
            if let Some(job) = job.as_ref().filter(is_starting) {
                jobs.starting.lock().insert(id.clone(), job.clone().into());
            } else {
                jobs.starting.lock().remove(&id);
                jobs.stuck.lock().remove(&id);
            }
            if !queue.observe(&id, job) {
                jobs.verdicts.remove(&id);
            }
        }
        for id in refused {
            queue.take_back(&id);
            jobs.verdicts.remove(&id);
        }
        self.assumptions.set_job_holds(queue.holds());
    }

    /// Gives up the decisions that their reconciles could not store, so that one bad job keeps no room from the rest.
    fn sweep(&self, queue: &mut JobQueue) {
        queue.retry_set_aside();
        let changed = self.jobs.changed.lock().clone();
        let lost = queue.unstored().filter(|id| !self.queues.templates.has(id) && !changed.contains(id));
        self.jobs.refused.lock().extend(lost.cloned());
        // No event announces that a job has made no pod for too long.
        let starting: Vec<_> = self.jobs.starting.lock().keys().cloned().collect();
        self.jobs.changed.lock().extend(starting);
        let fleet = self.cache.fleet();
        self.jobs.silent_since.retain(|cluster, _| fleet.get(cluster).is_some());
    }

    fn announce(&self, job: &Job, verdict: Verdict) {
        metrics::count(job, &verdict);
        if let Verdict::Waits(refusal) = &verdict {
            tracing::debug!(job = %job.id, why = refusal.message, "the job waits");
        } else {
            tracing::debug!(job = %job.id, ?verdict, "the job queue has decided");
        }
        let priority = if matches!(verdict, Verdict::Waits(_)) { Priority::Status } else { Priority::Fresh };
        self.jobs.verdicts.insert(job.id.clone(), (job.shape.clone(), verdict));
        self.queues.templates.add(job.id.clone(), priority);
    }
}
