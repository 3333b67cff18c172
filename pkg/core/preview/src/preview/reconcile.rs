//! Runs the hub's pipeline for one template of the snapshot.

use std::sync::Arc;

use convoy_api::{HeldCopy, ResourceBinding, TemplateId};
use convoy_features::Gate;
use convoy_planner::{Claimed, WorkPlan, without_waiting};

use super::environment::SnapshotEnvironment;
use super::{Bindings, Run};
use crate::index::Groups;
use crate::reasons::ClusterReason;

/// What the pipeline decided about one template, apart from its binding.
pub(super) struct Reconciled {
    pub claimed: Claimed,
    pub parents: Vec<Arc<ResourceBinding>>,
    /// The Works as they will be once every move is over.
    pub plan: WorkPlan,
    /// The copies that would be held on the way there.
    pub held: Vec<HeldCopy>,
    pub error: Option<String>,
    pub exceeds_quota: bool,
    pub notes: Vec<String>,
    pub explanation: Vec<ClusterReason>,
    /// The room in `explanation` was counted node by node.
    pub is_accurate: bool,
}

impl Run<'_> {
    /// Updates the template's entry in `bindings` and `groups`, as the hub would update its cache.
    pub(super) fn reconcile(
        &self,
        id: &TemplateId,
        parents: Vec<Arc<ResourceBinding>>,
        bindings: &mut Bindings,
        groups: &mut Groups,
        planned: &mut convoy_scheduler::Assumed,
    ) -> Reconciled {
        if let Some(old) = bindings.get(id) {
            groups.leave(id, old);
        }
        let result = Reconciled {
            claimed: self.claim(id, bindings.get(id).map(Arc::as_ref)),
            parents,
            plan: WorkPlan::default(),
            held: Vec::new(),
            error: None,
            exceeds_quota: false,
            notes: Vec::new(),
            explanation: Vec::new(),
            is_accurate: false,
        };
        let mut environment = SnapshotEnvironment { run: self, id, bindings, groups, planned, result };
        let failure = without_waiting(self.planner.reconcile(&mut environment)).err();
        let mut result = environment.result;
        result.error = failure.or(result.error);
        if let Some(new) = bindings.get(id) {
            groups.join(id, new);
        }
        result
    }

    /// The hub schedules the highest priority first, which decides who gets the last of a quota.
    pub(super) fn priority_of(&self, id: &TemplateId) -> i32 {
        if !self.planner.gates.is_on(Gate::PriorityBasedScheduling) {
            return 0;
        }
        let class = self.claim(id, None).holder.and_then(|holder| holder.policy.spec.schedule_priority.clone());
        class.and_then(|class| self.snapshot.priority_classes.get(&class.priority_class_name)).map_or(0, |it| it.value)
    }

    fn claim(&self, id: &TemplateId, binding: Option<&ResourceBinding>) -> Claimed {
        let stored = &self.snapshot.templates[id];
        let meta = &stored.template.meta;
        let policies = self.policies.covering(id);
        let version = &stored.template.reference.api_version;
        let candidates =
            self.planner.candidates(id, meta, &policies, version, |kind| self.snapshot.served.contains(kind));
        let find_override = |namespace: &str, name: &str| self.snapshot.find_override(namespace, name);
        self.planner.claim(meta, &stored.content_hash, &candidates, binding, find_override)
    }
}
