//! Moves a workload that must not run twice. A new replica starts only after an old one has stopped.

use convoy_api::HoldMark;

use crate::{Acceptance, Action, Deployed, MemberState, RemovalInputs, Step, Wait};

/// Stops the replicas that each member runs beyond its share, provided that their replacements could start.
pub(crate) fn stop(removal: &RemovalInputs<'_>, steps: &mut [Step]) {
    let is_needed =
        |member: &&MemberState<'_>| removal.grows(member) || !removal.targets().any(|other| other.can_start);
    let unfit = removal.targets().filter(|member| !member.can_start).filter(is_needed);
    let unfit: Vec<_> = unfit.map(|member| member.cluster.to_owned()).collect();
    let mut needs_dry_run = false;
    for (member, step) in removal.members.iter().zip(&mut *steps).filter(|(member, _)| removal.has_surplus(member)) {
        let wait = match member.protection() {
            None if member.is_released => None,
            None if removal.is_short() => Some(Wait::NoDestination),
            None if !unfit.is_empty() => Some(Wait::DestinationUnfit(unfit.clone())),
            // Nothing could be stopped there now. Left alone, the copy can simply stay if its cluster returns.
            None if !member.is_reachable && !member.is_purged_directly() => Some(Wait::Unreachable),
            None => {
                needs_dry_run = true;
                unaccepted(removal)
            }
            protection => protection,
        };
        let keeps = if removal.is_divided() { member.replicas().min(removal.replicas) } else { removal.replicas };
        *step = match wait {
            Some(wait) => removal.held(member, Action::Run(keeps), wait),
            None => member.share.map_or(Action::Remove, Action::Run).into(),
        };
    }
    for (member, step) in removal.members.iter().zip(steps) {
        if needs_dry_run && removal.grows(member) {
            step.dry_run = member.share;
        }
    }
}

/// What the old copy waits for, unless every cluster that is to grow has accepted a dry run of its share.
fn unaccepted(removal: &RemovalInputs<'_>) -> Option<Wait> {
    let mut unanswered = Vec::new();
    for member in removal.members.iter().filter(|member| removal.grows(member)) {
        match &member.acceptance {
            Acceptance::Accepted => {}
            Acceptance::Unknown => unanswered.push(member.cluster.to_owned()),
            Acceptance::Refused(why) => return Some(Wait::Refused(member.cluster.to_owned(), why.clone())),
        }
    }
    (!unanswered.is_empty()).then_some(Wait::DryRun(unanswered))
}

/// Marks what is being stopped, and lets the targets grow only by what has stopped.
pub(crate) fn start_when_stopped(removal: &RemovalInputs<'_>, is_move: bool, steps: &mut [Step]) {
    let size = |replicas: i32| i64::from(if removal.is_divided() { replicas } else { replicas.min(1) });
    let wanted: i64 = removal.members.iter().filter_map(|member| member.share).map(size).sum();
    let occupied: i64 = removal
        .members
        .iter()
        .filter_map(occupant)
        .map(|copy| size(copy.replicas.max(copy.mark.is_some().into())))
        .sum();
    // A Work that was told to shrink, and perhaps deleted since, no longer says how many pods there are.
    let is_unknown = |member| {
        is_shrinking(member)
            || removal.is_divided() && occupant(member).is_some_and(|it| it.is_going && it.mark.is_some())
    };
    let mut room = if removal.members.iter().any(is_unknown) { 0 } else { (wanted - occupied).max(0) };
    let mut is_blocking = false;
    for (member, step) in removal.members.iter().zip(&mut *steps) {
        let has = member.replicas();
        match step.action {
            Action::Run(share) if removal.grows(member) => {
                let (needs, gets) = (size(share) - size(has), (size(share) - size(has)).min(room));
                (room, is_blocking) = (room - gets, is_blocking || gets < needs);
                let allowed = has.saturating_add(gets.try_into().unwrap_or(i32::MAX));
                if gets < needs {
                    step.action =
                        if member.live().is_none() && gets == 0 { Action::Leave } else { Action::Run(allowed) };
                }
            }
            // The mark makes the member delete in the foreground, so it is stored before the Work is deleted.
            Action::Remove if is_move && has > 0 && !member.mark().is_some_and(|mark| mark.stop_first) => {
                *step = stopping(removal, member, Action::Freeze(has));
            }
            Action::Run(less) if is_move && removal.is_divided() && less < has && !member.is_vouched_for => {
                *step =
                    Step { wait: step.wait.take().or(Some(Wait::Stopping)), ..stopping(removal, member, step.action) };
            }
            _ => {}
        }
        if step.mark.is_none() && step.action != Action::Remove && is_shrinking(member) {
            *step = Step { dry_run: step.dry_run, ..stopping(removal, member, step.action) };
        }
    }
    for (member, step) in removal.members.iter().zip(steps) {
        if is_blocking && occupant(member).is_some_and(|copy| copy.is_going) {
            step.wait = Some(if member.is_reachable { Wait::Stopping } else { Wait::Unreachable });
        }
    }
}

/// The replicas of a deleted Work still count as running, unless a user has confirmed that its pods are gone.
fn occupant<'a>(member: &'a MemberState<'_>) -> Option<&'a Deployed> {
    member.deployed.as_ref().filter(|copy| !(copy.is_going && member.is_vouched_for))
}

/// Whether the member has been told to shrink, and has not yet reported that it did.
fn is_shrinking(member: &MemberState<'_>) -> bool {
    let has_shrunk = member.report().is_some_and(|report| report.running.is_none_or(|pods| pods <= member.replicas()));
    member.mark().is_some_and(|mark| mark.stop_first) && !has_shrunk && !member.is_vouched_for
}

fn stopping(removal: &RemovalInputs<'_>, member: &MemberState<'_>, action: Action) -> Step {
    let mark = HoldMark { stop_first: true, ..removal.mark_for(member) };
    Step { mark: Some(mark), wait: Some(Wait::Stopping), ..action.into() }
}
