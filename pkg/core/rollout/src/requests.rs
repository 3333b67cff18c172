//! The actions that users can request on a rollout. `convoyctl` and the console write the request into the spec, and
//! the hub carries it out.

use convoy_api::{Approvals, RevisionOutcome, RolloutPhase, RolloutRequest, RolloutSpec, RolloutStatus, StageState};
use jiff::Timestamp;

use crate::history::{can_return_to, roll_back, set_outcome, start_over};

#[derive(Clone, Debug, PartialEq)]
pub enum RolloutAction {
    /// Approves a stage. The defaults are the stage that is waiting for approval and the latest revision.
    Approve {
        stage: Option<String>,
        revision: Option<i64>,
        /// Also overrides the windows of that stage, or with no stage named, those of all stages.
        now: bool,
    },
    Pause,
    /// Ends a pause. If the rollout is not paused, retries a revision that has failed or been undone.
    Resume,
    Undo {
        to: Option<i64>,
    },
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RolloutActionError {
    #[error("revision {asked} is not the latest, which is {latest}; look at it before you approve it")]
    OtherRevision { asked: i64, latest: i64 },
    #[error("no stage waits for approval: {0}")]
    NothingWaits(String),
    #[error("there is no stage {name}; the stages are: {known}")]
    UnknownStage { name: String, known: String },
    #[error("it is not paused and has not failed: {0}")]
    NothingToResume(String),
    #[error("it has been rolled back to revision {0} already; name an earlier one with --to-revision")]
    AlreadyUndone(i64),
    #[error("there is no earlier good revision to return to")]
    NothingEarlier,
    #[error("revision {0} is not a good revision that is still kept; `convoyctl rollout history` lists them")]
    NotGood(i64),
    #[error("every cluster is to run revision {0} already")]
    AlreadyThere(i64),
}

/// Returns the spec that requests the action, and a sentence for the user that describes the request.
pub fn spec_requesting(
    spec: &RolloutSpec,
    status: &RolloutStatus,
    action: &RolloutAction,
) -> Result<(RolloutSpec, String), RolloutActionError> {
    let mut spec = spec.clone();
    let latest = status.revision;
    let request = |undo_to| Some(RolloutRequest { attempt: status.attempt, undo_to });
    let said = match action {
        RolloutAction::Approve { revision: Some(asked), .. } if *asked != latest => {
            return Err(RolloutActionError::OtherRevision { asked: *asked, latest });
        }
        RolloutAction::Approve { stage, now: true, .. } => approve_now(&mut spec.approved, status, stage.as_deref())?,
        RolloutAction::Approve { stage, .. } => approve(&mut spec.approved, status, stage.as_deref())?,
        RolloutAction::Pause => {
            spec.paused = true;
            "paused".to_owned()
        }
        RolloutAction::Resume if spec.paused => {
            spec.paused = false;
            "resumed".to_owned()
        }
        RolloutAction::Resume if status.phase.is_given_up() => {
            spec.request = request(None);
            format!("revision {latest} is tried again")
        }
        RolloutAction::Resume if status.withheld_revision > 0 => {
            spec.request = request(None);
            format!("the changes of revision {} are tried again", status.withheld_revision)
        }
        RolloutAction::Resume => return Err(RolloutActionError::NothingToResume(status.message.clone())),
        RolloutAction::Undo { to } => {
            let to = undo_target(status, *to)?;
            spec.request = request(Some(to));
            format!("returns to revision {to}")
        }
    };
    Ok((spec, said))
}

fn approve(approved: &mut Approvals, status: &RolloutStatus, name: Option<&str>) -> Result<String, RolloutActionError> {
    let nothing_waits = || RolloutActionError::NothingWaits(status.message.clone());
    if status.phase == RolloutPhase::Complete || status.phase.is_given_up() {
        return Err(nothing_waits());
    }
    let mut stages = status.stages.iter();
    let stage = match name {
        None => stages
            .find(|it| matches!(it.state, StageState::AwaitingApproval | StageState::Deserted))
            .ok_or_else(nothing_waits),
        Some(name) => stages.find(|stage| stage.name == name).ok_or_else(|| RolloutActionError::UnknownStage {
            name: name.to_owned(),
            known: status.stages.iter().map(|stage| stage.name.as_str()).collect::<Vec<_>>().join(", "),
        }),
    }?;
    if approved.revision != status.revision {
        *approved = Approvals { revision: status.revision, ..Approvals::default() };
    }
    let (list, done) = match stage.state {
        StageState::Deserted => (&mut approved.skipped, "passed over"),
        _ => (&mut approved.stages, "approved"),
    };
    if !list.contains(&stage.name) {
        list.push(stage.name.clone());
    }
    Ok(format!("stage {} is {done} for revision {}", stage.name, status.revision))
}

fn approve_now(
    approved: &mut Approvals,
    status: &RolloutStatus,
    name: Option<&str>,
) -> Result<String, RolloutActionError> {
    let is_under_way = status.phase != RolloutPhase::Complete && !status.phase.is_given_up();
    let said = match approve(approved, status, name) {
        Err(RolloutActionError::NothingWaits(_)) if is_under_way => format!("revision {} goes on", status.revision),
        said => said?,
    };
    if approved.revision != status.revision {
        *approved = Approvals { revision: status.revision, ..Approvals::default() };
    }
    let stages = status.stages.iter().filter(|it| name.map_or(it.state != StageState::Passed, |name| it.name == name));
    let added: Vec<_> = stages.map(|it| it.name.clone()).filter(|stage| !approved.now.contains(stage)).collect();
    approved.now.extend(added);
    Ok(format!("{said}, whatever the windows say"))
}

/// Copies the approvals into their revision, where they outlast the next one's.
pub(crate) fn record_approvals(status: &mut RolloutStatus, spec: &RolloutSpec) {
    const MOST_KEPT: usize = 128;
    let Some(revision) = status.revisions.iter_mut().find(|it| it.number == spec.approved.revision) else { return };
    for approval in &spec.approved.by {
        if revision.approvals.len() < MOST_KEPT && !revision.approvals.contains(approval) {
            revision.approvals.push(approval.clone());
        }
    }
}

fn undo_target(status: &RolloutStatus, asked: Option<i64>) -> Result<i64, RolloutActionError> {
    let good = status.good_revision;
    let is_back = matches!(status.phase, RolloutPhase::RollingBack | RolloutPhase::RolledBack);
    let to = match asked {
        Some(asked) if asked == good && (is_back || good == status.revision) => {
            return Err(RolloutActionError::AlreadyThere(good));
        }
        Some(asked) => asked,
        None if is_back => return Err(RolloutActionError::AlreadyUndone(good)),
        None if good != status.revision => good,
        None => {
            (1..good).rev().find(|number| can_return_to(status, *number)).ok_or(RolloutActionError::NothingEarlier)?
        }
    };
    if can_return_to(status, to) { Ok(to) } else { Err(RolloutActionError::NotGood(to)) }
}

pub(crate) fn apply_request(status: &mut RolloutStatus, spec: &RolloutSpec, now: Timestamp) {
    match spec.request.as_ref().filter(|request| request.attempt == status.attempt).map(|request| request.undo_to) {
        Some(None) if status.phase.is_given_up() => start_over(status, now),
        Some(Some(to)) if undo_target(status, Some(to)).is_ok() => {
            if !status.phase.is_given_up() {
                set_outcome(status, RevisionOutcome::Undone);
            }
            roll_back(status, to, &format!("Revision {} was undone", status.revision), now);
        }
        _ => {}
    }
}
