//! Turns a change of a rollout, its policy or its snapshots into the templates that it affects.

use convoy_api::{RolloutPolicy, StagedRollout, TemplateId};
use convoy_runtime::{Cause, Change, Priority};

use super::Triggers;
use crate::cache::{Piece, objects_of, subject_of};

impl Triggers {
    pub(super) fn rollout_policy_changed(&self, change: &Change<'_, RolloutPolicy>) {
        if change.cause == Cause::InitialList || !change.differs(|old, new| old.spec == new.spec) {
            return;
        }
        for policy in change.sides() {
            if let Some(release) = policy.release() {
                for id in self.cache.releases.state(&release).iter().flat_map(|state| state.listed()) {
                    self.queues.templates.add(id.clone(), Priority::Fresh);
                }
                self.queues.enqueue_subject(release, Priority::Fresh);
            }
            for selector in &policy.spec.resource_selectors {
                self.enqueue_covered_by(&selector.pattern(&policy.metadata), selector.label_selector.as_ref());
            }
        }
    }

    /// The hub's own writes count too, because one step of a rollout may allow the next.
    pub(super) fn rollout_changed(&self, change: &Change<'_, StagedRollout>) {
        if change.cause == Cause::InitialList {
            return;
        }
        for id in change.sides().flat_map(|rollout| objects_of(rollout)) {
            // A rollout that shares the dependency may be waiting for this one.
            self.enqueue_rollouts_of(&id);
            self.queues.enqueue_subject(id, Priority::Fresh);
        }
    }

    pub(super) fn snapshot_changed(&self, change: &Change<'_, Piece>) {
        if change.cause == Cause::OwnWrite {
            return;
        }
        for owner in change.sides().filter_map(|piece| piece.owner.clone()) {
            self.queues.enqueue_subject(owner, Priority::Resync);
        }
    }

    /// To be called for any change to a Work or the binding of the object.
    pub(super) fn enqueue_rollouts_of(&self, id: &TemplateId) {
        for rollout in self.cache.rollouts.by_object.get(id) {
            if rollout.status.as_ref().is_some_and(|status| !status.phase.has_ended()) {
                self.queues.enqueue_subject(subject_of(&rollout), Priority::Status);
            }
        }
        for release in self.cache.releases.listing(id) {
            if let Some(state) = self.cache.releases.state(&release).filter(|state| !state.status.phase.has_ended()) {
                self.queues.enqueue_survey(release, state.size());
            }
        }
    }

    /// A workload that moves at its good revision may use objects that only its release still has.
    pub(super) fn enqueue_released_dependencies_of(&self, id: &TemplateId) {
        for state in self.cache.releases.listing(id).iter().filter_map(|release| self.cache.releases.state(release)) {
            for used in state.uses_of(id).iter().filter(|used| state.is_changed(used)) {
                self.queues.templates.add(used.clone(), Priority::Fresh);
            }
        }
    }
}
