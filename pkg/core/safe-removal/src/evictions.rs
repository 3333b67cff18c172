//! When an eviction is over, and when it is called off.

use crate::{Eviction, MemberState, Order, Purge, RemovalInputs};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fate<'a> {
    GoesOn,
    Ended,
    /// The cluster is a target again. These are the shares that change, its own included; zero drops a target.
    CalledOff(Vec<(&'a str, i32)>),
}

/// `is_guarded` is the gate `SafeRemoval`. With it, an eviction lasts until the copy that it is to remove is gone.
pub fn fate<'a>(removal: &RemovalInputs<'a>, member: &MemberState<'a>, is_guarded: bool) -> Fate<'a> {
    let Some(eviction) = member.eviction else { return Fate::Ended };
    let all_run = removal.targets().all(|target| target.is_complete(target.report()));
    let is_due = |is_replaced: bool| {
        member.is_released || eviction.purge != Purge::Never && (eviction.has_timed_out || is_replaced)
    };
    let is_over = match member.deployed {
        _ if !is_guarded => is_due(all_run && (!removal.is_short() || removal.targets().next().is_none())),
        Some(copy) if !copy.is_going && copy.replicas > 0 && member.share.is_none() => {
            let may_return = eviction.cause_has_cleared && !member.is_released;
            return may_return
                .then(|| call_off(removal, member, eviction))
                .flatten()
                .map_or(Fate::GoesOn, Fate::CalledOff);
        }
        Some(copy) if copy.is_going && removal.order == Order::StopFirst => member.is_vouched_for,
        // With its copy gone, the task only keeps the scheduler from a cluster, and the scheduler has found no other.
        None if removal.is_stranded => true,
        _ => is_due(all_run && !removal.is_short()) || eviction.cause_has_cleared && removal.is_short(),
    };
    if is_over { Fate::Ended } else { Fate::GoesOn }
}

/// Returns `None` if another cluster has replaced the copy. No cluster has while the scheduler finds no placement
/// without this one.
fn call_off<'a>(
    removal: &RemovalInputs<'a>,
    member: &MemberState<'a>,
    eviction: Eviction,
) -> Option<Vec<(&'a str, i32)>> {
    if !removal.is_divided() {
        let newcomers = || removal.targets().filter(|target| target.is_newcomer);
        let idle = newcomers().find(|target| !target.is_complete(target.report()));
        let is_replaced = idle.is_none() && newcomers().next().is_some() && !removal.is_stranded;
        let shares = [(member.cluster, removal.replicas)].into_iter().chain(idle.map(|target| (target.cluster, 0)));
        return (!is_replaced).then(|| shares.collect());
    }
    let returned = eviction.replicas.max(1).min(member.replicas()).min(removal.replicas);
    let mut shares = vec![(member.cluster, returned)];
    let mut excess = removal.placed() + i64::from(returned) - i64::from(removal.replicas);
    let mut targets: Vec<_> = removal.targets().collect();
    targets.sort_by_key(|target| !target.is_newcomer);
    for target in targets {
        let share = target.share.unwrap_or(0);
        let ready = target.report().map_or(0, |report| report.ready.unwrap_or(report.proven));
        let taken = (share - ready).max(0).min(excess.max(0).try_into().unwrap_or(i32::MAX));
        shares.extend((taken > 0).then_some((target.cluster, share - taken)));
        excess -= i64::from(taken);
    }
    (returned > 0 && (excess <= 0 || removal.is_stranded)).then_some(shares)
}
