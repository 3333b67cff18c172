//! Decides what may shrink or go now, and what it waits for.
//!
//! [`decide`] compares what each cluster runs with what it is to run. It does not know why they differ, so policy
//! edits, lost labels, rebalancing, descheduling and evictions all get the same care. It remembers nothing but the
//! marks on the Works, and any subset of its steps is safe to take, so the process may die between any two writes.

mod data_moves;
mod departure;
mod evictions;
mod inputs;
mod start_first;
mod step;
mod stop_first;
mod volume_holds;

pub use self::departure::{Obstacle, claims_of, may_leave_claims, move_in_the_way, obstacle_to_departure, runs_pods};
pub use self::evictions::{Fate, fate};
pub use self::inputs::{
    Acceptance, Anchor, Deployed, Eviction, MemberState, Order, Purge, RemovalInputs, Report, Sharing, Side,
};
pub use self::step::{Action, Decision, Step, Wait, name_claims};
pub use self::volume_holds::{Pinned, pin};

/// Returns one step for each member, in the order of the inputs.
pub fn decide(removal: &RemovalInputs<'_>) -> Decision {
    let mut decision = move_or_stay(removal);
    data_moves::hold_destination(removal, &mut decision.steps);
    decision
}

fn move_or_stay(removal: &RemovalInputs<'_>) -> Decision {
    let Some(pinned) = pin(removal) else { return move_towards_shares(removal) };
    let mut steps = move_towards_shares(&pinned.removal).steps;
    for ((member, step), wait) in removal.members.iter().zip(&mut steps).zip(pinned.waits) {
        if let Some(wait) = wait.filter(|_| step.wait != Some(Wait::Stopping)) {
            step.mark.get_or_insert(convoy_api::HoldMark { stop_first: false, ..removal.mark_for(member) });
            step.wait = Some(wait);
        }
    }
    Decision { steps, is_move: true }
}

fn move_towards_shares(removal: &RemovalInputs<'_>) -> Decision {
    let is_move = is_move(removal);
    let mut steps: Vec<_> = removal.members.iter().map(|member| baseline_step(removal, member)).collect();
    let stops_first = removal.order == Order::StopFirst;
    if is_move
        && stops_first
        && removal.members.iter().any(|member| removal.grows(member) || member.is_purged_directly())
    {
        stop_first::stop(removal, &mut steps);
    } else if is_move {
        start_first::hold_until_replaced(removal, &mut steps);
    }
    if stops_first {
        stop_first::start_when_stopped(removal, is_move, &mut steps);
    }
    Decision { steps, is_move }
}

/// With gate `SafeRemoval` off: only an eviction delays a removal, and only a direct purge delays a start.
pub fn decide_unguarded(removal: &RemovalInputs<'_>) -> Decision {
    let is_purging = removal.members.iter().any(|member| member.is_purged_directly() && member.deployed.is_some());
    let step = |member: &MemberState<'_>| match member.share {
        Some(share) if !is_purging => Action::Run(share),
        None if member.live().is_some() && (member.eviction.is_none() || member.is_purged_directly()) => Action::Remove,
        _ => Action::Leave,
    };
    Decision { steps: removal.members.iter().map(|member| step(member).into()).collect(), is_move: false }
}

/// False for a plain scaling down, and for a dependency, which its parents keep for as long as they need it.
fn is_move(removal: &RemovalInputs<'_>) -> bool {
    let members = || removal.members.iter();
    let has_surplus = members().any(|member| removal.has_surplus(member));
    if removal.sharing == Sharing::Follows || removal.replicas == 0 || !has_surplus {
        return false;
    }
    let has_ready =
        |member: &MemberState<'_>| member.report().map(|report| report.ready.map_or(report.is_healthy, |n| n > 0));
    let drops_all_that_is_ready = !removal.targets().any(|member| has_ready(member) == Some(true))
        && members()
            .any(|member| member.share.is_none() && removal.has_surplus(member) && has_ready(member) != Some(false));
    !removal.is_divided()
        || removal.is_short()
        || drops_all_that_is_ready
        || members().any(|member| removal.grows(member) || member.eviction.is_some() || member.mark().is_some())
}

/// The step for a member in which nothing waits for a replacement.
fn baseline_step(removal: &RemovalInputs<'_>, member: &MemberState<'_>) -> Step {
    match (member.share, member.live()) {
        (Some(_), None) if member.deployed.is_some() => Action::Leave.into(),
        (Some(share), _) => Action::Run(share).into(),
        (None, None) => Action::Leave.into(),
        (None, Some(copy)) if removal.sharing == Sharing::Follows => match member.protection() {
            Some(wait) => removal.held(member, Action::Freeze(copy.replicas), wait),
            None => Action::Remove.into(),
        },
        // A copy with zero replicas costs nothing, and it keeps its volumes and other dependencies in place.
        (None, Some(_)) if member.protection().is_some() || !removal.has_other_copy() => Action::Run(0).into(),
        (None, Some(_)) => Action::Remove.into(),
    }
}
