//! Answers the pipeline's questions about one template from the snapshot, and notes what it decides.

use std::collections::BTreeSet;
use std::sync::Arc;

use convoy_api::{BindingSpec, OverridePolicy, READY, ResourceBinding, ResourceList, TemplateId, Work};
use convoy_features::Gate;
use convoy_planner::{
    BindFailure, Bound, Cause, Claimed, Environment, ObservedState, PendingEviction, PlacedBinding,
    PlacementEnvironment, PlannedWorks, PriorityClass, ScheduleInputs, ScheduleResult, Template, is_mostly_down,
};
use convoy_scheduler::{Assumed, Demand, Fleet, gains};
use jiff::Timestamp;

use super::reconcile::Reconciled;
use super::{Bindings, Run};
use crate::estimates::HubEstimator;
use crate::index::Groups;
use crate::reasons::{failed_terms, reasons};
use crate::snapshot::is_namespace;
use crate::why::not_scheduled_here;

pub(super) struct SnapshotEnvironment<'a> {
    pub run: &'a Run<'a>,
    pub id: &'a TemplateId,
    /// The bindings as the preview has placed them so far.
    pub bindings: &'a mut Bindings,
    pub groups: &'a Groups,
    /// The pods that the preview has added to each cluster so far.
    pub planned: &'a mut Assumed,
    pub result: Reconciled,
}

impl<'a> Environment for SnapshotEnvironment<'a> {
    type Error = String;
    type Template = &'a Template;

    fn now(&self) -> Timestamp {
        self.run.now
    }

    /// Permanent ids are bookkeeping, which a preview leaves out.
    fn new_id() -> String {
        "preview".to_owned()
    }

    fn fleet(&self) -> Arc<Fleet> {
        self.run.fleet.clone()
    }

    fn binding(&self) -> Option<Arc<ResourceBinding>> {
        self.bindings.get(self.id).cloned()
    }

    fn works(&self) -> Vec<Arc<Work>> {
        self.run.snapshot.works_of(self.id).to_vec()
    }

    fn choose_policy(&mut self) -> Option<Claimed> {
        let claimed = &self.result.claimed;
        if let Some(holder) = &claimed.holder
            && let version = &holder.selection.kind.api_version
            && *version != self.template().reference.api_version
        {
            self.result.error =
                Some(format!("its policy sends it as {version}; give it in that version to preview it"));
            return None;
        }
        Some(claimed.clone())
    }

    async fn store_claim(&mut self, _: &Claimed) -> Result<(), String> {
        Ok(())
    }

    fn parents(&self) -> Vec<Arc<ResourceBinding>> {
        self.result.parents.clone()
    }

    fn goes_everywhere(&self) -> bool {
        is_namespace(self.id) && self.run.planner.scope.copies_namespace(&self.template().meta)
    }

    async fn leave_unpropagated(&mut self, _: &Claimed, removals: Vec<Arc<Work>>) -> Result<(), String> {
        self.result.plan.removals = removals;
        Ok(())
    }

    fn template(&self) -> &'a Template {
        &self.run.snapshot.templates[self.id].template
    }

    async fn report_failure(&mut self, _: &Template, _: &Claimed, failure: BindFailure) -> String {
        failure.to_string()
    }

    async fn store_binding(
        &mut self,
        claimed: &Claimed,
        Bound { binding, disagreements }: Bound,
        placed: &mut PlacedBinding,
    ) -> Result<Arc<ResourceBinding>, String> {
        let result = &mut self.result;
        if let Some(given) = &binding.spec.schedule_priority {
            result.notes.push(format!("it is scheduled with priority {}", given.priority));
        }
        result.notes.extend(placed.missing_priority.take());
        if binding.spec.queue.is_some() && self.run.snapshot.works_of(self.id).is_empty() {
            result.notes.push("it goes through the job queue, where other jobs may be ahead of it".to_owned());
        }
        for PendingEviction { cluster, cause, due } in &placed.upcoming_evictions {
            result.notes.push(format!("it will be evicted from {cluster} at {due:.0}: {}", describe(*cause)));
        }
        for setting in disagreements {
            result.notes.push(format!("the workloads that need it disagree: {setting}"));
        }
        match &placed.schedule_result {
            _ if claimed.holder.is_none() => {}
            Some(ScheduleResult::Scheduled { .. }) => {}
            Some(ScheduleResult::Unschedulable { reason, message }) => {
                result.exceeds_quota = *reason == convoy_quota::EXCEEDED;
                result.error = Some(message.clone());
            }
            None => result.error = Some(not_scheduled_here(&binding, self.run.planner)),
        }
        let before = self.bindings.get(self.id).map_or(&[][..], |old| &old.spec.clusters);
        for (cluster, replicas) in
            gains(before, &binding.spec).filter(|_| self.run.planner.scheduling.overcommit_protection)
        {
            Demand::assumed(&binding.spec, replicas).add_to(self.planned.entry(cluster.to_owned()).or_default(), 1);
        }
        let binding = Arc::new(binding);
        self.bindings.insert(self.id.clone(), binding.clone());
        Ok(binding)
    }

    fn tenancy(&self) -> Option<convoy_api::Tenancy> {
        self.run.snapshot.tenancy_of(self.id)
    }

    /// Once a move is over, only a parent that rests at zero replicas has Works beyond its clusters.
    fn needed_in(
        &self,
        _: Option<&ResourceBinding>,
        parents: &[Arc<ResourceBinding>],
        _: &[Arc<Work>],
    ) -> BTreeSet<String> {
        let resting = parents.iter().filter(|parent| parent.spec.clusters.is_empty());
        let works = resting.flat_map(|parent| self.run.snapshot.works_of(&TemplateId::from(&parent.spec.resource)));
        works.map(|work| work.cluster().to_owned()).collect()
    }

    /// The hub would take the planned step and reconcile again. A preview skips to where those steps end.
    async fn store_works(&mut self, planned: PlannedWorks<'_>) -> Result<(), String> {
        self.result.held = planned.plan.held;
        let binding = planned.inputs.binding;
        if let Some(author) = binding.and_then(|binding| convoy_api::Author::restricted(&binding.metadata)) {
            self.result.notes.push(format!("a change is sent only if {} could write it on the hub", author.username));
        }
        self.result.plan = self.run.planner.final_works(planned.observed, planned.inputs, Self::new_id);
        Ok(())
    }
}

fn describe(cause: Cause) -> &'static str {
    match cause {
        Cause::Taint => "it does not tolerate a NoExecute taint there",
        Cause::Application => "it has been unhealthy there for too long",
    }
}

impl PlacementEnvironment for SnapshotEnvironment<'_> {
    async fn schedule(&mut self, binding: &mut ResourceBinding) -> Option<ScheduleResult> {
        let planner = self.run.planner;
        let peers = self.groups.peers_of(binding);
        let estimator = HubEstimator::new(self.run.snapshot, self.planned);
        let assumed = Some(&*self.planned);
        let inputs =
            ScheduleInputs { estimator: Some(&estimator), assumed, ..peers.inputs(&self.run.fleet, self.run.now) };
        let decision = self.run.options.explain.then(|| planner.explain(binding, &inputs));
        let twin = with_other_tie_order(binding);
        let result = planner.schedule(binding, &inputs)?;
        if let Some(decision) = decision {
            self.result.notes.extend(failed_terms(&decision));
            self.result.is_accurate = estimator.is_accurate();
            self.result.explanation = reasons(decision, if result.is_refusal() { &[] } else { &binding.spec.clusters });
        }
        if let Some(mut twin) = twin
            && !result.is_refusal()
        {
            planner.schedule(&mut twin, &inputs);
            if twin.spec.clusters != binding.spec.clusters {
                self.result
                    .notes
                    .push("clusters tie for a replica; the uid that the hub assigns may swap them".to_owned());
            }
        }
        Some(result)
    }

    fn overrides(&self) -> Vec<Arc<OverridePolicy>> {
        self.run.overrides.covering(self.id)
    }

    fn workloads(&self) -> Vec<Arc<ResourceBinding>> {
        let neighbours = self.bindings.iter().filter(|(id, _)| id.namespace == self.id.namespace);
        neighbours.map(|(_, binding)| binding).filter(|binding| binding.spec.is_workload()).cloned().collect()
    }

    fn pod_labels(&self, workload: &ResourceBinding) -> Option<convoy_api::Labels> {
        let stored = self.run.snapshot.templates.get(&TemplateId::from(&workload.spec.resource))?;
        Some(convoy_planner::pod_labels(&stored.template.object))
    }

    fn priority_class(&self, name: &str) -> Option<PriorityClass> {
        self.run.snapshot.priority_classes.get(name).copied()
    }

    async fn claim_template(&self, name: &str) -> Result<Option<serde_json::Value>, String> {
        let id = TemplateId::new("resource.k8s.io/v1", "ResourceClaimTemplate", &self.id.namespace, name);
        Ok(self.run.snapshot.templates.get(&id).map(|stored| stored.template.object.clone()))
    }

    fn admit_evictions(&mut self, _: &ObservedState<'_>, pending: &mut Vec<PendingEviction>) {
        // Clusters that are written by hand for an offline plan have no conditions, and must not count as down.
        let fleet = &self.run.fleet;
        let is_down = || fleet.clusters().any(|cluster| cluster.condition(READY).is_some()) && is_mostly_down(fleet);
        let is_braked = |eviction: &PendingEviction| eviction.cause == Cause::Taint && is_down();
        if pending.iter().any(is_braked) {
            self.result.notes.push("it is not evicted while more than half of the clusters are not Ready".to_owned());
            pending.retain(|eviction| !is_braked(eviction));
        }
    }

    fn on_eviction(&mut self, eviction: &PendingEviction, result: &Result<bool, String>) {
        let (cluster, why) = (&eviction.cluster, describe(eviction.cause));
        match result {
            Ok(true) => self.result.notes.push(format!("it is evicted from {cluster}: {why}")),
            Ok(false) if eviction.cause == Cause::Application => {
                self.result.notes.push(format!("it is evicted from {cluster} once that cluster confirms that {why}"));
            }
            Ok(false) => {}
            Err(problem) => self.result.notes.push(format!("it cannot be evicted from {cluster}: {problem}")),
        }
    }

    fn has_quota(&self) -> bool {
        self.run.planner.gates.is_on(Gate::FederatedQuotaEnforcement)
            && self.run.snapshot.quotas.contains_key(&self.id.namespace)
    }

    async fn exceeded_quota(&mut self, old: Option<&BindingSpec>, new: &BindingSpec) -> Option<String> {
        let growth = convoy_quota::growth(old, new);
        if growth.is_empty() {
            return None;
        }
        let mut used = ResourceList::new();
        for (_, binding) in self.bindings.iter().filter(|(id, _)| id.namespace == self.id.namespace) {
            convoy_quota::add(&mut used, &convoy_quota::usage(&binding.spec), 1);
        }
        convoy_quota::refusal(self.run.snapshot.quotas.get(&self.id.namespace)?.values(), &used, &growth)
    }
}

/// Ties are settled by the template's uid. For a template that has none yet, this gives the binding with its ties reversed.
fn with_other_tie_order(binding: &ResourceBinding) -> Option<ResourceBinding> {
    if !binding.spec.resource.uid.is_empty() || !binding.spec.is_divided() {
        return None;
    }
    let mut twin = binding.clone();
    convoy_scheduler::LAST_NAME_WINS.clone_into(&mut twin.spec.resource.uid);
    Some(twin)
}
