//! The shares and steps while one cluster's whole share moves with its claims or its ordinals.
//!
//! From the stop onwards no Work says where the data is, so the record of the move sets the shares, and not the binding.

use convoy_api::DataMovePhase::{Abandoned, Copying, Overdue, Preparing, Returning, Starting};

use crate::{Action, Pinned, RemovalInputs, Side, Step, Wait};

/// Gives the moving replicas to the side that is to run them, and keeps every other member as it is. Only the user's
/// scaling down still acts. Returns `None` while the old copy's own claims hold it.
pub(crate) fn pin<'a>(removal: &RemovalInputs<'a>) -> Option<Pinned<'a>> {
    let (phase, moved) = removal.data_move.filter(|(phase, _)| ![Preparing, Abandoned].contains(phase))?;
    let runner = if phase == Returning { Side::Source } else { Side::Destination };
    let mut pinned = Pinned { removal: removal.clone(), waits: vec![None; removal.members.len()] };
    let others = removal.members.iter().filter(|member| member.side.is_none());
    let mut excess = others.fold(moved, |all, member| all.saturating_add(member.replicas())) - removal.replicas;
    for (member, wait) in pinned.removal.members.iter_mut().zip(&mut pinned.waits).filter(|it| it.0.side.is_none()) {
        let (runs, share) = (member.replicas(), member.share.unwrap_or(0));
        let cut = (runs - share).min(excess).max(0);
        excess -= cut;
        let kept = if removal.is_divided() || runs == 0 { runs - cut } else { removal.replicas };
        *wait = (kept > share).then_some(Wait::OtherMove);
        member.share = (kept > 0).then_some(kept);
    }
    let share = if removal.is_divided() { (moved - excess.max(0)).max(0) } else { removal.replicas };
    for member in pinned.removal.members.iter_mut().filter(|member| member.side.is_some()) {
        member.share = (member.side == Some(runner)).then_some(share);
    }
    // Replicas that wait for the end of this move are not missing a destination.
    if removal.is_divided() {
        pinned.removal.replicas = pinned.removal.placed().try_into().unwrap_or(i32::MAX);
    }
    pinned.removal.is_stranded = false;
    Some(pinned)
}

/// Nothing starts in the destination before its data is verified, or while it may have an unfinished copy. Until then it
/// is asked for a dry run, which also brings the workload's dependencies there.
pub(crate) fn hold_destination(removal: &RemovalInputs<'_>, steps: &mut [Step]) {
    let Some((phase, moved)) = removal.data_move.filter(|(phase, _)| ![Starting, Overdue].contains(phase)) else {
        return;
    };
    for (member, step) in removal.members.iter().zip(steps) {
        if member.side == Some(Side::Destination) && member.deployed.is_none() {
            *step = Step { dry_run: (phase <= Copying).then_some(moved), ..Action::Leave.into() };
        }
    }
}
