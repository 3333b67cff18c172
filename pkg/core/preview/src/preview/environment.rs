//! Answers the planner's questions about one binding from the snapshot, and notes what it decides.

use convoy_api::{BindingSpec, READY, ResourceBinding, ResourceList, TemplateId, names};
use convoy_features::Gate;
use convoy_planner::{Cause, Environment, PendingEviction, ScheduleResult, is_mostly_down};

use super::{Bindings, Run};
use crate::index::Groups;
use crate::reasons::{ClusterReason, failed_terms, reasons};

pub(super) struct SnapshotEnvironment<'a> {
    pub run: &'a Run<'a>,
    pub id: &'a TemplateId,
    /// As the preview has placed them so far.
    pub bindings: &'a Bindings,
    pub groups: &'a Groups,
    pub notes: Vec<String>,
    pub explanation: Vec<ClusterReason>,
}

pub(super) fn describe(cause: Cause) -> &'static str {
    match cause {
        Cause::Taint => "it does not tolerate a NoExecute taint there",
        Cause::Application => "it has been unhealthy there for too long",
    }
}

impl Environment for SnapshotEnvironment<'_> {
    async fn schedule(&mut self, binding: &mut ResourceBinding) -> Option<ScheduleResult> {
        let planner = self.run.planner;
        let peers = self.groups.peers_of(binding);
        let inputs = peers.inputs(&self.run.fleet, self.run.now);
        let decision = self.run.options.explain.then(|| planner.explain(binding, &inputs));
        let twin = with_other_tie_order(binding);
        let result = planner.schedule(binding, &inputs)?;
        if let Some(decision) = decision {
            self.notes.extend(failed_terms(&decision));
            self.explanation = reasons(decision, if result.is_refusal() { &[] } else { &binding.spec.clusters });
        }
        if let Some(mut twin) = twin
            && !result.is_refusal()
        {
            planner.schedule(&mut twin, &inputs);
            if twin.spec.clusters != binding.spec.clusters {
                self.notes.push("clusters tie for a replica; the uid that the hub assigns may swap them".to_owned());
            }
        }
        Some(result)
    }

    fn priority_class(&self, name: &str) -> Option<i32> {
        self.run.world.priority_classes.get(name).copied()
    }

    fn admit_evictions(&mut self, pending: &mut Vec<PendingEviction>) {
        // Clusters that are written by hand for an offline plan have no conditions, and must not count as down.
        let fleet = &self.run.fleet;
        let is_down = || fleet.clusters().any(|cluster| cluster.condition(READY).is_some()) && is_mostly_down(fleet);
        let is_braked = |eviction: &PendingEviction| eviction.cause == Cause::Taint && is_down();
        if pending.iter().any(is_braked) {
            self.notes.push("it is not evicted while more than half of the clusters are not Ready".to_owned());
            pending.retain(|eviction| !is_braked(eviction));
        }
    }

    fn on_eviction(&mut self, eviction: &PendingEviction, result: &Result<bool, String>) {
        let (cluster, why) = (&eviction.cluster, describe(eviction.cause));
        match result {
            Ok(true) => self.notes.push(format!("it is evicted from {cluster}: {why}")),
            Ok(false) if eviction.cause == Cause::Application => {
                self.notes.push(format!("it is evicted from {cluster} once that cluster confirms that {why}"));
            }
            Ok(false) => {}
            Err(problem) => self.notes.push(format!("it cannot be evicted from {cluster}: {problem}")),
        }
    }

    fn has_quota(&self) -> bool {
        self.run.planner.gates.is_on(Gate::FederatedQuotaEnforcement)
            && self.run.world.quotas.contains_key(&self.id.namespace)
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
        convoy_quota::refusal(self.run.world.quotas.get(&self.id.namespace)?.values(), &used, &growth)
    }
}

/// Ties are settled by whether the hash of the template's uid is odd. A template with no uid yet counts as even, so this
/// gives the binding as it would be with an odd one.
fn with_other_tie_order(binding: &ResourceBinding) -> Option<ResourceBinding> {
    if !binding.spec.resource.uid.is_empty() || !binding.spec.is_divided() {
        return None;
    }
    let mut twin = binding.clone();
    let other = ["0", "1"].into_iter().find(|uid| names::fnv1a(uid) % 2 == 1)?;
    other.clone_into(&mut twin.spec.resource.uid);
    Some(twin)
}
