//! Holds the policies of restricted authors to what those authors may do, during one reconcile.

use std::time::Duration;

use convoy_api::{Author, Metadata, ObjectMeta, OverridePolicy, PropagationPolicy, RolloutPolicy};
use convoy_planner::{Proposal, Refusal, override_authors};
use convoy_policy::Claim;
use convoy_runtime::{Action, Error, Priority, Resource};

use super::environment::HubEnvironment;
use crate::authorizer::CHECK_FAILED;
use crate::cache::matching;

/// RBAC and admission are not watched, so a refusal is checked again this often.
const RECHECK: Duration = Duration::from_secs(20);
const RETRY: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Checks {
    /// The uid of each policy that has no effect on the template, and why.
    pub ignored: Vec<(String, Refusal)>,
    /// Most clusters get the same manifest, which is then checked once.
    answers: Vec<(Proposal, Result<(), Refusal>)>,
}

impl Checks {
    pub fn ignores(&self, policy: &ObjectMeta) -> bool {
        self.ignored.iter().any(|(uid, _)| uid == policy.uid())
    }
}

impl HubEnvironment<'_> {
    /// Ignores each policy that selects an object which its author may not write, such as an administrator's
    /// ResourceQuota. Refusing the result would not be enough: a team could then keep the quota from its members just by
    /// selecting it. A policy that is already in effect is never ignored, because members would change for no edit.
    pub(super) async fn screen_policies(&mut self) -> Result<(), Error> {
        let (cache, id, document) = (&self.reconciler.cache, self.id, self.document.clone());
        if id.namespace.is_empty() {
            return Ok(());
        }
        let (kind, works) = (self.kind.clone(), || cache.indexes.works.get(id));
        let subject = self.subject();
        let mut suspects = Vec::new();

        // A policy that has no rival stays, so that the refusal of its Works shows in a binding.
        let policies = cache.indexes.policies_for(id);
        if policies.len() > 1 && policies.iter().any(|policy| Author::restricted(&policy.metadata).is_some()) {
            let candidates = cache.candidates(id, &document.meta, &policies);
            for candidate in candidates.iter().filter(|_| candidates.len() > 1) {
                if Claim::on(&document.meta) != Some(Claim::by(&candidate.policy)) || works().is_empty() {
                    suspects.push((Resource::of::<PropagationPolicy>(), candidate.policy.metadata.clone()));
                }
            }
        }
        for policy in cache.indexes.overrides_for(id) {
            if let Some(author) = Author::restricted(&policy.metadata)
                && convoy_policy::overrides::selects(&policy, &subject)
                && !works().iter().any(|work| override_authors(work).contains(&author))
            {
                suspects.push((Resource::of::<OverridePolicy>(), policy.metadata.clone()));
            }
        }
        for policy in matching(&cache.rollouts.policies_by_pattern, id, true) {
            let title = convoy_rollout::title(policy.metadata.namespace(), policy.metadata.name());
            let is_in_effect =
                cache.rollouts.of(id).is_some_and(|it| it.status.as_ref().is_some_and(|status| status.policy == title))
                    || policy.release().is_some_and(|release| cache.releases.listing(id).contains(&release));
            if !is_in_effect && convoy_selector::best_rank(&policy.spec.resource_selectors, &subject).is_some() {
                suspects.push((Resource::of::<RolloutPolicy>(), policy.metadata.clone()));
            }
        }

        for (resource, policy) in suspects {
            let Some(author) = Author::restricted(&policy) else { continue };
            let templates = kind.store.resource("");
            if self.reconciler.authorizer.overreaches(&author, &resource, templates, id).await? {
                let message = format!(
                    "{} {} is ignored for this object, because it is forbidden for its author, {}, to update {} here",
                    resource.kind,
                    policy.name(),
                    author.username,
                    templates.plural
                );
                self.checks.ignored.push((policy.uid().to_owned(), Refusal { reason: "PolicyIgnored", message }));
                self.requeue(Action::requeue(Priority::Resync, RECHECK));
            }
        }
        Ok(())
    }

    pub(super) async fn check(&mut self, cluster: &str, proposal: Proposal) -> Result<(), Refusal> {
        let mut answer = self.check_namespace(cluster);
        if answer.is_ok() {
            if let Some((_, known)) = self.checks.answers.iter().find(|(asked, _)| *asked == proposal) {
                return known.clone();
            }
            answer =
                self.reconciler.authorizer.check(self.kind.store.resource(""), &self.document.meta, &proposal).await;
            self.checks.answers.push((proposal, answer.clone()));
        }
        if let Err(refusal) = &answer {
            tracing::debug!(cluster, reason = refusal.reason, "the manifest is refused");
            self.requeue(Action::requeue(
                Priority::Resync,
                if refusal.reason == CHECK_FAILED { RETRY } else { RECHECK },
            ));
        }
        answer
    }

    /// A hub namespace may merely have the name of one that the member uses for something else.
    fn check_namespace(&self, cluster: &str) -> Result<(), Refusal> {
        let (hub, namespace) = (&self.reconciler.cache.hub, &self.id.namespace);
        let is_allowed = hub.tenants.tenancy_of(namespace).is_some_and(|tenancy| tenancy.allow_existing_namespaces);
        if is_allowed || hub.owns_namespace(cluster, namespace) {
            return Ok(());
        }
        let message = format!(
            "the hub has not created namespace {namespace} in cluster {cluster}; a team enters a namespace that the member \
             had before only if its Tenant sets allowExistingNamespaces"
        );
        Err(Refusal { reason: "NamespaceNotOwned", message })
    }
}
