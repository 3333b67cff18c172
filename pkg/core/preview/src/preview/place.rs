//! One template's claim and binding.

use std::sync::Arc;

use convoy_api::{Metadata, ResourceBinding, TemplateId, names};
use convoy_planner::{Claimed, ScheduleInputs, ScheduleResult};

use super::{Bindings, Run};
use crate::index::{Groups, Index};
use crate::reasons::{ClusterReason, failed_terms, reasons};
use crate::why::not_scheduled_here;

pub(super) struct Placing {
    pub claimed: Claimed,
    pub parents: Vec<Arc<ResourceBinding>>,
    pub error: Option<String>,
    pub notes: Vec<String>,
    pub explanation: Vec<ClusterReason>,
}

/// Permanent ids are bookkeeping, which a preview leaves out.
pub(super) fn no_id() -> String {
    "preview".to_owned()
}

impl Run<'_> {
    pub(super) fn place(&self, id: &TemplateId, bindings: &mut Bindings, groups: &mut Groups) -> Placing {
        let (planner, world, stored) = (self.planner, self.world, &self.world.templates[id]);
        let (template, existing) = (&stored.template, bindings.get(id).cloned());
        let policies = self.policies.covering(id);
        let candidates = planner.candidates(id, &template.meta, &policies, |kind| world.served.contains(kind));
        let find_override = |namespace: &str, name: &str| world.find_override(namespace, name);
        let claimed =
            planner.claim(&template.meta, &stored.content_hash, &candidates, existing.as_deref(), find_override);
        let mut placing =
            Placing { claimed, parents: Vec::new(), error: None, notes: Vec::new(), explanation: Vec::new() };

        let selected = placing.claimed.holder.as_ref().map(|holder| &holder.selection.kind.api_version);
        if let Some(version) = selected.filter(|version| **version != template.reference.api_version) {
            placing.error = Some(format!("its policy sends it as {version}; give it in that version to preview it"));
            return placing;
        }
        match planner.bind(template, &placing.claimed, &[], existing.as_deref(), no_id) {
            Ok(Some(bound)) => {
                let mut binding = bound.binding;
                existing.iter().for_each(|old| groups.leave(id, old));
                if placing.claimed.holder.is_some() {
                    let peers = groups.peers_of(&binding);
                    self.schedule(&mut binding, &peers.inputs(&self.fleet, self.now), &mut placing);
                }
                groups.join(id, &binding);
                bindings.insert(id.clone(), Arc::new(binding));
            }
            Ok(None) => {}
            Err(error) => placing.error = Some(error.to_string()),
        }
        placing
    }

    fn schedule(&self, binding: &mut ResourceBinding, inputs: &ScheduleInputs<'_>, placing: &mut Placing) {
        let decision = self.options.explain.then(|| self.planner.explain(binding, inputs));
        let twin = with_other_tie_order(binding);
        match self.planner.schedule(binding, inputs) {
            Some(ScheduleResult::Scheduled { .. }) => {}
            Some(ScheduleResult::Unschedulable { message, .. }) => placing.error = Some(message),
            None => {
                placing.error = Some(not_scheduled_here(binding, self.planner));
                return;
            }
        }
        if let Some(decision) = decision {
            placing.notes.extend(failed_terms(&decision));
            placing.explanation = reasons(decision, if placing.error.is_some() { &[] } else { &binding.spec.clusters });
        }
        if let Some(mut twin) = twin.filter(|_| placing.error.is_none()) {
            self.planner.schedule(&mut twin, inputs);
            if twin.spec.clusters != binding.spec.clusters {
                placing.notes.push("clusters tie for a replica; the uid that the hub assigns may swap them".to_owned());
            }
        }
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

/// Ties go by whether the hash of the template's uid is odd, and having no uid yet counts as even.
fn with_other_tie_order(binding: &ResourceBinding) -> Option<ResourceBinding> {
    if !binding.spec.resource.uid.is_empty() || !binding.spec.is_divided() {
        return None;
    }
    let mut twin = binding.clone();
    let other = ["0", "1"].into_iter().find(|uid| names::fnv1a(uid) % 2 == 1)?;
    other.clone_into(&mut twin.spec.resource.uid);
    Some(twin)
}
