//! One template's claim and binding.

use std::sync::Arc;

use convoy_api::{Metadata, ResourceBinding, TemplateId};
use convoy_features::Gate;
use convoy_planner::{Claimed, ObservedState, PendingEviction, ScheduleResult, without_waiting};

use super::environment::{SnapshotEnvironment, describe};
use super::{Bindings, Run};
use crate::index::{Groups, Index};
use crate::reasons::ClusterReason;
use crate::why::not_scheduled_here;

pub(super) struct Placing {
    pub claimed: Claimed,
    pub parents: Vec<Arc<ResourceBinding>>,
    pub error: Option<String>,
    pub exceeds_quota: bool,
    pub notes: Vec<String>,
    pub explanation: Vec<ClusterReason>,
}

/// Permanent ids are bookkeeping, which a preview leaves out.
pub(super) fn no_id() -> String {
    "preview".to_owned()
}

impl Run<'_> {
    pub(super) fn place(&self, id: &TemplateId, bindings: &mut Bindings, groups: &mut Groups) -> Placing {
        let template = &self.world.templates[id].template;
        let existing = bindings.get(id).cloned();
        let mut placing = Placing {
            claimed: self.claim(id, existing.as_deref()),
            parents: Vec::new(),
            error: None,
            exceeds_quota: false,
            notes: Vec::new(),
            explanation: Vec::new(),
        };

        let selected = placing.claimed.holder.as_ref().map(|holder| &holder.selection.kind.api_version);
        if let Some(version) = selected.filter(|version| **version != template.reference.api_version) {
            placing.error = Some(format!("its policy sends it as {version}; give it in that version to preview it"));
            return placing;
        }
        match self.planner.bind(template, &placing.claimed, &[], existing.as_deref(), no_id) {
            Ok(Some(bound)) => {
                let mut binding = bound.binding;
                if let Some(old) = &existing {
                    groups.leave(id, old);
                }
                if placing.claimed.holder.is_some() {
                    self.place_binding(id, &mut binding, bindings, groups, &mut placing);
                }
                groups.join(id, &binding);
                bindings.insert(id.clone(), Arc::new(binding));
            }
            Ok(None) => {}
            Err(error) => placing.error = Some(error.to_string()),
        }
        placing
    }

    fn place_binding(
        &self,
        id: &TemplateId,
        binding: &mut ResourceBinding,
        bindings: &Bindings,
        groups: &Groups,
        placing: &mut Placing,
    ) {
        let observed = ObservedState {
            template: &self.world.templates[id].template,
            works: self.world.works_of(id),
            fleet: &self.fleet,
            is_refused: false,
            now: self.now,
        };
        let mut environment =
            SnapshotEnvironment { run: self, id, bindings, groups, notes: Vec::new(), explanation: Vec::new() };
        let stored = bindings.get(id).map(Arc::as_ref);
        let placed =
            without_waiting(self.planner.place_binding(&placing.claimed, binding, stored, &observed, &mut environment));
        placing.notes = environment.notes;
        placing.explanation = environment.explanation;
        let placed = match placed {
            Ok(placed) => placed,
            Err(problem) => {
                placing.error = Some(problem);
                return;
            }
        };
        if let Some(given) = &binding.spec.schedule_priority {
            placing.notes.push(format!("it is scheduled with priority {}", given.priority));
        }
        for PendingEviction { cluster, cause, due } in placed.upcoming_evictions {
            placing.notes.push(format!("it will be evicted from {cluster} at {due:.0}: {}", describe(cause)));
        }
        match placed.schedule_result {
            Some(ScheduleResult::Scheduled { .. }) => {}
            Some(ScheduleResult::Unschedulable { reason, message }) => {
                placing.exceeds_quota = reason == convoy_quota::EXCEEDED;
                placing.error = Some(message);
            }
            None => placing.error = Some(not_scheduled_here(binding, self.planner)),
        }
    }

    /// The hub schedules the highest priority first, which decides who gets the last of a quota.
    pub(super) fn priority_of(&self, id: &TemplateId) -> i32 {
        if !self.planner.gates.is_on(Gate::PriorityBasedScheduling) {
            return 0;
        }
        let class = self.claim(id, None).holder.and_then(|holder| holder.policy.spec.schedule_priority.clone());
        class.and_then(|class| self.world.priority_classes.get(&class.priority_class_name).copied()).unwrap_or(0)
    }

    fn claim(&self, id: &TemplateId, binding: Option<&ResourceBinding>) -> Claimed {
        let (world, stored) = (self.world, &self.world.templates[id]);
        let meta = &stored.template.meta;
        let policies = self.policies.covering(id);
        let candidates = self.planner.candidates(id, meta, &policies, |kind| world.served.contains(kind));
        let find_override = |namespace: &str, name: &str| world.find_override(namespace, name);
        self.planner.claim(meta, &stored.content_hash, &candidates, binding, find_override)
    }

    pub(super) fn attach(
        &self,
        id: &TemplateId,
        placing: &mut Placing,
        parents: &Index<ResourceBinding>,
        bindings: &mut Bindings,
    ) {
        let template = &self.world.templates[id].template;
        placing.parents = parents.parents_of(id, template.meta.labels());
        if placing.parents.is_empty() {
            return;
        }
        match self.planner.bind(template, &placing.claimed, &placing.parents, bindings.get(id).map(Arc::as_ref), no_id)
        {
            Ok(Some(bound)) => {
                let disputed = bound.disagreements.iter();
                placing.notes.extend(disputed.map(|setting| format!("the workloads that need it disagree: {setting}")));
                bindings.insert(id.clone(), Arc::new(bound.binding));
            }
            Ok(None) => {}
            Err(error) => placing.error = Some(error.to_string()),
        }
    }
}
