//! The usual move: the old copy shrinks only as the new one becomes ready.

use convoy_api::HoldMark;

use crate::{Action, MemberState, RemovalInputs, Step, Wait};

pub(crate) fn hold_until_replaced(removal: &RemovalInputs<'_>, steps: &mut [Step]) {
    let lagging = removal.targets().filter(|member| !member.is_complete(member.fresh_report()));
    let lagging: Vec<_> = lagging.map(|member| member.cluster.to_owned()).collect();
    let is_complete = lagging.is_empty() && !removal.is_short();
    let wait = if removal.is_short() { Wait::NoDestination } else { Wait::Replacement(lagging) };

    let mut holders: Vec<_> = removal.members.iter().zip(&mut *steps).collect();
    holders.retain(|(member, _)| removal.has_surplus(member));
    // Copies that stay anyway are counted first, and then copies that are known to serve. A copy that may be neither is
    // the first to be cut.
    holders.sort_by_key(|(member, _)| (member.protection().is_none(), serving(member) == 0));
    let (mut missing, mut is_unmarked) = (missing(removal), false);
    for (member, step) in holders {
        let (share, protection) = (member.share.unwrap_or(0), member.protection());
        let (most, mark) = most(removal, member);
        let keeps = match protection {
            Some(_) => member.replicas().min(removal.replicas),
            None if member.is_released => {
                *step = member.share.map_or(Action::Remove, Action::Run).into();
                continue;
            }
            None if is_complete || has_waited_enough(removal, member) => 0,
            None if removal.is_divided() => most.min(share.saturating_add(missing)),
            None => most,
        };
        missing -= (keeps.min(serving(member)) - share).clamp(0, missing);
        if keeps > share {
            let is_frozen = member.share.is_none() && !removal.is_short();
            let action = if is_frozen { Action::Freeze(keeps) } else { Action::Run(keeps) };
            *step = Step { mark: Some(mark), wait: Some(protection.unwrap_or_else(|| wait.clone())), ..action.into() };
            is_unmarked |= member.mark().is_none();
        }
    }
    // Once the other clusters have grown, only the mark on the Work tells a move from scaling down. So the marks are
    // stored before any cluster grows.
    if is_unmarked && removal.is_divided() {
        let growing = removal.members.iter().zip(steps).filter(|(member, _)| removal.grows(member));
        for (_, step) in growing {
            *step = Action::Leave.into();
        }
    }
}

/// The replicas that the targets do not run yet.
fn missing(removal: &RemovalInputs<'_>) -> i32 {
    let proven = |member: &MemberState<'_>| Some(i64::from(member.fresh_report()?.proven.min(member.share?)));
    let missing =
        removal.placed().max(removal.replicas.into()) - removal.members.iter().filter_map(proven).sum::<i64>();
    missing.try_into().unwrap_or(i32::MAX)
}

fn serving(member: &MemberState<'_>) -> i32 {
    member.serving(member.fresh_report())
}

/// The most replicas that the member may keep, which is how many it had ready at its first fresh report.
fn most(removal: &RemovalInputs<'_>, member: &MemberState<'_>) -> (i32, HoldMark) {
    let (all, mark) = (member.replicas().min(removal.replicas), removal.mark_for(member));
    if member.share.is_none() && removal.is_short() {
        return (if removal.is_divided() { all } else { removal.replicas }, mark);
    }
    match member.fresh_report().and_then(|report| report.ready).filter(|_| !mark.trimmed) {
        None => (all, mark),
        // Cutting it to nothing would remove what may be the last copy.
        Some(0) if member.share.is_none() => (all, HoldMark { trimmed: true, ..mark }),
        Some(ready) => (all.min(ready), HoldMark { trimmed: true, ..mark }),
    }
}

/// An eviction's time-out gives up a copy that serves nothing, or one that is not the last healthy full copy.
fn has_waited_enough(removal: &RemovalInputs<'_>, member: &MemberState<'_>) -> bool {
    let serves_nothing = member.fresh_report().is_some_and(|report| !report.is_healthy) && serving(member) == 0;
    let is_replaced_by = |target: &MemberState<'_>| {
        target.fresh_report().is_some() && serves_nothing
            || target.is_complete(target.fresh_report()) && !removal.is_divided()
    };
    member.eviction.is_some_and(|eviction| eviction.has_timed_out) && removal.targets().any(is_replaced_by)
}
