//! Decides what may shrink or go now, and what it waits for.
//!
//! [`decide`] compares what each cluster runs with what it is to run. It does not know why they differ, so policy
//! edits, lost labels, rebalancing, descheduling and evictions all get the same care. It remembers nothing but the
//! marks on the Works, and any subset of its steps is safe to take, so the process may die between any two writes.

mod departure;
mod evictions;
mod inputs;
mod start_first;
mod step;
mod stop_first;
mod volume_holds;

pub use self::departure::{Obstacle, claims_of, may_leave_claims, obstacle_to_departure, runs_pods};
pub use self::evictions::{Fate, fate};
pub use self::inputs::{
    Acceptance, Anchor, Deployed, Eviction, MemberState, Order, Purge, RemovalInputs, Report, Sharing,
};
pub use self::step::{Action, Decision, Step, Wait, name_claims};
pub use self::volume_holds::{Pinned, pin};

/// One step for each site, in their order.
pub fn decide(situation: &RemovalInputs<'_>) -> Decision {
    let Some(pinned) = pin(situation) else { return move_towards_shares(situation) };
    let mut steps = move_towards_shares(&pinned.situation).steps;
    for ((site, step), wait) in situation.sites.iter().zip(&mut steps).zip(pinned.waits) {
        if let Some(wait) = wait.filter(|_| step.wait != Some(Wait::Stopping)) {
            step.mark.get_or_insert(convoy_api::HoldMark { stop_first: false, ..situation.mark_for(site) });
            step.wait = Some(wait);
        }
    }
    Decision { steps, is_move: true }
}

fn move_towards_shares(situation: &RemovalInputs<'_>) -> Decision {
    let is_move = is_move(situation);
    let mut steps: Vec<_> = situation.sites.iter().map(|site| baseline_step(situation, site)).collect();
    let stops_first = situation.order == Order::StopFirst;
    if is_move && stops_first && situation.sites.iter().any(|site| situation.grows(site) || site.is_purged_directly()) {
        stop_first::stop(situation, &mut steps);
    } else if is_move {
        start_first::hold_until_replaced(situation, &mut steps);
    }
    if stops_first {
        stop_first::start_when_stopped(situation, is_move, &mut steps);
    }
    Decision { steps, is_move }
}

/// With gate `SafeRemoval` off: only an eviction delays a removal, and only a direct purge delays a start.
pub fn decide_unguarded(situation: &RemovalInputs<'_>) -> Decision {
    let is_purging = situation.sites.iter().any(|site| site.is_purged_directly() && site.deployed.is_some());
    let step = |site: &MemberState<'_>| match site.share {
        Some(share) if !is_purging => Action::Run(share),
        None if site.live().is_some() && (site.eviction.is_none() || site.is_purged_directly()) => Action::Remove,
        _ => Action::Leave,
    };
    Decision { steps: situation.sites.iter().map(|site| step(site).into()).collect(), is_move: false }
}

/// False for a plain scaling down, and for a dependency, which its parents keep for as long as they need it.
fn is_move(situation: &RemovalInputs<'_>) -> bool {
    let sites = || situation.sites.iter();
    let has_surplus = sites().any(|site| situation.has_surplus(site));
    if situation.sharing == Sharing::Follows || situation.replicas == 0 || !has_surplus {
        return false;
    }
    let has_ready =
        |site: &MemberState<'_>| site.report().map(|report| report.ready.map_or(report.is_healthy, |n| n > 0));
    let drops_all_that_is_ready = !situation.targets().any(|site| has_ready(site) == Some(true))
        && sites().any(|site| site.share.is_none() && situation.has_surplus(site) && has_ready(site) != Some(false));
    !situation.is_divided()
        || situation.is_short()
        || drops_all_that_is_ready
        || sites().any(|site| situation.grows(site) || site.eviction.is_some() || site.mark().is_some())
}

/// The step of a site where nothing waits for a replacement.
fn baseline_step(situation: &RemovalInputs<'_>, site: &MemberState<'_>) -> Step {
    match (site.share, site.live()) {
        (Some(_), None) if site.deployed.is_some() => Action::Leave.into(),
        (Some(share), _) => Action::Run(share).into(),
        (None, None) => Action::Leave.into(),
        (None, Some(copy)) if situation.sharing == Sharing::Follows => match site.protection() {
            Some(wait) => situation.held(site, Action::Freeze(copy.replicas), wait),
            None => Action::Remove.into(),
        },
        // At zero replicas it costs nothing, and it keeps its volumes and other dependencies in place.
        (None, Some(_)) if site.protection().is_some() || !situation.has_other_copy() => Action::Run(0).into(),
        (None, Some(_)) => Action::Remove.into(),
    }
}
