//! The usual move: the old copy shrinks only as the new one becomes ready.

use convoy_api::HoldMark;

use crate::{Action, MemberState, RemovalInputs, Step, Wait};

pub(crate) fn hold_until_replaced(situation: &RemovalInputs<'_>, steps: &mut [Step]) {
    let lagging = situation.targets().filter(|site| !site.is_complete(site.fresh_report()));
    let lagging: Vec<_> = lagging.map(|site| site.cluster.to_owned()).collect();
    let is_complete = lagging.is_empty() && !situation.is_short();
    let wait = if situation.is_short() { Wait::NoDestination } else { Wait::Replacement(lagging) };

    let mut holders: Vec<_> = situation.sites.iter().zip(&mut *steps).collect();
    holders.retain(|(site, _)| situation.has_surplus(site));
    // What stays anyway, and then what is known to serve, is counted before a copy that may be neither.
    holders.sort_by_key(|(site, _)| (site.protection().is_none(), serving(site) == 0));
    let (mut missing, mut is_unmarked) = (missing(situation), false);
    for (site, step) in holders {
        let (share, protection) = (site.share.unwrap_or(0), site.protection());
        let (most, mark) = most(situation, site);
        let keeps = match protection {
            Some(_) => site.replicas().min(situation.replicas),
            None if site.is_released => {
                *step = site.share.map_or(Action::Remove, Action::Run).into();
                continue;
            }
            None if is_complete || has_waited_enough(situation, site) => 0,
            None if situation.is_divided() => most.min(share.saturating_add(missing)),
            None => most,
        };
        missing -= (keeps.min(serving(site)) - share).clamp(0, missing);
        if keeps > share {
            let is_frozen = site.share.is_none() && !situation.is_short();
            let action = if is_frozen { Action::Freeze(keeps) } else { Action::Run(keeps) };
            *step = Step { mark: Some(mark), wait: Some(protection.unwrap_or_else(|| wait.clone())), ..action.into() };
            is_unmarked |= site.mark().is_none();
        }
    }
    // Once the others have grown, only a mark tells a move from scaling down. So the marks are stored first.
    if is_unmarked && situation.is_divided() {
        let growing = situation.sites.iter().zip(steps).filter(|(site, _)| situation.grows(site));
        for (_, step) in growing {
            *step = Action::Leave.into();
        }
    }
}

/// The replicas that the targets do not run yet.
fn missing(situation: &RemovalInputs<'_>) -> i32 {
    let proven = |site: &MemberState<'_>| Some(i64::from(site.fresh_report()?.proven.min(site.share?)));
    let missing =
        situation.placed().max(situation.replicas.into()) - situation.sites.iter().filter_map(proven).sum::<i64>();
    missing.try_into().unwrap_or(i32::MAX)
}

fn serving(site: &MemberState<'_>) -> i32 {
    site.serving(site.fresh_report())
}

/// The most that it may keep: what it had ready at its first fresh report.
fn most(situation: &RemovalInputs<'_>, site: &MemberState<'_>) -> (i32, HoldMark) {
    let (all, mark) = (site.replicas().min(situation.replicas), situation.mark_for(site));
    if site.share.is_none() && situation.is_short() {
        return (if situation.is_divided() { all } else { situation.replicas }, mark);
    }
    match site.fresh_report().and_then(|report| report.ready).filter(|_| !mark.trimmed) {
        None => (all, mark),
        // Cutting it to nothing would remove what may be the last copy.
        Some(0) if site.share.is_none() => (all, HoldMark { trimmed: true, ..mark }),
        Some(ready) => (all.min(ready), HoldMark { trimmed: true, ..mark }),
    }
}

/// An eviction's time-out gives up a copy that serves nothing, or one that is not the last healthy full copy.
fn has_waited_enough(situation: &RemovalInputs<'_>, site: &MemberState<'_>) -> bool {
    let serves_nothing = site.fresh_report().is_some_and(|report| !report.is_healthy) && serving(site) == 0;
    let is_replaced_by = |target: &MemberState<'_>| {
        target.fresh_report().is_some() && serves_nothing
            || target.is_complete(target.fresh_report()) && !situation.is_divided()
    };
    site.eviction.is_some_and(|eviction| eviction.has_timed_out) && situation.targets().any(is_replaced_by)
}
