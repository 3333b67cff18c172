//! What sends the object anywhere: a policy, a workload that needs it, or its being a Namespace.

use convoy_api::{Metadata, PropagationPolicy, TemplateId, keys};
use convoy_planner::Claimed;
use convoy_policy::Claim;
use serde_json::json;

use super::finding::{command, command_on, id_of};
use super::{Case, Diagnosis, Finding, Stage};
use crate::misses::{UNSELECTED, near_misses, skipped};

/// The garbage collector takes these off by itself.
const PASSING_FINALIZERS: [&str; 2] = ["foregroundDeletion", "orphan"];

impl Case<'_> {
    pub(super) fn examine_policy(&self, diagnosis: &mut Diagnosis) {
        let (planner, snapshot, meta) = (self.planner, self.snapshot, &self.template.meta);
        let mut add = |finding| diagnosis.add(Stage::Policy, finding);
        if meta.is_terminating() {
            add(self.deletion());
        }
        let policies: Vec<_> = snapshot.policies().cloned().collect();
        let version = &self.template.reference.api_version;
        let candidates = planner.candidates(self.id, meta, &policies, version, |kind| snapshot.served.contains(kind));
        let find_override = |namespace: &str, name: &str| snapshot.find_override(namespace, name);
        let claimed =
            planner.claim(meta, &snapshot.templates[self.id].content_hash, &candidates, self.binding, find_override);

        let is_sent_anyway = self.goes_everywhere || !self.parents.is_empty();
        if let Some(holder) = &claimed.holder {
            add(self.standing_with(&holder.policy, &claimed));
            let holder = Claim::by(&holder.policy);
            let waiting = claimed.waiting.as_ref().map(|(policy, _)| policy);
            let rivals = candidates.iter().map(|candidate| Claim::by(&candidate.policy));
            for rival in rivals.filter(|rival| *rival != holder && Some(rival) != waiting) {
                add(Finding::note(format!("{rival} selects it too, but only one policy can hold it")));
            }
        } else if let Some(manager) = self.binding.and_then(|it| it.metadata.label(keys::BINDING_MANAGED_BY)) {
            add(Finding::ok(format!("the {manager} of the same name holds it")));
        } else if claimed.waiting.is_none() && !is_sent_anyway {
            self.unselected().into_iter().for_each(&mut add);
        }
        if let Some((policy, why)) = &claimed.waiting {
            let message = format!("{policy} selects it, but {why}");
            let advice = "create that override policy, or take it out of dependentOverrides";
            add(if claimed.is_blocked() || claimed.holder.is_none() {
                Finding::blocked("MissingOverride", message).next(advice, command_on("edit", &id_of(policy), &[]))
            } else {
                Finding::note(message)
            });
        }
        for parent in &self.parents {
            add(Finding::ok(format!("required by {}", TemplateId::from(&parent.spec.resource))));
        }
        if self.goes_everywhere {
            add(Finding::ok("a Namespace goes to every member, with no policy"));
        }
        if claimed.holder.is_none() && !self.parents.is_empty() && self.binding.is_none() {
            add(self.under_way("the hub has not made its binding yet"));
        }
    }

    fn deletion(&self) -> Finding {
        let mut finalizers = self.template.meta.finalizers.iter().flatten().enumerate();
        let Some((position, name)) = finalizers.find(|(_, name)| !PASSING_FINALIZERS.contains(&name.as_str())) else {
            return Finding::waiting("Deleting", "it is being deleted").next("wait until it has gone", self.describe());
        };
        let field = format!("/metadata/finalizers/{position}");
        let patch = json!([{"op": "test", "path": field, "value": name}, {"op": "remove", "path": field}]).to_string();
        let message =
            format!("it is being deleted, but the finalizer {name} holds it, so its copies stay and get no edits");
        let advice = "if no controller on the hub is going to take that finalizer off, do it yourself";
        Finding::blocked("Finalizer", message)
            .next(advice, command_on("patch", self.id, &["--type", "json", "-p", &patch]))
    }

    fn unselected(&self) -> Vec<Finding> {
        if let Some(reason) = skipped(self.planner, self.template) {
            let advice = "put it where it can be propagated from, or change the hub's --skipped-propagating flags";
            return vec![Finding::blocked("Skipped", reason).next(advice, None)];
        }
        let (reason, mut message) = if self.snapshot.works_of(self.id).is_empty() {
            ("NoPolicy", UNSELECTED.to_owned())
        } else {
            ("PolicyLost", format!("it has lost its policy: {UNSELECTED}; its copies stay, but get no edits"))
        };
        let mut misses = near_misses(self.snapshot, self.template).into_iter().peekable();
        let meant = misses.next_if(|miss| miss.is_meant);
        if let Some(meant) = &meant {
            message = format!("{message}. The nearest is {meant}");
        }
        let finding = Finding::blocked(reason, message);
        // No edit moves a policy to another namespace.
        let finding = match meant.filter(|it| ["", &self.id.namespace].contains(&it.policy.namespace.as_str())) {
            Some(meant) => {
                finding.next("correct that selector, or the object", command_on("edit", &id_of(&meant.policy), &[]))
            }
            None => self.advise_a_policy(finding),
        };
        [finding].into_iter().chain(misses.map(|miss| Finding::note(miss.to_string()))).collect()
    }

    /// A policy for an object that has copies must not move or multiply them.
    fn advise_a_policy(&self, finding: Finding) -> Finding {
        let (template, works) = (&self.template.reference, self.snapshot.works_of(self.id));
        let selector = json!({"apiVersion": template.api_version, "kind": template.kind, "name": template.name});
        let (mut spec, mut effect) =
            (json!({"resourceSelectors": [selector], "propagateDeps": true}), "sends it to every cluster");
        if let Some(binding) = self.binding.filter(|_| !works.is_empty()) {
            let present = || json!({"clusterAffinity": {"clusterNames": works.iter().map(|it| it.cluster()).collect::<Vec<_>>()}});
            spec["placement"] = binding.spec.placement.as_ref().map_or_else(present, |earlier| json!(earlier));
            spec["propagateDeps"] = binding.spec.propagate_deps.into();
            effect = "places it as before";
        }
        let policy = json!({
            "apiVersion": "policy.karmada.io/v1alpha1",
            "kind": keys::of_policy(&self.id.namespace).kind,
            "metadata": convoy_api::named(&self.id.namespace, &policy_name(self.id)),
            "spec": spec,
        });
        let create = format!("{} <<'EOF'\n{}EOF", command(&["create", "-f", "-"]), convoy_manifest::to_yaml(&policy));
        finding.next(format!("add a policy. This one {effect}"), create)
    }

    fn standing_with(&self, policy: &PropagationPolicy, claimed: &Claimed) -> Finding {
        let claim = Claim::by(policy);
        if Claim::on(&self.template.meta).as_ref() != Some(&claim) {
            return self.under_way(format!("{claim} selects it, but the hub has not acted yet"));
        }
        if claimed.marked.annotation(keys::DORMANT_HASH).is_some() {
            let message = format!("{claim} holds it, but is Lazy: nothing is sent until the object is edited");
            let patch = json!({"spec": {"activationPreference": null}}).to_string();
            let now = command_on("patch", &id_of(&claim), &["--type", "merge", "-p", &patch]);
            return Finding::blocked("Lazy", message)
                .next("edit the object, or let the policy act on all that it holds", now);
        }
        let Some(binding) = self.binding else {
            return self.under_way(format!("{claim} holds it, but it has no binding yet"));
        };
        let mut current = binding.spec.clone();
        convoy_policy::copy_policy(&mut current, &policy.spec);
        match (current == binding.spec || claimed.is_blocked(), policy.spec.activation_preference) {
            (true, _) => Finding::ok(format!("{claim} holds it")),
            (false, Some(_)) => Finding::note(format!(
                "{claim} holds it, and is Lazy: its last change waits until the object is edited"
            )),
            (false, None) => self.under_way(format!("{claim} holds it, but its last change has not been applied yet")),
        }
    }
}

/// A role's name may have characters that a policy's may not.
fn policy_name(id: &TemplateId) -> String {
    let name = format!("{}-{}", id.kind, id.name).to_lowercase().replace(|it: char| !it.is_ascii_alphanumeric(), "-");
    name[..name.len().min(63)].trim_end_matches('-').to_owned()
}
