//! How far the object's own rollout has got, and those of the workloads that need it.

use convoy_api::{RolloutPhase, TemplateId};

use super::finding::command_on;
use super::{Case, Diagnosis, Finding, Stage, State};
use crate::has_never_started;

impl Case<'_> {
    pub(super) fn examine_rollouts(&self, diagnosis: &mut Diagnosis) {
        for rollout in self.snapshot.rollouts_with(self.id) {
            let Some(status) = &rollout.status else { continue };
            let subject = TemplateId::from(&rollout.spec.resource);
            let verb = |verb: &str, flags: &[&str]| command_on(&format!("rollout {verb}"), &subject, flags);
            let follow = |finding: Finding| finding.next("wait. This follows the rollout", verb("status", &[]));
            if !status.pending.is_empty() {
                let pending = Finding::waiting("RollingOut", format!("{}: {}", status.policy, status.pending));
                diagnosis.add(Stage::Rollout, follow(pending));
            }
            let is_own = subject == *self.id;
            let source = if is_own || subject.is_release() {
                status.policy.clone()
            } else {
                format!("it changes with {subject}")
            };
            let message = format!("{source}: {}", status.message);
            let change = status.numbered(status.revision).map_or("", |revision| &revision.change);
            let failed = format!("{message}. Revision {} is: {change}", status.revision);
            let mend = "correct the change and apply it again. This lists the revisions";
            let finding = match status.phase {
                RolloutPhase::Complete if is_own && self.binding.is_some_and(|it| has_never_started(status, it)) => {
                    Finding::note(format!("{source}: its first revision is not staged, and has not started anywhere"))
                }
                RolloutPhase::Complete => Finding::ok(message),
                RolloutPhase::Progressing => follow(Finding::waiting("RollingOut", message)),
                RolloutPhase::AwaitingApproval => Finding::waiting("AwaitingApproval", message).next(
                    "approve it if the stages so far look right",
                    verb("approve", &["--revision", &status.revision.to_string()]),
                ),
                RolloutPhase::Paused => {
                    Finding::waiting("RolloutPaused", message).next("resume it when it may go on", verb("resume", &[]))
                }
                RolloutPhase::Failed => {
                    Finding::blocked("RolloutFailed", failed).symptom().next(mend, verb("history", &[]))
                }
                RolloutPhase::RollingBack | RolloutPhase::RolledBack => {
                    Finding::new(State::RolledBack, "RolledBack", failed).next(mend, verb("history", &[]))
                }
            };
            diagnosis.add(Stage::Rollout, finding);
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
