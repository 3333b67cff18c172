//! How far the object's own rollout has got, and those of the workloads that need it.

use convoy_api::{RolloutPhase, TemplateId};

use super::{Case, Diagnosis, Stage, State};

impl Case<'_> {
    pub(super) fn examine_rollouts(&self, diagnosis: &mut Diagnosis) {
        for rollout in self.snapshot.rollouts_with(self.id) {
            let Some(status) = &rollout.status else { continue };
            let state = match status.phase {
                RolloutPhase::Complete => State::Ok,
                RolloutPhase::Progressing => State::Waiting,
                _ => State::Blocked,
            };
            let subject = TemplateId::from(&rollout.spec.resource);
            if !status.pending.is_empty() {
                diagnosis.add(Stage::Rollout, State::Waiting, format!("{}: {}", status.policy, status.pending));
            }
            let source = if subject == *self.id || subject.is_release() {
                status.policy.clone()
            } else {
                format!("it changes with {subject}")
            };
            diagnosis.add(Stage::Rollout, state, format!("{source}: {}", status.message));
        }
    }

    /// Says so, if a rollout keeps the cluster at an earlier revision.
    pub(super) fn behind_in(&self, cluster: &str) -> Option<String> {
        self.snapshot.rollouts_with(self.id).find_map(|rollout| {
            let status = rollout.status.as_ref()?;
            let number = status.clusters().find(|it| it.name == cluster).map_or(status.good_revision, |it| it.revision);
            (number != status.revision).then(|| format!("at revision {number}"))
        })
    }
}
