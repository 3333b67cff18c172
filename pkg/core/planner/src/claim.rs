//! Chooses the policy that claims a template, and decides whether that policy takes effect now.

use std::sync::Arc;

use convoy_api::{
    GroupVersionKind, Metadata, ObjectMeta, OverridePolicy, PropagationPolicy, ResourceBinding, ResourceSelector,
    TemplateId, keys,
};
use convoy_features::Gate;
use convoy_policy::{
    Activation, Candidate, Claim, Scope, activation, choose_policy, missing_override, selection, user_hash,
};

use crate::Planner;

#[derive(Clone)]
pub struct Claimed {
    pub holder: Option<Candidate>,
    /// The template's metadata with the holder's marks, or with none.
    pub marked: ObjectMeta,
    /// The policy that the holder has just preempted. It still selects the template.
    pub preempted: Option<Claim>,
    /// The best policy, and the reason why it cannot be applied yet.
    pub waiting: Option<(Claim, String)>,
    /// Whether the template already had some policy's marks.
    pub(crate) was_marked: bool,
    activation: Activation,
}

impl Claimed {
    pub fn claim(&self) -> Option<Claim> {
        self.holder.as_ref().map(|holder| Claim::by(&holder.policy))
    }

    /// The holder lacks an override that it depends on, so nothing may be sent to members.
    pub fn is_blocked(&self) -> bool {
        self.waiting.as_ref().is_some_and(|(policy, _)| Some(policy) == self.claim().as_ref())
    }

    /// The holder, if its present spec is to reach the binding.
    pub(crate) fn acting_policy(&self) -> Option<&PropagationPolicy> {
        let holder = self.holder.as_ref().filter(|_| self.activation == Activation::Active && !self.is_blocked());
        holder.map(|holder| &*holder.policy)
    }
}

impl Planner {
    /// Returns the policies that select the template at a version which the hub `serves`. A wildcard selects it at
    /// `preferred_version`.
    pub fn candidates(
        &self,
        id: &TemplateId,
        meta: &ObjectMeta,
        policies: &[Arc<PropagationPolicy>],
        preferred_version: &str,
        serves: impl Fn(&GroupVersionKind) -> bool,
    ) -> Vec<Candidate> {
        let candidate = |policy: &Arc<PropagationPolicy>| {
            let usable = |selector: &ResourceSelector, kind: &GroupVersionKind| {
                let is_skipped = if Scope::names_an_add_on(&policy.metadata, selector) {
                    self.scope.skips_in_any_namespace(kind, meta)
                } else {
                    self.scope.skips(kind, meta)
                };
                !is_skipped && (selector.is_wildcard() || serves(kind))
            };
            Some(Candidate {
                selection: selection(policy, id, meta, preferred_version, usable)?,
                policy: policy.clone(),
            })
        };
        policies.iter().filter_map(candidate).collect()
    }

    /// `find_override` takes a namespace, which is empty for a cluster policy, and a name.
    pub fn claim(
        &self,
        meta: &ObjectMeta,
        content_hash: &str,
        candidates: &[Candidate],
        binding: Option<&ResourceBinding>,
        find_override: impl Fn(&str, &str) -> Option<Arc<OverridePolicy>>,
    ) -> Claimed {
        let held_by = Claim::on(meta);
        let incumbent =
            choose_policy(candidates, held_by.as_ref(), false).filter(|kept| Some(Claim::by(&kept.policy)) == held_by);
        let waits = |candidate: &Candidate| {
            let name = missing_override(&candidate.policy, &find_override)?;
            Some((
                Claim::by(&candidate.policy),
                format!("it waits for the override policy {name} of dependentOverrides"),
            ))
        };
        let best = choose_policy(candidates, held_by.as_ref(), self.gates.is_on(Gate::PropagationPolicyPreemption));
        let holder = best.filter(|best| waits(best).is_none()).or(incumbent);
        let waiting = holder.and_then(waits).or_else(|| waits(best?));

        let claim = holder.map(|holder| Claim::by(&holder.policy));
        let (mut marked, mut state) = (meta.clone(), Activation::Active);
        Claim::mark(claim.as_ref(), &mut marked);
        marked.set_annotation(keys::DORMANT_HASH, None);
        if let Some(holder) = holder {
            let hash = user_hash(meta, content_hash);
            state = activation(&holder.policy, meta, &hash, binding);
            let needs_hash = match state {
                Activation::Active => false,
                Activation::Dormant => true,
                Activation::Unchanged => {
                    holder.selection.kind.kind == "Secret"
                        && (claim != held_by || meta.annotation(keys::DORMANT_HASH).is_some())
                }
            };
            marked.set_annotation(keys::DORMANT_HASH, needs_hash.then_some(&hash));
        }
        let was_marked = held_by.is_some();
        let preempted = held_by.filter(|before| incumbent.is_some() && Some(before) != claim.as_ref());
        Claimed { holder: holder.cloned(), marked, preempted, waiting, was_marked, activation: state }
    }
}
