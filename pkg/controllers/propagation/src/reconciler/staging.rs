//! Takes a template's rollout one step on, and stores it.

use std::sync::Arc;

use convoy_api::{
    Metadata, OwnerReference, ResourceBinding, RolloutPolicy, RolloutSpec, RolloutStatus, StagedRollout, TemplateId,
    TemplateReference,
};
use convoy_planner::{ObservedState, Staged, Staging};
use convoy_runtime::{Action, Delete, Error, Key, Regarding};

use super::BindingReconciler;
use super::new_id;
use crate::cache::matching;

impl BindingReconciler {
    /// Deletes the stored rollout if no rollout policy selects the template any more, unless the template still has changes
    /// that failed.
    pub(super) async fn advance_rollout(
        &self,
        id: &TemplateId,
        binding: &ResourceBinding,
        observed: &ObservedState<'_>,
        checks: &super::authors::Checks,
    ) -> Result<Action, Error> {
        let template = observed.template;
        let (rollouts, mut stored) = (&self.cache.rollouts, self.cache.rollouts.of(id));
        let mut policies = matching(&rollouts.policies_by_pattern, id, true);
        policies.retain(|policy| !checks.ignores(&policy.metadata));
        let policy = convoy_rollout::choose(&policies, &template.subject()).filter(|policy| policy.release().is_none());
        if policy.is_none() && stored.as_ref().is_some_and(|old| self.has_unreadable_policy(old)) {
            return Err(Error::blocked("its rollout policy cannot be read"));
        }
        let is_needed = |old: &StagedRollout| {
            policy.is_some() || old.status.as_ref().is_some_and(RolloutStatus::has_failed_changes)
        };
        if let Some(old) = stored.take_if(|old| !is_needed(old) || old.spec.resource.uid != template.reference.uid) {
            rollouts.records.delete(Delete::SameObject(&old.metadata)).await?;
        }
        if policy.is_none() && stored.is_none() {
            return Ok(Action::await_change());
        }
        let policy = policy.map(Arc::as_ref);
        let staged = Box::pin(self.take_step(id, observed, binding, policy, stored)).await;
        staged.inspect_err(|error| {
            if !error.is_stale() {
                self.events.recorder.warning(
                    &Regarding(template.reference.clone()),
                    "RolloutNotRecorded",
                    error.to_string(),
                );
            }
        })
    }

    /// For a template that a release has taken over.
    pub(super) async fn delete_own_rollout(&self, id: &TemplateId) -> Result<(), Error> {
        let Some(rollout) = self.cache.rollouts.of(id) else { return Ok(()) };
        self.cache.rollouts.records.delete(Delete::SameObject(&rollout.metadata)).await
    }

    fn has_unreadable_policy(&self, rollout: &StagedRollout) -> bool {
        let Some(title) = rollout.status.as_ref().map(|status| &status.policy) else { return false };
        let name = title.rsplit(' ').next().unwrap_or_default();
        [rollout.metadata.namespace(), ""]
            .iter()
            .any(|within| self.cache.rollouts.policies.unreadable(&Key::new(within, name)).is_some())
    }

    async fn take_step(
        &self,
        id: &TemplateId,
        observed: &ObservedState<'_>,
        binding: &ResourceBinding,
        policy: Option<&RolloutPolicy>,
        stored: Option<Arc<StagedRollout>>,
    ) -> Result<Action, Error> {
        let (rollouts, template, new_name) = (&self.cache.rollouts, observed.template, new_id());
        let rollout_state = stored.as_ref().and_then(|rollout| rollouts.rollout_state(rollout));
        let live = self
            .snapshot(
                id,
                template,
                binding,
                rollout_state.as_ref().and_then(|it| it.snapshots.get(&it.status.revision)),
                policy.is_some_and(|policy| policy.spec.restart_on_config_change),
            )
            .await?;
        let rollout = match stored {
            Some(rollout) => rollout,
            None => {
                rollouts.records.create(&Key::of(&binding.metadata), &new_rollout(&template.reference, binding)).await?
            }
        };
        let stage = || {
            let (works, fleet) = (self.cache.indexes.works.get(id), self.cache.fleet());
            let staging = Staging {
                policy,
                spec: &rollout.spec,
                binding,
                live: &live,
                works_of: &|other| self.cache.indexes.works.get(other),
                sharers_of: &|dependency| rollouts.sharers_of(dependency, id),
                read: &|revision| rollouts.snapshots.read(id, revision),
                measure: &|query| {
                    self.metric_checks.measure(id, policy.map_or("", |it| it.metadata.namespace()), query)
                },
                new_name: &new_name,
            };
            // The writes above took time, so the Works are read again.
            let observed = ObservedState { works: &works, fleet: &fleet, now: jiff::Timestamp::now(), ..*observed };
            self.cache.planner.stage(rollout_state, &staging, &observed)
        };
        let Staged { rollout_state, recheck_at } = self.blocking_pool.run(&template.reference.gvk(), stage).await;
        if policy.is_none() && !rollout_state.status.has_failed_changes() {
            return rollouts.records.delete(Delete::Unchanged(&rollout.metadata)).await.map(Action::from);
        }
        let new = rollout_state.status.revisions.iter().find(|revision| revision.snapshot == new_name);
        if let Some(snapshot) = new.and_then(|revision| rollout_state.snapshots.get(&revision.number)) {
            rollouts.snapshots.write(id, &new_name, snapshot).await?;
        }
        if rollout.status.as_ref() != Some(&rollout_state.status) {
            rollouts.records.set_status(&rollout.metadata, &rollout_state.status).await?;
            self.events.record_rollout_event(&template.reference, rollout.status.as_ref(), &rollout_state.status);
        }
        if rollout_state.status.phase.has_ended() {
            self.metric_checks.forget(id);
        }
        Ok(Action::requeue_at(recheck_at))
    }
}

/// The rollout is owned by the template, so that it outlasts a binding that is deleted and created again.
fn new_rollout(template: &TemplateReference, binding: &ResourceBinding) -> StagedRollout {
    let mut metadata = convoy_api::named(binding.metadata.namespace(), binding.metadata.name());
    metadata.owner_references = Some(vec![OwnerReference { block_owner_deletion: None, ..template.as_controller() }]);
    let resource = TemplateReference { resource_version: String::new(), ..template.clone() };
    StagedRollout { metadata, spec: RolloutSpec { resource, ..RolloutSpec::default() }, status: None }
}
