//! The rollouts in the cache, and what each change to them affects.

use std::sync::{Arc, LazyLock};

use convoy_api::{
    ClusterRolloutPolicy, ClusterStagedRollout, Metadata, RolloutPhase, RolloutPolicy, StagedRollout, TemplateId,
};
use convoy_planner::RolloutState;
use convoy_runtime::{Cause, Change, Client, Index, Priority, Resource, Store, Task, metrics};
use prometheus::GaugeVec;

use crate::Propagation;
use crate::lookup::{binding_key, selector_pattern};
use crate::snapshots::{Piece, Snapshots};

static PHASES: LazyLock<GaugeVec> =
    LazyLock::new(|| metrics::gauge("convoy_rollouts", "Objects that are rolled out in stages", &["phase"]));

pub(crate) struct Rollouts {
    pub policies: Arc<Store<RolloutPolicy>>,
    pub records: Arc<Store<StagedRollout>>,
    pub snapshots: Snapshots,
    pub policies_by_pattern: Index<TemplateId, RolloutPolicy>,
    /// By the object itself, and by each dependency of a revision in use.
    pub by_object: Index<TemplateId, StagedRollout>,
}

pub(crate) fn subject_of(rollout: &StagedRollout) -> TemplateId {
    TemplateId { namespace: rollout.metadata.namespace().to_owned(), ..TemplateId::from(&rollout.spec.resource) }
}

fn objects_of(rollout: &StagedRollout) -> Vec<TemplateId> {
    let in_use = rollout.status.iter().flat_map(convoy_api::RolloutStatus::in_use);
    let needed = in_use.flat_map(|revision| &revision.dependencies).map(TemplateId::from);
    needed.filter(|id| id.namespace == rollout.metadata.namespace()).chain([subject_of(rollout)]).collect()
}

impl Rollouts {
    pub fn new(client: &Client) -> Self {
        let policies =
            Store::for_both_scopes(client, Resource::of::<RolloutPolicy>(), Resource::of::<ClusterRolloutPolicy>());
        let records =
            Store::for_both_scopes(client, Resource::of::<StagedRollout>(), Resource::of::<ClusterStagedRollout>());
        let patterns = |it: &RolloutPolicy| -> Vec<_> {
            it.spec.resource_selectors.iter().map(|selector| selector_pattern(&it.metadata, selector)).collect()
        };
        Self {
            policies_by_pattern: policies.index(patterns),
            by_object: records.index(objects_of),
            snapshots: Snapshots::new(client),
            policies,
            records,
        }
    }

    /// Nothing may be delivered before they are known, or an edit would pass every stage at once.
    pub async fn load(&self) -> [Task; 3] {
        for phase in &RolloutPhase::ALL {
            _ = PHASES.with_label_values(&[format!("{phase:?}")]);
        }
        let watches = [self.policies.watch(), self.records.watch(), self.snapshots.store.watch()];
        tokio::join!(self.policies.wait_for_sync(), self.records.wait_for_sync(), self.snapshots.store.wait_for_sync());
        watches
    }

    /// It has the name of the object's binding.
    pub fn of(&self, id: &TemplateId) -> Option<Arc<StagedRollout>> {
        self.by_object
            .contains(id)
            .then(|| self.records.get(&binding_key(id)))?
            .filter(|found| subject_of(found) == *id)
    }

    pub fn course(&self, rollout: &StagedRollout) -> Option<RolloutState> {
        let (status, id) = (rollout.status.clone()?, subject_of(rollout));
        let snapshots = status.in_use().filter_map(|it| Some((it.number, self.snapshots.read(&id, it)?))).collect();
        Some(RolloutState { status, snapshots })
    }
}

impl Propagation {
    pub(crate) fn rollout_policy_changed(&self, change: &Change<'_, RolloutPolicy>) {
        if change.cause != Cause::InitialList && change.differs(|old, new| old.spec == new.spec) {
            for (policy, selector) in
                change.sides().flat_map(|it| it.spec.resource_selectors.iter().map(move |one| (it, one)))
            {
                self.enqueue_covered_by(
                    &selector_pattern(&policy.metadata, selector),
                    selector.label_selector.as_ref(),
                );
            }
        }
    }

    pub(crate) fn rollout_changed(&self, change: &Change<'_, StagedRollout>) {
        for (side, step) in [(change.old, -1.0), (change.new, 1.0)] {
            if let Some(status) = side.and_then(|rollout| rollout.status.as_ref()) {
                PHASES.with_label_values(&[format!("{:?}", status.phase)]).add(step);
            }
        }
        // The object's own pass is due too: a step may have ended the rollout, or made room for the next.
        for id in change.sides().flat_map(|rollout| objects_of(rollout)).filter(|_| change.cause != Cause::InitialList)
        {
            self.queue.add(id, Priority::Fresh);
        }
    }

    pub(crate) fn snapshot_changed(&self, change: &Change<'_, Piece>) {
        for owner in change.sides().filter(|_| change.cause != Cause::OwnWrite).filter_map(|piece| piece.owner.clone())
        {
            self.queue.add(owner, Priority::Resync);
        }
    }

    /// To be called for any change to a Work of the object.
    pub(crate) fn enqueue_rollouts_of(&self, id: &TemplateId) {
        for rollout in self.rollouts.by_object.get(id) {
            if rollout.status.as_ref().is_some_and(|status| !status.phase.has_ended()) {
                self.queue.add(subject_of(&rollout), Priority::Status);
            }
        }
    }

    /// Whether the copies of a deleted template must stay, for the good revision of a workload that needed it.
    /// That workload is then due a new revision, and the copies go once it is good.
    pub(crate) fn is_kept_for_a_rollout(&self, id: &TemplateId) -> bool {
        let mut is_kept = false;
        for rollout in self.rollouts.by_object.get(id) {
            let parent = subject_of(&rollout);
            let is_live = parent != *id && self.binding_of(&parent).is_some_and(|it| !it.metadata.is_terminating());
            let Some(status) = rollout.status.as_ref().filter(|_| is_live) else { continue };
            let lists = |number| {
                status.numbered(number).is_some_and(|it| it.dependencies.iter().any(|one| TemplateId::from(one) == *id))
            };
            if lists(status.revision) {
                self.queue.add(parent, Priority::Fresh);
            }
            is_kept |= lists(status.good_revision);
        }
        is_kept
    }
}
