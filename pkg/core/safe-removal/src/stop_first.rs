//! The move of what must not run twice: the new copy starts only in the room that the old one has left.

use convoy_api::HoldMark;

use crate::{Acceptance, Action, Deployed, MemberState, RemovalInputs, Step, Wait};

/// Stops each surplus, if what replaces it could start.
pub(crate) fn stop(situation: &RemovalInputs<'_>, steps: &mut [Step]) {
    let is_needed =
        |site: &&MemberState<'_>| situation.grows(site) || !situation.targets().any(|other| other.can_start);
    let unfit = situation.targets().filter(|site| !site.can_start).filter(is_needed);
    let unfit: Vec<_> = unfit.map(|site| site.cluster.to_owned()).collect();
    let mut needs_dry_run = false;
    for (site, step) in situation.sites.iter().zip(&mut *steps).filter(|(site, _)| situation.has_surplus(site)) {
        let wait = match site.protection() {
            None if site.is_released => None,
            None if situation.is_short() => Some(Wait::NoDestination),
            None if !unfit.is_empty() => Some(Wait::DestinationUnfit(unfit.clone())),
            // Nothing could be stopped there now. Left alone, the copy can simply stay if its cluster returns.
            None if !site.is_reachable && !site.is_purged_directly() => Some(Wait::Unreachable),
            None => {
                needs_dry_run = true;
                unaccepted(situation)
            }
            protection => protection,
        };
        let keeps = if situation.is_divided() { site.replicas().min(situation.replicas) } else { situation.replicas };
        *step = match wait {
            Some(wait) => situation.held(site, Action::Run(keeps), wait),
            None => site.share.map_or(Action::Remove, Action::Run).into(),
        };
    }
    for (site, step) in situation.sites.iter().zip(steps) {
        if needs_dry_run && situation.grows(site) {
            step.dry_run = site.share;
        }
    }
}

/// What the old copy waits for, unless every cluster that is to grow has accepted a dry run of its share.
fn unaccepted(situation: &RemovalInputs<'_>) -> Option<Wait> {
    let mut unanswered = Vec::new();
    for site in situation.sites.iter().filter(|site| situation.grows(site)) {
        match &site.acceptance {
            Acceptance::Accepted => {}
            Acceptance::Unknown => unanswered.push(site.cluster.to_owned()),
            Acceptance::Refused(why) => return Some(Wait::Refused(site.cluster.to_owned(), why.clone())),
        }
    }
    (!unanswered.is_empty()).then_some(Wait::DryRun(unanswered))
}

/// Marks what is being stopped, and lets the targets grow only by what has stopped.
pub(crate) fn start_when_stopped(situation: &RemovalInputs<'_>, is_move: bool, steps: &mut [Step]) {
    let size = |replicas: i32| i64::from(if situation.is_divided() { replicas } else { replicas.min(1) });
    let wanted: i64 = situation.sites.iter().filter_map(|site| site.share).map(size).sum();
    let occupied: i64 = situation
        .sites
        .iter()
        .filter_map(occupant)
        .map(|copy| size(copy.replicas.max(copy.mark.is_some().into())))
        .sum();
    // A Work that was told to shrink, and perhaps deleted since, no longer says how many pods there are.
    let is_unknown = |site| {
        is_shrinking(site)
            || situation.is_divided() && occupant(site).is_some_and(|it| it.is_going && it.mark.is_some())
    };
    let mut room = if situation.sites.iter().any(is_unknown) { 0 } else { (wanted - occupied).max(0) };
    let mut is_blocking = false;
    for (site, step) in situation.sites.iter().zip(&mut *steps) {
        let has = site.replicas();
        match step.action {
            Action::Run(share) if situation.grows(site) => {
                let (needs, gets) = (size(share) - size(has), (size(share) - size(has)).min(room));
                (room, is_blocking) = (room - gets, is_blocking || gets < needs);
                let allowed = has.saturating_add(gets.try_into().unwrap_or(i32::MAX));
                if gets < needs {
                    step.action = if site.live().is_none() && gets == 0 { Action::Leave } else { Action::Run(allowed) };
                }
            }
            // The mark makes the member delete in the foreground, so it is stored before the Work is deleted.
            Action::Remove if is_move && has > 0 && !site.mark().is_some_and(|mark| mark.stop_first) => {
                *step = stopping(situation, site, Action::Freeze(has));
            }
            Action::Run(less) if is_move && situation.is_divided() && less < has && !site.is_vouched_for => {
                *step =
                    Step { wait: step.wait.take().or(Some(Wait::Stopping)), ..stopping(situation, site, step.action) };
            }
            _ => {}
        }
        if step.mark.is_none() && step.action != Action::Remove && is_shrinking(site) {
            *step = Step { dry_run: step.dry_run, ..stopping(situation, site, step.action) };
        }
    }
    for (site, step) in situation.sites.iter().zip(steps) {
        if is_blocking && occupant(site).is_some_and(|copy| copy.is_going) {
            step.wait = Some(if site.is_reachable { Wait::Stopping } else { Wait::Unreachable });
        }
    }
}

/// A deleted Work still takes room, unless a user has vouched that its pods are gone.
fn occupant<'a>(site: &'a MemberState<'_>) -> Option<&'a Deployed> {
    site.deployed.as_ref().filter(|copy| !(copy.is_going && site.is_vouched_for))
}

/// Whether it has been told to shrink, and has not reported that it has.
fn is_shrinking(site: &MemberState<'_>) -> bool {
    let has_shrunk = site.report().is_some_and(|report| report.running.is_none_or(|pods| pods <= site.replicas()));
    site.mark().is_some_and(|mark| mark.stop_first) && !has_shrunk && !site.is_vouched_for
}

fn stopping(situation: &RemovalInputs<'_>, site: &MemberState<'_>, action: Action) -> Step {
    let mark = HoldMark { stop_first: true, ..situation.mark_for(site) };
    Step { mark: Some(mark), wait: Some(Wait::Stopping), ..action.into() }
}
