//! The order in which a bound template gets its clusters: priority, evictions, scheduling, quota, and the move record.

use std::collections::BTreeMap;
use std::sync::Arc;

use convoy_api::{BindingSpec, CopyReport, CopyTask, Metadata, OverridePolicy, RecallCause, ResourceBinding, keys};
use convoy_features::Gate;
use convoy_policy::Claim;
use jiff::Timestamp;
use serde_json::Value;

use crate::bind::withhold_edit;
use crate::schedule::{only_shrink, standing_result};
use crate::{
    BindFailure, Claimed, EvictionOutcome, MoveProgress, ObservedState, PendingEviction, Planner, ScheduleResult,
    companions, device_claims, finished, ordinals, queueing, run_once,
};

/// The message of a binding that a quota refuses. Tools that were written for Karmada look for these words.
pub fn over_quota(cause: &str) -> String {
    format!(r#"admission webhook "resourcebinding.karmada.io" denied the request: {cause}"#)
}

#[derive(Clone, Copy)]
pub struct PriorityClass {
    pub value: i32,
    pub preempts: bool,
}

impl PriorityClass {
    pub fn of(class: &Value) -> Option<Self> {
        Some(Self { value: class["value"].as_i64()?.try_into().ok()?, preempts: class["preemptionPolicy"] != "Never" })
    }
}

/// What placing one binding needs to know about everything else. The hub answers from its caches, and may have to wait
/// for a lock or an estimator. A preview answers at once from its snapshot.
#[expect(async_fn_in_trait, reason = "each caller names its own type, so the compiler knows whether it is Send")]
pub trait PlacementEnvironment {
    /// Runs a decision that may call a script or an interpreter webhook, and so may block.
    async fn interpret<T>(&self, decision: impl FnOnce() -> T) -> T {
        decision()
    }

    /// The override policies that may select the template.
    fn overrides(&self) -> Vec<Arc<OverridePolicy>> {
        Vec::new()
    }

    /// Runs [`Planner::schedule`] with the peers and the capacity that this environment knows of.
    async fn schedule(&mut self, binding: &mut ResourceBinding) -> Option<ScheduleResult>;

    /// The bindings of the workloads in the template's namespace.
    fn workloads(&self) -> Vec<Arc<ResourceBinding>> {
        Vec::new()
    }

    /// Runs [`crate::pod_labels`] on a workload's template, if that is at hand.
    fn pod_labels(&self, _workload: &ResourceBinding) -> Option<convoy_api::Labels> {
        None
    }

    fn priority_class(&self, _name: &str) -> Option<PriorityClass> {
        None
    }

    /// The ResourceClaimTemplate of this name in the template's namespace, if the hub has it.
    async fn claim_template(&self, _name: &str) -> Result<Option<Value>, String> {
        Ok(None)
    }

    /// Why the job queue wants the job off its clusters, if it does.
    fn recall(&self) -> Option<RecallCause> {
        None
    }

    /// What the copier last said of exactly this task.
    fn copy_report(&self, _task: &CopyTask) -> Option<CopyReport> {
        None
    }

    /// Whether eviction tasks are ended and called off.
    fn closes_evictions(&self) -> bool {
        true
    }

    /// Removes the evictions that may not happen yet, such as those that wait for the rate limit.
    fn admit_evictions(&mut self, _observed: &ObservedState<'_>, _pending: &mut Vec<PendingEviction>) {}

    /// Hears the result of each eviction that was due: whether it has begun, or why it cannot.
    fn on_eviction(&mut self, _eviction: &PendingEviction, _result: &Result<bool, String>) {}

    /// Whether a FederatedResourceQuota is enforced in the binding's namespace.
    fn has_quota(&self) -> bool {
        false
    }

    /// Says which quota would be exceeded if the binding changed from `old` to `new`.
    async fn exceeded_quota(&mut self, _old: Option<&BindingSpec>, _new: &BindingSpec) -> Option<String> {
        None
    }
}

/// What was decided about a binding, apart from the changes to the binding itself.
#[derive(Default)]
pub struct PlacedBinding {
    pub schedule_result: Option<ScheduleResult>,
    /// The template asks for larger replicas than its quota allows, so its edits must not reach the members.
    pub withholds_edits: bool,
    pub closed_evictions: Vec<EvictionOutcome>,
    /// The evictions that will be due later, if nothing changes.
    pub upcoming_evictions: Vec<PendingEviction>,
    /// When the grace periods of the binding's eviction tasks end.
    pub task_deadlines: Vec<Timestamp>,
    pub move_progress: MoveProgress,
    /// When a job that was taken back may return to the cluster that it left.
    pub avoids_until: Option<Timestamp>,
    /// Why the binding keeps the priority that it had.
    pub missing_priority: Option<String>,
}

impl Planner {
    /// Takes a binding from [`Planner::bind`] to the form in which it is stored. `stored` is the one that it replaces.
    pub(crate) async fn place_binding(
        &self,
        claimed: &Claimed,
        binding: &mut ResourceBinding,
        stored: Option<&ResourceBinding>,
        observed: &ObservedState<'_>,
        environment: &mut impl PlacementEnvironment,
    ) -> Result<PlacedBinding, BindFailure> {
        // A workload that is placed must go on taking edits, whatever becomes of its PriorityClass.
        let missing_priority = match self.prioritize(claimed, binding, |name| environment.priority_class(name)) {
            Err(why) if observed.works.is_empty() => return Err(BindFailure::MissingPriorityClass(why)),
            result => result.err(),
        };
        let mut placed = PlacedBinding { missing_priority, ..PlacedBinding::default() };
        if claimed.acting_policy().is_some() {
            let counted = device_claims::count_claims(binding, observed.template, environment).await;
            counted.map_err(BindFailure::UnreadClaimTemplate)?;
        }
        let is_charged = self.gates.is_on(Gate::FederatedQuotaEnforcement);
        binding.spec.finished_in = if is_charged { finished::clusters(binding, observed) } else { Vec::new() };
        if stored.is_some() && finished::has_finished(binding, observed) {
            queueing::call_off_recall(binding);
            finished::stay(binding, observed);
            placed.schedule_result = Some(standing_result(binding, observed.now));
            if binding.move_record().is_some() {
                placed.move_progress = self.track_move(binding, observed);
            }
            return Ok(placed);
        }
        binding.metadata.set_annotation(keys::FINISHED_FOR, None);
        if let Some(manager) = convoy_interpreter::other_manager(&observed.template.object)
            && binding.spec.clusters.is_empty()
        {
            let message =
                format!("spec.managedBy leaves this Job to {manager}; create it without that field to have it sent");
            placed.schedule_result = Some(ScheduleResult::Unschedulable { reason: "ManagedElsewhere", message });
            return Ok(placed);
        }
        if let Some(cause) = environment.recall() {
            environment.interpret(|| self.begin_recall(binding, cause, observed)).await;
        }
        if queueing::awaits_its_copies(binding, observed, &mut placed) {
            return Ok(placed);
        }
        self.run_evictions(binding, observed, environment, &mut placed);

        // After a restore the Works are older than the binding. The scheduler settles ties by uid, so it is given the
        // uid that the Works were placed with, or replicas would move for no reason.
        let uid = binding.spec.resource.uid.clone();
        if stored.is_none()
            && let Some(earlier_uid) = self.resume_from(binding, observed.works)
        {
            binding.spec.resource.uid = earlier_uid;
        }
        let unscheduled = environment.has_quota().then(|| binding.clone());
        placed.schedule_result = schedule(binding, observed, environment).await;
        self.measure_overrides(binding, observed, environment).await;
        if let Some(unscheduled) = unscheduled {
            self.enforce_quota(binding, unscheduled, stored, observed, environment, &mut placed).await;
        }
        binding.spec.resource.uid = uid;
        if !binding.spec.clusters.is_empty() {
            queueing::end_recall(binding);
        }

        let is_refused = placed.schedule_result.as_ref().is_some_and(ScheduleResult::is_refusal);
        placed.move_progress = self.track_moves(binding, &ObservedState { is_refused, ..*observed }, environment);
        Ok(placed)
    }

    fn track_moves(
        &self,
        binding: &mut ResourceBinding,
        observed: &ObservedState<'_>,
        environment: &impl PlacementEnvironment,
    ) -> MoveProgress {
        ordinals::adopt(binding, observed);
        let report = self.copy_task(binding, observed).and_then(|task| environment.copy_report(&task));
        let with_data = self.track_data_move(binding, observed, report.as_ref());
        ordinals::assign(binding, &observed.template.object);
        // Work with a run record never returns from a move, because its record has given its share to the new cluster.
        let may_begin = binding.metadata.annotation(keys::RUN_RECORD).is_none() && binding.data_origin().is_none();
        if may_begin || binding.move_record().is_some() { self.track_move(binding, observed) } else { with_data }
    }

    fn run_evictions(
        &self,
        binding: &mut ResourceBinding,
        observed: &ObservedState<'_>,
        environment: &mut impl PlacementEnvironment,
        placed: &mut PlacedBinding,
    ) {
        if environment.closes_evictions() {
            placed.closed_evictions = self.close_evictions(binding, observed);
        }
        let mut pending = self.pending_evictions(binding, observed);
        environment.admit_evictions(observed, &mut pending);
        for eviction in pending {
            if eviction.due > observed.now {
                placed.upcoming_evictions.push(eviction);
            } else {
                environment.on_eviction(&eviction, &self.evict(binding, &eviction, observed));
            }
        }
        placed.task_deadlines = self.task_deadlines(binding, observed);
    }

    async fn measure_overrides(
        &self,
        binding: &mut ResourceBinding,
        observed: &ObservedState<'_>,
        environment: &impl PlacementEnvironment,
    ) {
        let overrides =
            if self.gates.is_on(Gate::FederatedQuotaEnforcement) { environment.overrides() } else { Vec::new() };
        binding.spec.overridden_requests = if overrides.is_empty() {
            BTreeMap::new()
        } else {
            environment.interpret(|| self.requests_after(&overrides, binding, observed)).await
        };
    }

    /// If the scheduled binding exceeds a quota, goes back to its `unscheduled` form, which may still shrink.
    async fn enforce_quota(
        &self,
        binding: &mut ResourceBinding,
        unscheduled: ResourceBinding,
        stored: Option<&ResourceBinding>,
        observed: &ObservedState<'_>,
        environment: &mut impl PlacementEnvironment,
        placed: &mut PlacedBinding,
    ) {
        let old = stored.map(|stored| &stored.spec);
        let Some(cause) = environment.exceeded_quota(old, &binding.spec).await else { return };
        *binding = unscheduled;
        only_shrink(binding, observed.fleet);
        self.measure_overrides(binding, observed, environment).await;
        if let Some(stored) = stored
            && environment.exceeded_quota(old, &binding.spec).await.is_some()
        {
            withhold_edit(binding, stored);
            binding.spec.overridden_requests = environment.interpret(|| self.requests_as_sent(binding, observed)).await;
            placed.withholds_edits = true;
        }
        let message = over_quota(&cause);
        placed.schedule_result = Some(ScheduleResult::Unschedulable { reason: convoy_quota::EXCEEDED, message });
    }
}

/// Schedules the binding, and then applies what the scheduler does not know of: work that has run, and other workloads.
async fn schedule(
    binding: &mut ResourceBinding,
    observed: &ObservedState<'_>,
    environment: &mut impl PlacementEnvironment,
) -> Option<ScheduleResult> {
    let kind = &observed.template.reference;
    let before = convoy_interpreter::runs_once(&kind.api_version, &kind.kind).then(|| binding.spec.clusters.clone());
    companions::unfollow(binding);
    let result = environment.schedule(binding).await;
    if let Some(before) = before.filter(|_| result.is_some()) {
        run_once::correct(binding, &before, observed);
    }
    if companions::follows_workloads(binding) && Claim::on(&binding.metadata).is_some() {
        companions::follow(binding, &environment.workloads(), observed);
    }
    if companions::is_disruption_budget(binding) {
        let labelled = |workload: Arc<ResourceBinding>| (workload.clone(), environment.pod_labels(&workload));
        let workloads: Vec<_> = environment.workloads().into_iter().map(labelled).collect();
        companions::record_covered(binding, &observed.template.object, &workloads);
    }
    result
}
