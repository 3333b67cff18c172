//! Gathers what a scheduling decision depends on: estimates, assumptions, peers and priorities.

mod assume_cache;
mod unschedulable;

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use convoy_api::{BindingSpec, Cluster, Health, Metadata, ResourceBinding, TargetCluster, TemplateId, Work};
use convoy_cluster_controller::Estimators;
use convoy_interpreter::{PodCounts, runs_once};
use convoy_planner::{ScheduleInputs, ScheduleResult, has_run_to_end};
use convoy_quota_controller::QuotaUsage;
use convoy_runtime::{Key, Priority, release_worker_while};
use convoy_scheduler::{Assumed, Demand, Estimate, Estimator, Fleet, Peers, Trigger, depends_on_capacity};
use futures::FutureExt;
use futures::future::join_all;
use jiff::Timestamp;
use tokio::sync::{Mutex, MutexGuard};

use self::assume_cache::{AssumeCache, Pods};
use self::unschedulable::UnschedulableQueue;
use crate::cache::{Cache, groups_of, priority_of};
use crate::metrics::Attempt;
use crate::queues::Queues;

const CAPACITY_CHECK: Duration = Duration::from_secs(1);
/// No event announces that a remote estimator would answer differently.
const RETRY_ANYWAY: Duration = Duration::from_secs(30);

/// The inputs of one scheduling decision, apart from the estimates.
struct SchedulingCycle<'a> {
    fleet: &'a Fleet,
    earlier: Option<ScheduleResult>,
    assumed: Option<Arc<Assumed>>,
    /// The clusters of each other workload in the binding's affinity group.
    affinity_peers: Vec<Vec<TargetCluster>>,
    anti_affinity_peers: Vec<Vec<TargetCluster>>,
}

impl SchedulingCycle<'_> {
    fn with<T>(&self, estimator: Option<&dyn Estimator>, decide: impl FnOnce(&ScheduleInputs<'_>) -> T) -> T {
        let [affinity, anti_affinity] = [&self.affinity_peers, &self.anti_affinity_peers]
            .map(|peers| peers.iter().map(Vec::as_slice).collect::<Vec<_>>());
        decide(&ScheduleInputs {
            earlier: self.earlier.as_ref(),
            estimator,
            assumed: self.assumed.as_deref(),
            peers: Peers { affinity: &affinity, anti_affinity: &anti_affinity },
            ..ScheduleInputs::new(self.fleet, Timestamp::now())
        })
    }
}

pub(crate) struct Scheduler {
    cache: Arc<Cache>,
    queues: Queues,
    is_enabled: bool,
    estimators: Option<Arc<Estimators>>,
    assumptions: AssumeCache,
    unschedulable: UnschedulableQueue,
    /// A large fleet reports new capacity all the time. Each report only sets this flag, and a timer retries the
    /// unschedulable bindings, so that they are not rescheduled for every report.
    has_capacity_changed: AtomicBool,
    /// Held during a decision that depends on free capacity, or two bindings could both be given the same.
    capacity_lock: Mutex<()>,
    /// Held from the decision for a member of an affinity group until its result is stored, where its peers read it.
    affinity_lock: Mutex<()>,
}

impl Scheduler {
    pub fn new(
        cache: &Arc<Cache>,
        queues: &Queues,
        is_enabled: bool,
        estimators: Option<Arc<Estimators>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            cache: cache.clone(),
            queues: queues.clone(),
            is_enabled,
            estimators,
            assumptions: AssumeCache::default(),
            unschedulable: UnschedulableQueue::default(),
            has_capacity_changed: AtomicBool::new(false),
            capacity_lock: Mutex::default(),
            affinity_lock: Mutex::default(),
        })
    }

    /// `earlier` is the result of the last attempt. If other bindings depend on this decision, a guard is returned too,
    /// which the caller must hold until the binding is stored.
    pub async fn schedule(
        &self,
        id: &TemplateId,
        binding: &mut ResourceBinding,
        earlier: Option<ScheduleResult>,
    ) -> (Option<ScheduleResult>, Option<MutexGuard<'_, ()>>) {
        let fleet = self.cache.fleet();
        // An unreadable Cluster is missing from the fleet, which must not read as its departure.
        let is_unreadable = |name: &str| self.cache.hub.clusters.unreadable(&Key::new("", name)).is_some();
        if !self.is_enabled || binding.spec.clusters.iter().any(|target| is_unreadable(&target.name)) {
            convoy_planner::leave_departing(binding, &fleet);
            return (None, None);
        }
        let mut cycle = SchedulingCycle {
            fleet: &fleet,
            earlier,
            assumed: None,
            affinity_peers: Vec::new(),
            anti_affinity_peers: Vec::new(),
        };
        let Some(cause) = cycle.with(None, |inputs| self.cache.planner.cause_to_schedule(binding, inputs)) else {
            return (cycle.with(None, |inputs| self.cache.planner.schedule(binding, inputs)), None);
        };
        let attempt = Attempt::begin(cause, cycle.earlier.as_ref(), binding.metadata.uid.is_none());

        let takes_capacity = binding.spec.is_workload() && binding.spec.is_divided();
        if takes_capacity {
            release_worker_while(self.unschedulable.wait_for_higher_priority(priority_of(binding))).await;
        }
        let groups = groups_of(binding);
        let guard = if groups.is_empty() { None } else { Some(release_worker_while(self.affinity_lock.lock()).await) };
        let assumes = self.cache.planner.scheduling.overcommit_protection && depends_on_capacity(&binding.spec);
        // A full copy is scheduled again at every reconcile, and nearly always stays where it is.
        let is_exclusive = assumes && (cause != Trigger::Always || binding.spec.clusters.is_empty());
        let _deciding = if is_exclusive { Some(self.lock_capacity().await) } else { None };
        cycle.assumed = assumes.then(|| self.assumptions.current());
        for group in groups {
            let others = self
                .cache
                .indexes
                .peers
                .get(&group)
                .into_iter()
                .filter(|peer| TemplateId::from(&peer.spec.resource) != *id);
            let live = others.filter(|peer| !peer.metadata.is_terminating());
            let peers = if group.apart { &mut cycle.anti_affinity_peers } else { &mut cycle.affinity_peers };
            *peers = live.map(|peer| peer.spec.clusters.clone()).collect();
        }
        let answers = self.estimates(binding, &cycle).await;
        let answered = |cluster: &Cluster, _: &Demand, _: &[Demand]| answers.get(cluster.metadata.name())?.clone();
        let before = is_exclusive.then(|| binding.spec.clusters.clone());
        let result =
            attempt.decide(|| cycle.with(Some(&answered), |inputs| self.cache.planner.schedule(binding, inputs)));
        if let Some(before) = before {
            self.assumptions.reserve(id, &before, &binding.spec, Instant::now());
        }
        (result, guard)
    }

    async fn lock_capacity(&self) -> MutexGuard<'_, ()> {
        match self.capacity_lock.try_lock() {
            Ok(guard) => guard,
            Err(_) => release_worker_while(self.capacity_lock.lock()).await,
        }
    }

    /// The estimate that a decision would get now, if the `planned` pods had been placed as well.
    pub async fn estimate(&self, cluster: &str, demand: &Demand, planned: &[Demand]) -> Option<Estimate> {
        let mut assumed = self.assumptions.current().get(cluster).cloned().unwrap_or_default();
        assumed.extend_from_slice(planned);
        self.estimators.as_ref()?.estimate(cluster, demand, &assumed).await
    }

    /// The scheduling decision is synchronous, and shows which estimates it needs only as it runs. So it is run on trial,
    /// and the estimates that it asked for are fetched together, until a trial asks for no new one.
    async fn estimates(
        &self,
        binding: &ResourceBinding,
        cycle: &SchedulingCycle<'_>,
    ) -> HashMap<String, Option<Estimate>> {
        let mut answers = HashMap::<String, Option<Estimate>>::new();
        let Some(estimators) = self.estimators.as_ref().filter(|_| depends_on_capacity(&binding.spec)) else {
            return answers;
        };
        loop {
            let questions = {
                let asked = RefCell::new(Vec::new());
                let note = |cluster: &Cluster, demand: &Demand, assumed: &[Demand]| {
                    let name = cluster.metadata.name();
                    if !answers.contains_key(name) {
                        asked.borrow_mut().push((name.to_owned(), demand.clone(), assumed.to_vec()));
                    }
                    answers.get(name)?.clone()
                };
                let _ = cycle.with(Some(&note), |inputs| self.cache.planner.outcome(binding, inputs));
                asked.into_inner()
            };
            if questions.is_empty() {
                return answers;
            }
            let asking = questions.iter().map(|(name, demand, assumed)| estimators.estimate(name, demand, assumed));
            // Answers from memory need no wait, and the worker must not be given up while the capacity lock is held for them.
            let mut asking = std::pin::pin!(join_all(asking));
            let answered = match asking.as_mut().now_or_never() {
                Some(answered) => answered,
                None => release_worker_while(asking).await,
            };
            answers.extend(questions.iter().map(|(name, ..)| name.clone()).zip(answered));
        }
    }

    /// Counts the replicas that a stored binding has gained against their clusters, until their pods show there.
    pub fn assume(&self, id: &TemplateId, old: Option<&BindingSpec>, new: &BindingSpec) {
        let old = old.map_or(&[][..], |old| &old.clusters);
        if self.cache.planner.scheduling.overcommit_protection && new.is_workload() && old != new.clusters {
            self.assumptions.record(id, old, new, Instant::now());
        }
    }

    /// Stops counting the workload's assumed replicas in the clusters where its Works report their pods.
    pub fn note_reports(&self, id: &TemplateId, binding: &ResourceBinding, works: &[Arc<Work>]) {
        let pods_in = |cluster: &str| {
            works.iter().find(|work| work.cluster() == cluster).map_or(Pods::Missing, |work| pods_of(binding, work))
        };
        if self.assumptions.observe(id, pods_in, Instant::now()) {
            self.capacity_changed();
        }
    }

    /// Puts a binding that no cluster fits into the unschedulable queue, and takes any other out of it.
    pub fn record_result(&self, id: &TemplateId, binding: &ResourceBinding, result: Option<&ScheduleResult>) {
        self.unschedulable.set(id, result.is_some_and(ScheduleResult::is_refusal).then(|| priority_of(binding)));
    }

    /// Lets bindings of a lower priority go on, whether or not this reconcile succeeded.
    pub fn reconcile_ended(&self, id: &TemplateId) {
        self.unschedulable.has_tried(id);
        self.assumptions.release(id);
    }

    pub fn forget(&self, id: &TemplateId) {
        self.unschedulable.set(id, None);
        if self.assumptions.observe(id, |_| Pods::Running, Instant::now()) {
            self.capacity_changed();
        }
    }

    pub fn capacity_changed(&self) {
        self.has_capacity_changed.store(true, Ordering::Relaxed);
    }

    pub fn retry_unschedulable(&self) {
        for id in self.unschedulable.move_all_to_active() {
            self.queues.templates.add(id, Priority::Status);
        }
    }

    pub async fn retry_when_capacity_appears(&self, quota_usage: Option<&QuotaUsage>) {
        let (mut seen, mut last) = (0, Instant::now());
        loop {
            tokio::time::sleep(CAPACITY_CHECK).await;
            let growth = self.estimators.as_ref().map_or(0, |estimators| estimators.capacity_generation());
            let has_quota = quota_usage.is_some_and(QuotaUsage::has_room_grown);
            let has_expired = self.assumptions.expire(Instant::now());
            if self.has_capacity_changed.swap(false, Ordering::Relaxed)
                || has_expired
                || has_quota
                || growth != seen
                || last.elapsed() >= RETRY_ANYWAY
            {
                (seen, last) = (growth, Instant::now());
                self.retry_unschedulable();
            }
        }
    }
}

fn pods_of(binding: &ResourceBinding, work: &Work) -> Pods {
    let kind = &binding.spec.resource;
    let share = binding.spec.clusters.iter().find(|target| target.name == work.cluster()).map_or(0, |it| it.replicas);
    // While a move holds a Work at fewer replicas, its health says nothing of the rest.
    let given = work.metadata.annotation(convoy_api::keys::REPLICAS).and_then(|count| count.parse::<i32>().ok());
    let Some(reported) = work.reported().filter(|_| work.is_applied() && given.is_none_or(|given| given >= share))
    else {
        return Pods::Missing;
    };
    let status = || reported.status.as_ref().and_then(|status| status.parse().ok()).unwrap_or_default();
    // A job is healthy from the start, before it has any pod.
    let is_job = runs_once(&kind.api_version, &kind.kind);
    if has_run_to_end(work, kind) || !is_job && reported.health == Health::Healthy {
        Pods::Running
    } else if is_job || PodCounts::of(&kind.api_version, &kind.kind, &status()).running >= Some(share) {
        Pods::Created
    } else {
        Pods::Missing
    }
}
