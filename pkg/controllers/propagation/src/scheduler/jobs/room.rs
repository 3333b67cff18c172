//! Answers the job queue's questions from the hub's caches and estimators.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use convoy_api::{Cluster, Metadata, ResourceBinding, ResourceList, TemplateId};
use convoy_job_queue::{Job, Room, Verdict, capacity_of};
use convoy_planner::over_quota;
use convoy_quota_controller::QuotaUsage;
use convoy_runtime::Key;
use convoy_scheduler::{Assumed, Decision, Estimate, Fleet, Withheld};

use crate::scheduler::Scheduler;
use crate::scheduler::cycle::{Answers, SchedulingCycle};

/// For how long a cluster gets no job while its estimator gives no answer, as after a start of the hub. The general estimate
/// is then used, although it may be too old to show the latest jobs.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

/// For one pass.
pub(super) struct HubRoom<'a> {
    scheduler: &'a Scheduler,
    quota_usage: Option<&'a QuotaUsage>,
    fleet: Arc<Fleet>,
    capacity: ResourceList,
    lacked_an_answer: AtomicBool,
}

impl<'a> HubRoom<'a> {
    pub fn new(scheduler: &'a Scheduler, quota_usage: Option<&'a QuotaUsage>) -> Self {
        let fleet = scheduler.cache.fleet();
        let capacity = capacity_of(fleet.clusters().map(Arc::as_ref));
        Self { scheduler, quota_usage, fleet, capacity, lacked_an_answer: false.into() }
    }

    pub fn lacked_an_answer(&self) -> bool {
        self.lacked_an_answer.load(Ordering::Relaxed)
    }

    fn awaits_answer(&self, cluster: &Cluster, answer: Option<&Estimate>) -> bool {
        let (silent_since, name) = (&self.scheduler.jobs.silent_since, cluster.metadata.name());
        if answer.is_some() || !self.scheduler.estimators.as_ref().is_some_and(|it| it.is_expected(cluster)) {
            silent_since.remove(name);
            return false;
        }
        let awaits = silent_since.entry(name.to_owned()).or_insert_with(Instant::now).elapsed() < LONGEST_SILENCE;
        self.lacked_an_answer.fetch_or(awaits, Ordering::Relaxed);
        awaits
    }
}

impl Room for HubRoom<'_> {
    async fn decide(
        &self,
        binding: &ResourceBinding,
        assumed: &Arc<Assumed>,
        is_closed: &(dyn Fn(&str) -> bool + Sync),
    ) -> Decision {
        let scheduler = self.scheduler;
        let mut cycle = SchedulingCycle::new(&self.fleet, None);
        cycle.assumed = Some(scheduler.assumptions.beside(assumed));
        scheduler.find_peers(&TemplateId::from(&binding.spec.resource), binding, &mut cycle);
        let mut answers = Answers::withholding(|cluster: &Cluster| match () {
            () if !cluster.is_ready() || cluster.is_paused() => Some(Withheld::Unavailable),
            () => is_closed(cluster.metadata.name()).then_some(Withheld::Reserved),
        });
        let explain =
            |answers: &Answers<_>| cycle.with(Some(answers), |it| scheduler.cache.planner.explain(binding, it));
        loop {
            let decision = explain(&answers);
            if !answers.fetch(scheduler.estimators.as_deref()).await {
                return decision;
            }
            answers.fill_gaps(|name, answer| {
                self.fleet.get(name).is_some_and(|it| self.awaits_answer(it, answer)).then_some(Withheld::Unanswered)
            });
        }
    }

    fn announce(&self, job: &Job, verdict: Verdict) {
        self.scheduler.announce(job, verdict);
    }

    fn capacity(&self) -> &ResourceList {
        &self.capacity
    }

    fn weight(&self, namespace: &str) -> i32 {
        let hub = &self.scheduler.cache.hub;
        let stored = hub.namespaces.get(&Key::new("", namespace));
        let tenants = hub.tenants.claiming(namespace, stored.as_ref().map(|it| it.meta.labels()));
        tenants.iter().map(|tenant| tenant.spec.weight.unwrap_or(1)).min().unwrap_or(1)
    }

    fn has_quota(&self, namespace: &str) -> bool {
        self.quota_usage.is_some_and(|usage| usage.limits(&namespace.to_owned()))
    }

    fn exceeded_quota(&self, namespace: &str, change: &ResourceList, growth: &ResourceList) -> Option<String> {
        self.quota_usage?.refusal_after(namespace, change, growth).map(|cause| over_quota(&cause))
    }
}
