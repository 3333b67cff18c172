//! Writes a policy's status, and lets a deleted policy go once it holds nothing.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use convoy_api::{GroupVersionKind, Metadata, PropagationPolicy, keys};
use convoy_policy::{Claim, Tally, policy_status};
use convoy_runtime::{Action, Error, Key, Priority};
use dashmap::DashMap;
use jiff::Timestamp;

use crate::cache::{Cache, kinds_of_policy};
use crate::outcomes::Outcomes;
use crate::queues::POLICY_PERIOD;

/// Counting takes time for each template, so a policy that selects more templates is counted less often.
const COUNTED_IN_A_PERIOD: i64 = 500;

pub(crate) struct PolicyStatusReconciler {
    cache: Arc<Cache>,
    outcomes: Arc<Outcomes>,
    /// Finalizers are removed even if no status is written.
    writes_status: bool,
    /// The earliest time at which each policy's templates are counted again.
    next_count_at: DashMap<Key, Instant>,
}

impl PolicyStatusReconciler {
    pub fn new(cache: &Arc<Cache>, outcomes: &Arc<Outcomes>, writes_status: bool) -> Arc<Self> {
        Arc::new(Self {
            cache: cache.clone(),
            outcomes: outcomes.clone(),
            writes_status,
            next_count_at: DashMap::new(),
        })
    }

    pub async fn reconcile(self: Arc<Self>, key: Key) -> Result<Action, Error> {
        let Some(policy) = self.cache.hub.policies.get(&key) else {
            self.next_count_at.remove(&key);
            return Ok(Action::await_change());
        };
        let is_loading = |kind: &GroupVersionKind| {
            self.cache.templates.serves(kind)
                && !self.cache.planner.scope.skips_kind(kind)
                && self.cache.templates.loaded(kind).is_none()
        };
        // Until its first status, a policy may select what is still being read.
        let is_searching =
            |kind: &GroupVersionKind| self.cache.templates.loaded(kind).is_some_and(|it| it.store.is_searching());
        let kinds = kinds_of_policy(&policy);
        if kinds.iter().any(is_loading)
            || policy.status.is_none() && kinds.iter().any(is_searching)
            || self.next_count_at.get(&key).is_some_and(|until| Instant::now() < *until)
        {
            return Ok(Action::requeue(Priority::Status, POLICY_PERIOD));
        }
        let tally = self.tally(&policy);
        if policy.metadata.is_terminating() {
            let finalizer = keys::of_policy(&key.namespace).finalizer;
            if tally.claimed == 0 {
                self.cache.hub.policies.remove_finalizers(&policy.metadata, &[finalizer]).await?;
            }
            return Ok(Action::await_change());
        }
        let rest = POLICY_PERIOD * u32::try_from(1 + tally.matched / COUNTED_IN_A_PERIOD).unwrap_or(1);
        let cluster_exists = |name: &str| self.cache.hub.clusters.get(&Key::new("", name)).is_some();
        let status = policy_status(&policy, tally, cluster_exists, Timestamp::now());
        if self.writes_status && policy.status.as_ref() != Some(&status) {
            self.cache.hub.policies.set_status(&policy.metadata, &status).await?;
        }
        self.next_count_at.insert(key, Instant::now() + rest);
        Ok(Action::await_change())
    }

    fn tally(&self, policy: &Arc<PropagationPolicy>) -> Tally {
        let (claim, mut tally) = (Claim::by(policy), Tally::default());
        let (mut matched, mut claimed) = (HashSet::new(), HashSet::new());
        for selector in &policy.spec.resource_selectors {
            let kind = GroupVersionKind::new(&selector.api_version, &selector.kind);
            if !selector.is_wildcard() && !self.cache.templates.serves(&kind) {
                tally.dead_selectors.insert(format!("the hub does not serve {kind}"));
            } else if self.cache.planner.scope.skips_kind(&kind) {
                tally.dead_selectors.insert(format!("{kind} is never propagated"));
            }
            let pattern = selector.pattern(&policy.metadata);
            if self.cache.planner.scope.skips_namespace(&pattern.namespace)
                && !convoy_policy::Scope::names_an_add_on(&policy.metadata, selector)
            {
                tally.dead_selectors.insert(format!("namespace {} is never propagated", pattern.namespace));
            }
            for (id, template) in self.cache.templates.covered_by(&pattern, selector.label_selector.as_ref()) {
                if !self.cache.candidates(&id, &template.meta, std::slice::from_ref(policy)).is_empty() {
                    matched.insert(id);
                }
            }
        }
        for kind in self.cache.templates.all() {
            for template in kind.by_claim.get(&claim).iter().filter(|template| !template.meta.is_terminating()) {
                claimed.insert(kind.id_of(template));
                tally.claimed_kinds.insert(kind.name.clone());
            }
        }
        [tally.matched, tally.claimed] = [matched, claimed].map(|ids| ids.len().try_into().unwrap_or(i64::MAX));
        let bindings = self.cache.indexes.bindings_by_claim.get(&claim);
        for binding in bindings.iter().filter(|binding| !binding.metadata.is_terminating()) {
            tally.count_binding(binding);
        }
        tally.ignores_spread = convoy_scheduler::ignores_spread(&policy.spec.placement);
        tally.problems.extend(self.outcomes.problems_of(&claim));
        tally
    }
}
