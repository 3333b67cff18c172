//! Gathers what a scheduling decision depends on: estimates, assumptions, peers and priorities.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use convoy_api::{Cluster, GroupVersionKind, Metadata, ResourceBinding, TargetCluster, TemplateId};
use convoy_features::Gate;
use convoy_planner::{ScheduleInputs, ScheduleResult};
use convoy_runtime::{Key, Priority, release_worker_while};
use convoy_scheduler::{Assumed, Demand, Estimate, Estimator, Fleet, Peers};
use futures::future::join_all;
use jiff::Timestamp;
use tokio::sync::MutexGuard;

use crate::Propagation;
use crate::lookup::groups_of;
use crate::metrics::Attempt;

const CAPACITY_CHECK: Duration = Duration::from_secs(1);
/// For what no event announces: an answer of a remote estimator, or an assumption that has run out.
const RETRY_ANYWAY: Duration = Duration::from_secs(30);

pub(crate) fn priority_classes() -> GroupVersionKind {
    GroupVersionKind::new("scheduling.k8s.io/v1", "PriorityClass")
}

pub(crate) fn priority_of(binding: &ResourceBinding) -> i32 {
    binding.spec.schedule_priority.as_ref().map_or(0, |given| given.priority)
}

/// Everything but the estimates.
struct Situation<'a> {
    fleet: &'a Fleet,
    earlier: Option<ScheduleResult>,
    assumed: Option<Assumed>,
    /// The clusters of each other member of the affinity group, and of the anti-affinity group.
    peers: [Vec<Vec<TargetCluster>>; 2],
}

impl Situation<'_> {
    fn with<T>(&self, estimator: Option<&dyn Estimator>, decide: impl FnOnce(&ScheduleInputs<'_>) -> T) -> T {
        let [affinity, anti_affinity] =
            self.peers.each_ref().map(|peers| peers.iter().map(Vec::as_slice).collect::<Vec<_>>());
        decide(&ScheduleInputs {
            earlier: self.earlier.as_ref(),
            estimator,
            assumed: self.assumed.as_ref(),
            peers: Peers { affinity: &affinity, anti_affinity: &anti_affinity },
            ..ScheduleInputs::new(self.fleet, Timestamp::now())
        })
    }
}

impl Propagation {
    /// A decision that others depend on comes with a guard, to be held until its result is stored.
    pub(crate) async fn schedule(
        &self,
        id: &TemplateId,
        binding: &mut ResourceBinding,
    ) -> (Option<ScheduleResult>, Option<MutexGuard<'_, ()>>) {
        let fleet = self.fleet();
        // An unreadable Cluster is missing from the fleet, which must not read as its departure.
        let is_unreadable = |name: &str| self.hub.clusters.unreadable(&Key::new("", name)).is_some();
        if !self.config.scheduler || binding.spec.clusters.iter().any(|target| is_unreadable(&target.name)) {
            convoy_planner::leave_departing(binding, &fleet);
            return (None, None);
        }
        let mut situation = Situation {
            fleet: &fleet,
            earlier: self.last_schedule_result(id, binding),
            assumed: None,
            peers: Default::default(),
        };
        let Some(cause) = situation.with(None, |inputs| self.planner.cause_to_schedule(binding, inputs)) else {
            return (situation.with(None, |inputs| self.planner.schedule(binding, inputs)), None);
        };
        let attempt = Attempt::begin(cause, situation.earlier.as_ref(), binding.metadata.uid.is_none());

        let takes_capacity = binding.spec.is_workload() && binding.spec.is_divided();
        if takes_capacity {
            release_worker_while(self.waiting.wait_for_higher_priority(priority_of(binding))).await;
        }
        let assumes = takes_capacity && self.planner.scheduling.overcommit_protection;
        let groups = groups_of(binding);
        let turn =
            if assumes || !groups.is_empty() { Some(release_worker_while(self.deciding.lock()).await) } else { None };
        situation.assumed = assumes.then(|| self.assumptions.current(Instant::now()));
        for group in groups {
            let others =
                self.lookup.peers.get(&group).into_iter().filter(|peer| peer.metadata.name != binding.metadata.name);
            let live = others.filter(|peer| !peer.metadata.is_terminating());
            situation.peers[usize::from(group.apart)] = live.map(|peer| peer.spec.clusters.clone()).collect();
        }
        let answers = self.estimates(binding, &situation).await;
        let answered = |cluster: &Cluster, _: &Demand, _: &[Demand]| answers.get(cluster.metadata.name())?.clone();
        (attempt.decide(|| situation.with(Some(&answered), |inputs| self.planner.schedule(binding, inputs))), turn)
    }

    pub(crate) fn last_schedule_result(&self, id: &TemplateId, binding: &ResourceBinding) -> Option<ScheduleResult> {
        self.last_reconciles
            .get(id)
            .filter(|examined| examined.binding_uid == binding.metadata.uid())?
            .findings
            .verdict
            .clone()
    }

    /// The decision is synchronous and says only as it runs which estimates it needs. So it is rehearsed, and
    /// those are fetched together, until a rehearsal asks for nothing new.
    async fn estimates(
        &self,
        binding: &ResourceBinding,
        situation: &Situation<'_>,
    ) -> HashMap<String, Option<Estimate>> {
        let mut answers = HashMap::<String, Option<Estimate>>::new();
        let Some(estimators) = &self.estimators else { return answers };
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
                let _ = situation.with(Some(&note), |inputs| self.planner.outcome(binding, inputs));
                asked.into_inner()
            };
            if questions.is_empty() {
                return answers;
            }
            let asking = questions.iter().map(|(name, demand, assumed)| estimators.estimate(name, demand, assumed));
            let answered = release_worker_while(join_all(asking)).await;
            answers.extend(questions.into_iter().map(|(name, ..)| name).zip(answered));
        }
    }

    pub(crate) fn retry_unplaced(&self) {
        for id in self.waiting.move_all_to_active() {
            self.queue.add(id, Priority::Status);
        }
    }

    pub(crate) async fn retry_when_capacity_appears(&self) {
        let (mut seen, mut last) = (0, Instant::now());
        loop {
            tokio::time::sleep(CAPACITY_CHECK).await;
            let growth = self.estimators.as_ref().map_or(0, |estimators| estimators.room_grew());
            let has_quota = self.quota_usage.as_ref().is_some_and(|quota_usage| quota_usage.has_room_grown());
            if self.has_capacity_changed.swap(false, Ordering::Relaxed)
                || has_quota
                || growth != seen
                || last.elapsed() >= RETRY_ANYWAY
            {
                (seen, last) = (growth, Instant::now());
                self.retry_unplaced();
            }
        }
    }

    pub(crate) fn uses_priorities(&self) -> bool {
        self.planner.gates.is_on(Gate::PriorityBasedScheduling)
    }

    pub(crate) fn priority_class(&self, name: &str) -> Option<i32> {
        let class = self.templates.loaded(&priority_classes())?.store.get(&Key::new("", name))?;
        class.value()["value"].as_i64()?.try_into().ok()
    }

    /// Orders the delivery queue. A template with no binding yet ranks as the highest policy that may select it.
    pub(crate) fn rank(&self, id: &TemplateId) -> i32 {
        let by_policy = || {
            let policies = self.lookup.policies_for(id);
            let classes = policies.iter().filter_map(|policy| policy.spec.schedule_priority.as_ref());
            classes.filter_map(|class| self.priority_class(&class.priority_class_name)).max()
        };
        self.binding_of(id).map(|binding| priority_of(&binding)).or_else(by_policy).unwrap_or(0)
    }
}
