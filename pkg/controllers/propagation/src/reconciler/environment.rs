//! Answers the pipeline's questions about one template from the hub's caches, and makes its writes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use convoy_api::{
    Cluster, CopyTask, Labels, Metadata, OverridePolicy, ResourceBinding, TemplateId, Tenancy, Work, keys,
};
use convoy_planner::{
    BindFailure, Bound, Claimed, Environment, ObservedState, PinnedRevisions, PlacedBinding, PlannedWorks, Proposal,
    ReconcileOutcome, Refusal, RolloutState, ScheduleResult, Search, Sighting, Template,
};
use convoy_policy::members_only;
use convoy_runtime::{Action, Error, Key, Priority, ReconcileError, Regarding, Unstructured};
use convoy_scheduler::Fleet;
use convoy_selector::Subject;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::authors::Checks;
use super::placement::PlacementState;
use super::{BindingReconciler, new_id, restarts};
use crate::cache::Kind;
use crate::metrics;

/// How soon a workload looks again whether its cluster has the configuration that its pods are to restart with.
const CONFIG_RECHECK: Duration = Duration::from_millis(500);

/// The state of one reconcile.
pub(super) struct HubEnvironment<'a> {
    pub reconciler: &'a BindingReconciler,
    pub id: &'a TemplateId,
    pub kind: Arc<Kind>,
    pub document: Arc<Unstructured>,
    /// The binding as it was stored when the reconcile began.
    pub binding: Option<Arc<ResourceBinding>>,
    /// The binding as this reconcile has stored it.
    pub stored_binding: Option<Arc<ResourceBinding>>,
    /// The release that the template belongs to. It is chosen when the binding is stored.
    pub release: Option<TemplateId>,
    pub placement: PlacementState<'a>,
    pub checks: Checks,
    /// See [`PlacedBinding::missing_priority`].
    missing_priority: Option<String>,
    /// The earliest requeue that a step has asked for.
    pub action: Action,
}

impl<'a> HubEnvironment<'a> {
    pub fn new(
        reconciler: &'a BindingReconciler,
        id: &'a TemplateId,
        kind: Arc<Kind>,
        document: Arc<Unstructured>,
        binding: Option<Arc<ResourceBinding>>,
    ) -> Self {
        Self {
            reconciler,
            id,
            kind,
            document,
            binding,
            stored_binding: None,
            release: None,
            placement: PlacementState::new(),
            checks: Checks::default(),
            missing_priority: None,
            action: Action::await_change(),
        }
    }

    pub fn requeue(&mut self, action: Action) {
        self.action = self.action.or_sooner(action);
    }

    pub fn regarding(&self) -> Regarding {
        Regarding::new(self.kind.store.resource(""), &self.document.meta)
    }

    pub fn subject(&self) -> Subject<'_> {
        let (api_version, id) = (&self.kind.name.api_version, self.id);
        Subject {
            api_version,
            kind: &id.kind,
            namespace: &id.namespace,
            name: &id.name,
            labels: self.document.meta.labels(),
        }
    }

    /// The override policies that may select the template, and whose authors may change it.
    pub fn selected_overrides(&self) -> Vec<Arc<OverridePolicy>> {
        let mut overrides = self.reconciler.cache.indexes.overrides_for(self.id);
        overrides.retain(|policy| !self.checks.ignores(&policy.metadata));
        overrides
    }

    pub fn last_schedule_result(&self) -> Option<ScheduleResult> {
        self.reconciler.outcomes.last_schedule_result(self.id, self.binding.as_ref()?)
    }

    fn claim(&self) -> Claimed {
        let (started, cache, template) = (Instant::now(), &self.reconciler.cache, &self.document);
        let mut policies = cache.indexes.policies_for(self.id);
        policies.retain(|policy| !self.checks.ignores(&policy.metadata));
        let candidates = cache.candidates(self.id, &template.meta, &policies);
        let find_override = |namespace: &str, name: &str| cache.hub.overrides.get(&Key::new(namespace, name));
        let binding = self.binding.as_deref();
        let claimed = cache.planner.claim(&template.meta, &template.content_hash, &candidates, binding, find_override);
        metrics::matched(started);
        claimed
    }

    /// The patch that keeps a claimed webhook configuration or admission policy from acting on the hub, or lets it again.
    /// Kubernetes calls no admission webhook for these kinds, so it is written with the claim.
    fn switch_on_hub(&self, claimed: &Claimed) -> Option<Value> {
        let object = (self.id.group == "admissionregistration.k8s.io").then(|| self.document.value());
        let object = object.filter(members_only::has_match_conditions)?;
        let system = self.reconciler.cache.hub.namespaces.get(&Key::new("", keys::SYSTEM_NAMESPACE))?;
        let is_off = members_only::is_for_members_only(&object, &claimed.marked, &system.meta);
        members_only::match_conditions_patch(&object, is_off)
    }

    /// Shows a failure as an event on the template, and in the status of its policy.
    fn report_problem(&self, claimed: &Claimed, reason: &'static str, error: &ReconcileError) {
        if !error.is_stale() {
            self.reconciler.events.recorder.warning(&self.regarding(), reason, error.to_string());
            self.reconciler.outcomes.set_problem(self.id, claimed.claim().map(|policy| (policy, error.to_string())));
        }
    }

    /// Replaces the template's problem with what its best policy waits for, if anything.
    fn report_waiting_policy(&self, claimed: &Claimed) {
        if let Some((policy, why)) = &claimed.waiting {
            let message = format!("{policy} is not applied: {why}");
            self.reconciler.events.recorder.warning(&self.regarding(), "ApplyPolicyFailed", message);
        }
        self.reconciler.outcomes.set_problem(self.id, claimed.waiting.clone());
    }

    /// Reports in the binding's status that the template cannot be interpreted. A binding is created for that if need be.
    async fn record_fault(&mut self, template: &Template, fault: String) -> Result<(), Error> {
        let (reconciler, id) = (self.reconciler, self.id);
        let binding = if let Some(binding) = self.binding.clone() {
            binding
        } else {
            let (key, mut empty) = (reconciler.cache.hub.binding_key(id)?, template.empty_binding(&new_id()));
            empty.metadata.name = Some(key.name.clone());
            reconciler.cache.hub.bindings.create(&key, &empty).await?
        };
        let outcome = ReconcileOutcome {
            schedule_result: self.last_schedule_result(),
            fault: Some(fault),
            held: binding.status.iter().flat_map(|status| status.held_copies.clone()).collect(),
            ..ReconcileOutcome::default()
        };
        self.requeue(reconciler.record_outcome(id, &binding, outcome));
        reconciler.leave_departing_clusters(Some(binding)).await
    }
}

impl Environment for HubEnvironment<'_> {
    type Error = ReconcileError;
    type Template = Template;

    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn new_id() -> String {
        new_id()
    }

    fn fleet(&self) -> Arc<Fleet> {
        self.reconciler.cache.fleet()
    }

    fn binding(&self) -> Option<Arc<ResourceBinding>> {
        self.binding.clone()
    }

    fn works(&self) -> Vec<Arc<Work>> {
        self.reconciler.cache.indexes.works.get(self.id)
    }

    fn tenancy(&self) -> Option<Tenancy> {
        self.reconciler.cache.hub.tenants.tenancy_of(convoy_policy::tenancy::governing_namespace(self.id))
    }

    fn choose_policy(&mut self) -> Option<Claimed> {
        let claimed = self.claim();
        let Some(holder) = claimed.holder.as_ref().filter(|holder| holder.selection.kind != self.kind.name) else {
            return Some(claimed);
        };
        // The template is propagated in the version that its policy names. If that version's cache is not loaded yet,
        // its events will enqueue the template again.
        self.kind = self.reconciler.cache.templates.loaded(&holder.selection.kind)?;
        self.document = self.kind.store.get(&Key::of(&self.document.meta))?;
        Some(self.claim())
    }

    async fn store_claim(&mut self, claimed: &Claimed) -> Result<(), ReconcileError> {
        let meta = &self.document.meta;
        let switch = self.switch_on_hub(claimed);
        if claimed.marked == *meta && switch.is_none() {
            return Ok(());
        }
        let mut patch = switch.unwrap_or_default();
        patch["metadata"] = json!({
            "labels": changes(meta.labels(), claimed.marked.labels()),
            "annotations": changes(meta.annotations(), claimed.marked.annotations()),
        });
        let written = self.kind.store.patch(meta, patch).await.map_err(ReconcileError::from);
        // Claiming a Deployment changes its annotations, which increments `metadata.generation`. The binding and the
        // Works are built from the object that the patch returned, so that they record the new generation.
        self.document = written.inspect_err(|error| self.report_problem(claimed, "ApplyPolicyFailed", error))?;
        tracing::debug!(policy = claimed.claim().map(tracing::field::display), "updated the template's claim");
        self.reconciler.events.record_claim_event(&self.regarding(), claimed);
        Ok(())
    }

    fn parents(&self) -> Vec<Arc<ResourceBinding>> {
        self.reconciler.cache.indexes.parents_of(self.id, self.document.meta.labels())
    }

    fn goes_everywhere(&self) -> bool {
        self.reconciler.goes_everywhere(&self.kind, &self.document)
    }

    async fn leave_unpropagated(&mut self, claimed: &Claimed, removals: Vec<Arc<Work>>) -> Result<(), ReconcileError> {
        tracing::debug!("no policy selects the template, and no workload needs it");
        self.reconciler.tell_releases(self.id, None);
        self.report_waiting_policy(claimed);
        for (_, refusal) in &self.checks.ignored {
            self.reconciler.events.recorder.warning(&self.regarding(), "ApplyPolicyFailed", &refusal.message);
        }
        Ok(self.reconciler.remove_works(&removals).await?)
    }

    fn template(&self) -> Template {
        Template::new(&self.kind.name, &self.document.meta, &self.document.content_hash, self.document.value())
    }

    fn rollout_state(&self) -> Option<RolloutState> {
        let rollouts = &self.reconciler.cache.rollouts;
        rollouts.of(self.id).and_then(|rollout| rollouts.rollout_state(&rollout))
    }

    fn was_refused(&self) -> bool {
        self.last_schedule_result().is_some_and(|result| result.is_refusal())
    }

    async fn report_failure(&mut self, template: &Template, claimed: &Claimed, failure: BindFailure) -> ReconcileError {
        let release = self.choose_release(
            self.binding.as_deref().filter(|it| it.spec.placement.is_some() || !it.spec.required_by.is_empty()),
        );
        self.reconciler.tell_releases(self.id, release.as_ref().map(|it| (it, Sighting::Faulty(failure.to_string()))));
        match failure {
            BindFailure::Uninterpretable(cause) => {
                let error =
                    if cause.needs_edit() { ReconcileError::terminal(cause) } else { ReconcileError::transient(cause) };
                self.report_problem(claimed, "GetReplicasFailed", &error);
                self.record_fault(template, error.to_string()).await.map_or_else(ReconcileError::from, |()| error)
            }
            BindFailure::UnreadClaimTemplate(_) => {
                let error = ReconcileError::transient(failure);
                self.report_problem(claimed, "ApplyPolicyFailed", &error);
                error
            }
            // Creating the PriorityClass enqueues every template whose policy names it.
            BindFailure::MissingPriorityClass(message) => {
                let error = ReconcileError::Terminal(message);
                metrics::applied(self.placement.started, &Err::<(), _>(&error));
                self.report_problem(claimed, "ApplyPolicyFailed", &error);
                error
            }
        }
    }

    async fn store_binding(
        &mut self,
        claimed: &Claimed,
        mut bound: Bound,
        placed: &mut PlacedBinding,
    ) -> Result<Arc<ResourceBinding>, ReconcileError> {
        self.missing_priority = placed.missing_priority.take();
        self.release = self.choose_release(Some(&bound.binding));
        let title = self.release.as_ref().map(|release| convoy_rollout::title(&release.namespace, &release.name));
        bound.binding.metadata.set_annotation(keys::RELEASE, title.as_deref());
        let stored = self.write_binding(bound, placed).await.map_err(ReconcileError::from);
        self.stored_binding = stored.as_ref().ok().cloned();
        metrics::applied(self.placement.started, &stored);
        self.placement.release_locks();
        stored.inspect_err(|error| self.report_problem(claimed, "ApplyPolicyFailed", error))
    }

    fn run_copy(&mut self, task: Option<&CopyTask>) {
        self.reconciler.copier.run(self.id, task.filter(|_| self.reconciler.config.binding));
    }

    async fn advance_rollout(
        &mut self,
        binding: &ResourceBinding,
        observed: &ObservedState<'_>,
    ) -> Result<(), ReconcileError> {
        if self.release.is_some() {
            self.reconciler.delete_own_rollout(self.id).await?;
        } else if self.reconciler.config.binding {
            let action = self.reconciler.advance_rollout(self.id, binding, observed, &self.checks).await?;
            self.requeue(action);
        }
        Ok(())
    }

    async fn pinned_revisions(
        &mut self,
        template: &Template,
        parents: &[Arc<ResourceBinding>],
    ) -> Result<PinnedRevisions, ReconcileError> {
        let mut pins = match Box::pin(self.pins_of_release(template)).await {
            Some(pins) => pins,
            None => self.reconciler.pinned_revisions(self.id, template, parents).await?,
        };
        let cache = &self.reconciler.cache;
        let waiting = pins.await_configuration(&self.works(), &|id| cache.indexes.works.get(id));
        if waiting.iter().any(|cluster| cache.is_ready(cluster)) {
            self.requeue(Action::requeue(Priority::Status, CONFIG_RECHECK));
        }
        Ok(pins)
    }

    async fn search_for_copies(&mut self, clusters: &[&Arc<Cluster>]) -> Search {
        if !self.reconciler.config.binding {
            return Search::default();
        }
        let search = self.reconciler.search_for_copies(self.id, self.kind.store.resource(""), clusters).await;
        if !search.unanswered.is_empty() && !self.works().is_empty() {
            self.requeue(Action::requeue(Priority::Resync, restarts::RETRY));
        }
        search
    }

    fn needed_in(
        &self,
        binding: Option<&ResourceBinding>,
        parents: &[Arc<ResourceBinding>],
        works: &[Arc<Work>],
    ) -> BTreeSet<String> {
        let mut clusters = self.reconciler.cache.indexes.clusters_with_works_of(parents);
        if let Some(binding) = binding {
            clusters.extend(self.reconciler.companions.accompanied_in(self.id, binding, works));
        }
        // The workloads of a release may run a revision that uses this dependency, although their templates no longer do.
        let cache = &self.reconciler.cache;
        let releases = cache
            .releases
            .listing(self.id)
            .into_iter()
            .filter(|_| binding.is_some_and(|it| it.spec.placement.is_none()));
        for state in releases.filter_map(|release| cache.releases.state(&release)) {
            let theirs = state.users_of(self.id).flat_map(|user| cache.indexes.works.get(user));
            clusters.extend(theirs.map(|work| work.cluster().to_owned()));
        }
        if self.id.namespace.is_empty() && self.tenancy().is_some() {
            let objects = &self.reconciler.cache.hub.works_by_destination;
            let has_objects =
                |work: &&Arc<Work>| objects.contains(&[work.metadata.namespace().to_owned(), self.id.name.clone()]);
            clusters.extend(works.iter().filter(has_objects).map(|work| work.cluster().to_owned()));
        }
        clusters
    }

    async fn authorize(&mut self, cluster: &str, proposal: Proposal) -> Result<(), Refusal> {
        Box::pin(self.check(cluster, proposal)).await
    }

    async fn store_works(&mut self, planned: PlannedWorks<'_>) -> Result<(), ReconcileError> {
        let refusal = planned.inputs.limits.refused.values().next().map(|refusal| refusal.message.clone());
        match planned.claimed.claim().zip(refusal.or(self.missing_priority.take())) {
            problem @ Some(_) => self.reconciler.outcomes.set_problem(self.id, problem),
            None => self.report_waiting_policy(planned.claimed),
        }
        self.write_works(planned).await
    }
}

/// Returns the merge patch that turns one map into the other.
fn changes(old: &Labels, new: &Labels) -> Value {
    let changed = old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key));
    changed.map(|key| (key.clone(), json!(new.get(key)))).collect()
}
