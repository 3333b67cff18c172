//! What sends the object anywhere: a policy, a workload that needs it, or its being a Namespace.

use convoy_api::{Metadata, PropagationPolicy, TemplateId, keys};
use convoy_planner::Claimed;
use convoy_policy::Claim;

use super::{Case, Diagnosis, Stage, State};
use crate::misses::{UNSELECTED, near_misses, skipped};

impl Case<'_> {
    pub(super) fn examine_policy(&self, diagnosis: &mut Diagnosis) {
        let (planner, snapshot, meta) = (self.planner, self.snapshot, &self.template.meta);
        let mut add = |state, message: String| diagnosis.add(Stage::Policy, state, message);
        if meta.is_terminating() {
            add(State::Blocked, "it is being deleted".to_owned());
        }
        let policies: Vec<_> = snapshot.policies().cloned().collect();
        let version = &self.template.reference.api_version;
        let candidates = planner.candidates(self.id, meta, &policies, version, |kind| snapshot.served.contains(kind));
        let find_override = |namespace: &str, name: &str| snapshot.find_override(namespace, name);
        let claimed =
            planner.claim(meta, &snapshot.templates[self.id].content_hash, &candidates, self.binding, find_override);

        let is_sent_anyway = self.goes_everywhere || !self.parents.is_empty();
        if let Some(holder) = &claimed.holder {
            let (state, message) = self.standing_with(&holder.policy, &claimed);
            add(state, message);
            let holder = Claim::by(&holder.policy);
            let waiting = claimed.waiting.as_ref().map(|(policy, _)| policy);
            let rivals = candidates.iter().map(|candidate| Claim::by(&candidate.policy));
            for rival in rivals.filter(|rival| *rival != holder && Some(rival) != waiting) {
                add(State::Note, format!("{rival} selects it too, but only one policy can hold it"));
            }
        } else if let Some(manager) = self.binding.and_then(|it| it.metadata.label(keys::BINDING_MANAGED_BY)) {
            add(State::Ok, format!("the {manager} of the same name holds it"));
        } else if claimed.waiting.is_none() && !is_sent_anyway {
            if let Some(reason) = skipped(planner, self.template) {
                add(State::Blocked, reason);
            } else {
                let stay =
                    if snapshot.works_of(self.id).is_empty() { "" } else { "; its copies stay, but get no edits" };
                add(State::Blocked, format!("{UNSELECTED}{stay}"));
                for miss in near_misses(snapshot, self.template) {
                    add(State::Note, miss);
                }
            }
        }
        if let Some((policy, why)) = &claimed.waiting {
            let blocks = claimed.is_blocked() || claimed.holder.is_none();
            add(if blocks { State::Blocked } else { State::Note }, format!("{policy} selects it, but {why}"));
        }
        for parent in &self.parents {
            add(State::Ok, format!("required by {}", TemplateId::from(&parent.spec.resource)));
        }
        if self.goes_everywhere {
            add(State::Ok, "a Namespace goes to every member, with no policy".to_owned());
        }
        if claimed.holder.is_none() && !self.parents.is_empty() && self.binding.is_none() {
            add(State::Waiting, "the hub has not made its binding yet".to_owned());
        }
    }

    fn standing_with(&self, policy: &PropagationPolicy, claimed: &Claimed) -> (State, String) {
        let claim = Claim::by(policy);
        if Claim::on(&self.template.meta).as_ref() != Some(&claim) {
            return (
                State::Waiting,
                format!("{claim} selects it, but the hub has not acted; is `convoy hub` running?"),
            );
        }
        if claimed.marked.annotation(keys::DORMANT_HASH).is_some() {
            return (
                State::Blocked,
                format!("{claim} holds it, but is Lazy: nothing is sent until the object is edited"),
            );
        }
        let Some(binding) = self.binding else {
            return (State::Waiting, format!("{claim} holds it, but it has no binding yet; see the object's events"));
        };
        let mut current = binding.spec.clone();
        convoy_policy::copy_policy(&mut current, &policy.spec);
        match (current == binding.spec || claimed.is_blocked(), policy.spec.activation_preference) {
            (true, _) => (State::Ok, format!("{claim} holds it")),
            (false, Some(_)) => (
                State::Note,
                format!("{claim} holds it, and is Lazy: its last change waits until the object is edited"),
            ),
            (false, None) => {
                (State::Waiting, format!("{claim} holds it, but its last change has not been applied yet"))
            }
        }
    }
}
