//! The part of a pass that takes a rollout one step on.

use std::sync::Arc;

use convoy_api::{
    Metadata, OwnerReference, ResourceBinding, RolloutPhase, RolloutPolicy, RolloutSpec, RolloutStatus, StagedRollout,
    TemplateId, TemplateReference,
};
use convoy_planner::{ObservedState, Staged, Staging, Template};
use convoy_runtime::{Delete, Error, Key, Regarding};
use jiff::Timestamp;

use crate::Propagation;
use crate::lookup::{binding_key, matching};
use crate::reconcile::new_id;
use crate::works::Pass;

impl Propagation {
    /// After a failure the stored rollout stands, so the rest of the pass can go on from it.
    pub(crate) async fn stage(&self, id: &TemplateId, pass: &Pass<'_>, binding: &ResourceBinding) -> Result<(), Error> {
        let template = pass.template;
        let (rollouts, mut stored) = (&self.rollouts, self.rollouts.of(id));
        let policies = matching(&rollouts.policies_by_pattern, id, false);
        let policy = convoy_rollout::choose(&policies, &template.subject());
        if let Some(old) = stored.take_if(|old| policy.is_none() || old.spec.resource.uid != template.reference.uid) {
            if policy.is_none() && self.has_unreadable_policy(&old) {
                return Err(Error::blocked("its rollout policy cannot be read"));
            }
            rollouts.records.delete(Delete::SameObject(&old.metadata)).await?;
        }
        let Some(policy) = policy else { return Ok(()) };
        let staged = Box::pin(self.take_step(id, pass, binding, policy, stored)).await;
        staged.inspect_err(|error| {
            if !error.is_stale() {
                self.recorder.warning(&Regarding(template.reference.clone()), "RolloutNotRecorded", error.to_string());
            }
        })
    }

    fn has_unreadable_policy(&self, rollout: &StagedRollout) -> bool {
        let Some(title) = rollout.status.as_ref().map(|status| &status.policy) else { return false };
        let name = title.rsplit(' ').next().unwrap_or_default();
        [rollout.metadata.namespace(), ""]
            .iter()
            .any(|within| self.rollouts.policies.unreadable(&Key::new(within, name)).is_some())
    }

    async fn take_step(
        &self,
        id: &TemplateId,
        pass: &Pass<'_>,
        binding: &ResourceBinding,
        policy: &RolloutPolicy,
        stored: Option<Arc<StagedRollout>>,
    ) -> Result<(), Error> {
        let (rollouts, template, new_name) = (&self.rollouts, pass.template, new_id());
        let course = stored.as_ref().and_then(|rollout| rollouts.course(rollout));
        let live = self
            .snapshot(id, template, binding, course.as_ref().and_then(|it| it.snapshots.get(&it.status.revision)))
            .await?;
        let rollout = match stored {
            Some(rollout) => rollout,
            None => rollouts.records.create(&binding_key(id), &new_rollout(&template.reference, binding)).await?,
        };
        let stage = || {
            let (works, fleet) = (self.lookup.works.get(id), self.fleet());
            let staging = Staging {
                policy,
                spec: &rollout.spec,
                binding,
                live: &live,
                works_of: &|other| self.lookup.works.get(other),
                read: &|revision| rollouts.snapshots.read(id, revision),
                new_name: &new_name,
            };
            let at = ObservedState {
                template,
                works: &works,
                fleet: &fleet,
                is_refused: pass.is_refused(),
                now: Timestamp::now(),
            };
            self.planner.stage(course, &staging, &at)
        };
        let Staged { course, recheck_at } = self.blocking_pool.run(&template.reference.gvk(), stage).await;
        if course.status.revisions.iter().any(|revision| revision.snapshot == new_name) {
            rollouts.snapshots.write(id, &new_name, &live).await?;
        }
        if rollout.status.as_ref() != Some(&course.status) {
            rollouts.records.set_status(&rollout.metadata, &course.status).await?;
            self.record_rollout_event(template, rollout.status.as_ref(), &course.status);
        }
        if let Some(time) = recheck_at {
            self.requeue_at(id, time);
        }
        Ok(())
    }

    /// Whether no stored rollout says where the template may go, although one should.
    pub(crate) fn lacks_rollout(&self, id: &TemplateId) -> bool {
        self.rollouts.of(id).is_none_or(|rollout| rollout.status.is_none())
    }

    fn record_rollout_event(&self, template: &Template, old: Option<&RolloutStatus>, new: &RolloutStatus) {
        let Some(old) = old.filter(|old| (old.phase, old.revision) != (new.phase, new.revision)) else { return };
        let (regarding, message) = (&Regarding(template.reference.clone()), &new.message);
        match new.phase {
            RolloutPhase::Progressing if old.revision == new.revision => {}
            RolloutPhase::Progressing => self.recorder.normal(
                regarding,
                "RolloutStarted",
                format!("Revision {} goes out in stages", new.revision),
            ),
            RolloutPhase::AwaitingApproval => self.recorder.normal(regarding, "RolloutAwaitsApproval", message),
            RolloutPhase::Paused => self.recorder.normal(regarding, "RolloutPaused", message),
            RolloutPhase::Failed => self.recorder.warning(regarding, "RolloutFailed", message),
            RolloutPhase::RollingBack => self.recorder.warning(regarding, "RolloutRollingBack", message),
            RolloutPhase::RolledBack => self.recorder.normal(regarding, "RolloutRolledBack", message),
            RolloutPhase::Complete => self.recorder.normal(regarding, "RolloutComplete", message),
        }
    }
}

/// It belongs to the template, so that it outlasts a binding that is deleted and made again.
fn new_rollout(template: &TemplateReference, binding: &ResourceBinding) -> StagedRollout {
    let mut metadata = convoy_api::named(binding.metadata.namespace(), binding.metadata.name());
    metadata.owner_references = Some(vec![OwnerReference { block_owner_deletion: None, ..template.as_controller() }]);
    let resource = TemplateReference { resource_version: String::new(), ..template.clone() };
    StagedRollout { metadata, spec: RolloutSpec { resource, ..RolloutSpec::default() }, status: None }
}
