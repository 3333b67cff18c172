//! The order of a reconcile, from a template's claim to its Works.
//!
//! The hub, `convoyctl plan` and the crash simulation all run [`Planner::reconcile`], so they cannot disagree about that
//! order. They differ only in their [`Environment`]: the hub writes to its API server, a preview collects a report, and
//! the simulation stores into memory and dies between writes.

use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use convoy_api::{Cluster, CopyTask, ResourceBinding, Tenancy, Work};
use convoy_scheduler::Fleet;
use jiff::Timestamp;

use crate::{
    Bound, Claimed, Limits, ObservedState, PinnedRevisions, PlacedBinding, PlacementEnvironment, Planner, Proposal,
    Recovery, Refusal, RolloutState, ScheduleResult, Search, Template, WorkInputs, WorkPlan, abandoned_works,
};

/// What the reconcile of one template reads and writes. The methods are in the order in which they are called.
#[expect(async_fn_in_trait, reason = "each caller names its own type, so the compiler knows whether it is Send")]
pub trait Environment: PlacementEnvironment {
    type Error;
    type Template: Borrow<Template>;

    fn now(&self) -> Timestamp;
    fn new_id() -> String;
    fn fleet(&self) -> Arc<Fleet>;
    /// The template's stored binding.
    fn binding(&self) -> Option<Arc<ResourceBinding>>;
    /// The template's stored Works.
    fn works(&self) -> Vec<Arc<Work>>;

    /// What the Tenant of the template's namespace allows.
    fn tenancy(&self) -> Option<Tenancy> {
        None
    }

    /// Runs [`Planner::claim`]. Returns `None` if the template is not at hand in the version that its policy names.
    fn choose_policy(&mut self) -> Option<Claimed>;

    async fn store_claim(&mut self, claimed: &Claimed) -> Result<(), Self::Error>;

    /// The bindings of the workloads that depend on the template.
    fn parents(&self) -> Vec<Arc<ResourceBinding>> {
        Vec::new()
    }

    /// Whether the template is a Namespace that is copied to every member.
    fn goes_everywhere(&self) -> bool {
        false
    }

    /// Ends the reconcile of a template that nothing sends anywhere, by deleting these Works.
    async fn leave_unpropagated(&mut self, claimed: &Claimed, removals: Vec<Arc<Work>>) -> Result<(), Self::Error>;

    /// The template as it is after [`Self::store_claim`].
    fn template(&self) -> Self::Template;

    /// The template's stored rollout, with the revisions that it still uses.
    fn rollout_state(&self) -> Option<RolloutState> {
        None
    }

    /// Whether the last attempt to schedule the binding found no cluster.
    fn was_refused(&self) -> bool {
        false
    }

    /// Reports why no binding can be made, and returns the error that ends the reconcile. The Works stay as they are.
    async fn report_failure(&mut self, template: &Template, claimed: &Claimed, failure: BindFailure) -> Self::Error;

    /// Returns the binding as it was stored. Admission may have changed it, so `placed` may be corrected.
    async fn store_binding(
        &mut self,
        claimed: &Claimed,
        bound: Bound,
        placed: &mut PlacedBinding,
    ) -> Result<Arc<ResourceBinding>, Self::Error>;

    /// Has the copier run this task in the background, in place of any earlier one for the template.
    fn run_copy(&mut self, _task: Option<&CopyTask>) {}

    /// Runs [`Planner::stage`] and stores its result, if a rollout policy selects the template.
    async fn advance_rollout(&mut self, _: &ResourceBinding, _: &ObservedState<'_>) -> Result<(), Self::Error> {
        Ok(())
    }

    /// The revision that each cluster is to run, of the template itself or of a workload that depends on it.
    async fn pinned_revisions(
        &mut self,
        _: &Template,
        _parents: &[Arc<ResourceBinding>],
    ) -> Result<PinnedRevisions, Self::Error> {
        Ok(PinnedRevisions::default())
    }

    /// Looks in these members for a copy that has no Work.
    async fn search_for_copies(&mut self, _clusters: &[&Arc<Cluster>]) -> Search {
        Search::default()
    }

    /// The clusters in which a workload that needs the template still has a Work.
    fn needed_in(
        &self,
        _: Option<&ResourceBinding>,
        _parents: &[Arc<ResourceBinding>],
        _: &[Arc<Work>],
    ) -> BTreeSet<String> {
        BTreeSet::new()
    }

    /// Checks that the authors could have written the object on the hub, and that they may use its namespace in the cluster.
    async fn authorize(&mut self, _cluster: &str, _: Proposal) -> Result<(), Refusal> {
        Ok(())
    }

    async fn store_works(&mut self, planned: PlannedWorks<'_>) -> Result<(), Self::Error>;
}

/// Why a template cannot be given a current binding.
#[derive(Debug, thiserror::Error)]
pub enum BindFailure {
    #[error(transparent)]
    Uninterpretable(convoy_interpreter::Error),
    /// The policy names a PriorityClass that does not exist.
    #[error("{0}")]
    MissingPriorityClass(String),
    #[error("cannot read a ResourceClaimTemplate that its pods name: {0}")]
    UnreadClaimTemplate(String),
}

/// The last decision of a reconcile, with what it was made from.
pub struct PlannedWorks<'a> {
    pub plan: WorkPlan,
    pub claimed: &'a Claimed,
    pub schedule_result: Option<ScheduleResult>,
    pub observed: &'a ObservedState<'a>,
    pub inputs: &'a WorkInputs<'a>,
}

impl Planner {
    /// Takes one template from its claim to its Works.
    ///
    /// The process may die between any two writes. Each step is planned from stored objects, so the next reconcile
    /// resumes where this one stopped.
    pub async fn reconcile<E: Environment>(&self, environment: &mut E) -> Result<(), E::Error> {
        // 1. Choose the template's policy, and mark the template as claimed by it.
        let Some(claimed) = environment.choose_policy() else { return Ok(()) };
        environment.store_claim(&claimed).await?;
        let parents = environment.parents();
        let goes_everywhere = environment.goes_everywhere();
        let is_new = environment.binding().is_none();
        if is_new && claimed.holder.is_none() && parents.is_empty() && !goes_everywhere {
            let removals = abandoned_works(&environment.works(), &environment.fleet(), false);
            return environment.leave_unpropagated(&claimed, removals).await;
        }

        // 2. Copy the policy into the binding, and give the binding its clusters. Data is copied only for a phase that
        // the stored binding records.
        let template = environment.template();
        let template = template.borrow();
        let (binding, placed) = self.sync_binding(template, &claimed, &parents, environment).await?;
        let binding = binding.as_deref();
        let is_refused = placed.schedule_result.as_ref().is_some_and(ScheduleResult::is_refusal);
        let mut is_blocked = claimed.is_blocked() || placed.withholds_edits;
        let copy_task = binding.filter(|it| it.data_move().is_some()).and_then(|binding| {
            let (works, fleet) = (environment.works(), environment.fleet());
            let observed = ObservedState { template, works: &works, fleet: &fleet, is_refused, now: environment.now() };
            self.copy_task(binding, &observed)
        });
        environment.run_copy(copy_task.as_ref());

        // 3. Decide which revision each cluster gets. If that fails, the stored rollout still stands, so the Works are
        // synced all the same and scaling and failover go on. With no stored rollout, an edit must wait.
        let mut staged = Ok(());
        if let Some(binding) = binding
            && !is_blocked
        {
            let (works, fleet) = (environment.works(), environment.fleet());
            let observed = ObservedState { template, works: &works, fleet: &fleet, is_refused, now: environment.now() };
            staged = environment.advance_rollout(binding, &observed).await;
            is_blocked = staged.is_err() && environment.rollout_state().is_none() && !works.is_empty();
        }
        let pins = environment.pinned_revisions(template, &parents).await?;

        // 4. Render the Works, and hold back the removals that are not yet safe. The search and the plan must see the
        // same Works, or a restart could be allowed although no search was made for it.
        let (works, fleet) = (environment.works(), environment.fleet());
        let mut observed = ObservedState { template, works: &works, fleet: &fleet, is_refused, now: environment.now() };
        let mut search = Search::default();
        if let Some(binding) = binding {
            let is_imported = binding.spec.queue.as_ref().is_some_and(|queue| queue.imported);
            let clusters = self.clusters_to_search(binding, &observed, is_new && claimed.was_marked || is_imported);
            if !clusters.is_empty() {
                search = environment.search_for_copies(&clusters).await;
                observed.now = environment.now();
            }
        }
        let (overrides, needed_in) = (environment.overrides(), environment.needed_in(binding, &parents, &works));
        let mut limits = Limits {
            tenancy: binding.map_or_else(|| environment.tenancy(), |it| it.spec.tenancy.clone()),
            ..Limits::default()
        };
        let unlimited = WorkInputs {
            binding,
            overrides: &overrides,
            needed_in: &needed_in,
            goes_everywhere,
            is_blocked,
            pins: &pins,
            limits: &Limits::default(),
        };
        // A cluster whose new manifest is more than its authors may write keeps what it has. That can change the steps of
        // a move, so the Works are planned again.
        let mut plan = loop {
            let inputs = WorkInputs { limits: &limits, ..unlimited };
            let plan = environment.interpret(|| self.next_works(&observed, &inputs, &search, E::new_id)).await;
            let refused = self.authorize(&plan, &observed, &inputs, &parents, environment).await;
            if refused.is_empty() {
                break plan;
            }
            limits.refused.extend(refused);
        };
        if let Some(report) = copy_task.and_then(|task| environment.copy_report(&task)) {
            crate::data_move::add_report(&mut plan.held, &report);
        }
        let inputs = WorkInputs { limits: &limits, ..unlimited };
        let schedule_result = placed.schedule_result;
        let planned = PlannedWorks { plan, claimed: &claimed, schedule_result, observed: &observed, inputs: &inputs };
        environment.store_works(planned).await.and(staged)
    }

    /// Gives no binding where nothing calls for one, as for a Namespace that no policy selects.
    async fn sync_binding<E: Environment>(
        &self,
        template: &Template,
        claimed: &Claimed,
        parents: &[Arc<ResourceBinding>],
        environment: &mut E,
    ) -> Result<(Option<Arc<ResourceBinding>>, PlacedBinding), E::Error> {
        let stored = environment.binding();
        let rollout_state = environment.rollout_state();
        let bind = || {
            let mut bound = self.bind(template, claimed, parents, stored.as_deref(), E::new_id)?;
            // Clusters that still run an earlier revision need that revision's dependencies.
            if let (Some(Bound { binding, .. }), Some(rollout_state)) = (&mut bound, &rollout_state) {
                let needs = self.needs(template, binding)?;
                rollout_state.keep_dependencies(binding, &needs);
            }
            Ok(bound)
        };
        let mut bound = match environment.interpret(bind).await {
            Ok(Some(bound)) => bound,
            Ok(None) => return Ok((None, PlacedBinding::default())),
            Err(cause) => {
                return Err(environment.report_failure(template, claimed, BindFailure::Uninterpretable(cause)).await);
            }
        };
        crate::authors::confine(&mut bound.binding, environment.tenancy());

        let (works, fleet) = (environment.works(), environment.fleet());
        let is_refused = environment.was_refused();
        let observed = ObservedState { template, works: &works, fleet: &fleet, is_refused, now: environment.now() };
        match self.place_binding(claimed, &mut bound.binding, stored.as_deref(), &observed, environment).await {
            Ok(mut placed) => Ok((Some(environment.store_binding(claimed, bound, &mut placed).await?), placed)),
            Err(failure) => Err(environment.report_failure(template, claimed, failure).await),
        }
    }

    /// Returns the clusters that are newly refused their planned manifest.
    async fn authorize<E: Environment>(
        &self,
        plan: &WorkPlan,
        observed: &ObservedState<'_>,
        inputs: &WorkInputs<'_>,
        parents: &[Arc<ResourceBinding>],
        environment: &mut E,
    ) -> Vec<(String, Refusal)> {
        let mut refused = Vec::new();
        let Some(binding) = inputs.binding else { return refused };
        for work in plan.writes.iter().filter(|work| !inputs.limits.refused.contains_key(work.cluster())) {
            for proposal in environment.interpret(|| self.proposals(work, binding, parents, observed)).await {
                if let Err(refusal) = environment.authorize(work.cluster(), proposal).await {
                    refused.push((work.cluster().to_owned(), refusal));
                    break;
                }
            }
        }
        refused
    }

    /// Adopting a forgotten copy, or allowing a restart, comes before any other step.
    fn next_works(
        &self,
        observed: &ObservedState<'_>,
        inputs: &WorkInputs<'_>,
        search: &Search,
        new_id: fn() -> String,
    ) -> WorkPlan {
        match self.recover(observed, inputs, search, new_id) {
            Recovery::First(plan) => plan,
            Recovery::Waiting(held) => {
                let mut plan = self.works(observed, inputs, new_id);
                plan.held.retain(|copy| held.iter().all(|waiting| waiting.cluster_name != copy.cluster_name));
                plan.held.extend(held);
                plan
            }
        }
    }
}

/// Gives the result of [`Planner::reconcile`] with no async runtime, for an [`Environment`] that never waits.
///
/// # Panics
/// If the environment does wait.
pub fn without_waiting<T>(reconciling: impl Future<Output = T>) -> T {
    match pin!(reconciling).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => unreachable!("this environment answers from memory"),
    }
}
