//! Writes a policy's status, and lets a deleted policy go once it holds nothing.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use convoy_api::{GroupVersionKind, Metadata, ObjectMeta, PropagationPolicy, keys};
use convoy_policy::{Claim, Tally, policy_status};
use convoy_runtime::{Error, Key, Priority};
use jiff::Timestamp;

use crate::Propagation;
use crate::lookup::{kinds_of_policy, selector_pattern};

/// A policy's status is written at most this often.
const PERIOD: Duration = Duration::from_secs(1);
/// Counting takes time for each template, so a policy that selects more rests longer.
const COUNTED_IN_A_PERIOD: i64 = 500;

impl Propagation {
    pub(crate) fn enqueue_policy(&self, policy: Key) {
        self.policies.add_after(policy, Priority::Status, PERIOD);
    }

    pub(crate) fn enqueue_claiming_policy(&self, claimed: &ObjectMeta) {
        if let Some(claim) = Claim::on(claimed) {
            self.enqueue_policy(Key { namespace: claim.namespace, name: claim.name });
        }
    }

    pub(crate) async fn sync_policy_status(self: Arc<Self>, key: Key) -> Result<(), Error> {
        let Some(policy) = self.hub.policies.get(&key) else {
            self.policy_rests_until.remove(&key);
            return Ok(());
        };
        let is_loading = |kind: &GroupVersionKind| {
            self.templates.serves(kind) && !self.planner.scope.skips_kind(kind) && self.templates.loaded(kind).is_none()
        };
        // Until its first status, a policy may select what is still being read.
        let is_searching =
            |kind: &GroupVersionKind| self.templates.loaded(kind).is_some_and(|it| it.store.is_searching());
        let kinds = kinds_of_policy(&policy);
        if kinds.iter().any(is_loading)
            || policy.status.is_none() && kinds.iter().any(is_searching)
            || self.policy_rests_until.get(&key).is_some_and(|until| Instant::now() < *until)
        {
            self.enqueue_policy(key);
            return Ok(());
        }
        let tally = self.tally(&policy);
        if policy.metadata.is_terminating() {
            let finalizer = keys::of_policy(&key.namespace).finalizer;
            return if tally.claimed > 0 {
                Ok(())
            } else {
                self.hub.policies.remove_finalizers(&policy.metadata, &[finalizer]).await
            };
        }
        let rest = PERIOD * u32::try_from(1 + tally.matched / COUNTED_IN_A_PERIOD).unwrap_or(1);
        let cluster_exists = |name: &str| self.hub.clusters.get(&Key::new("", name)).is_some();
        let status = policy_status(&policy, tally, cluster_exists, Timestamp::now());
        if self.config.policy_status && policy.status.as_ref() != Some(&status) {
            self.hub.policies.set_status(&policy.metadata, &status).await?;
        }
        self.policy_rests_until.insert(key, Instant::now() + rest);
        Ok(())
    }

    fn tally(&self, policy: &Arc<PropagationPolicy>) -> Tally {
        let (claim, mut tally) = (Claim::by(policy), Tally::default());
        let (mut matched, mut claimed) = (HashSet::new(), HashSet::new());
        for selector in &policy.spec.resource_selectors {
            let kind = GroupVersionKind::new(&selector.api_version, &selector.kind);
            if !self.templates.serves(&kind) {
                tally.dead_selectors.insert(format!("the hub does not serve {kind}"));
            } else if self.planner.scope.skips_kind(&kind) {
                tally.dead_selectors.insert(format!("{kind} is never propagated"));
            }
            let pattern = selector_pattern(&policy.metadata, selector);
            if self.planner.scope.skips_namespace(&pattern.namespace) {
                tally.dead_selectors.insert(format!("namespace {} is never propagated", pattern.namespace));
            }
            for (id, template) in self.templates.covered_by(&pattern, selector.label_selector.as_ref()) {
                let policies = std::slice::from_ref(policy);
                if !self
                    .planner
                    .candidates(&id, &template.meta, policies, |kind| self.templates.serves(kind))
                    .is_empty()
                {
                    matched.insert(id);
                }
            }
        }
        for kind in self.templates.all() {
            for template in kind.by_claim.get(&claim).iter().filter(|template| !template.meta.is_terminating()) {
                claimed.insert(kind.id_of(template));
                tally.claimed_kinds.insert(kind.name.clone());
            }
        }
        [tally.matched, tally.claimed] = [matched, claimed].map(|ids| ids.len().try_into().unwrap_or(i64::MAX));
        let bindings = self.lookup.bindings_by_claim.get(&claim);
        bindings
            .iter()
            .filter(|binding| !binding.metadata.is_terminating())
            .for_each(|binding| tally.count_binding(binding));
        let problems = self.problems.iter().filter(|problem| problem.0 == claim);
        tally.problems.extend(problems.map(|problem| format!("{}: {}", problem.key(), problem.1)));
        tally
    }
}
