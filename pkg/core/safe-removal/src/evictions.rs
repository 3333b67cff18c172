//! When an eviction is over, and when it is called off.

use crate::{Eviction, MemberState, Order, Purge, RemovalInputs};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fate<'a> {
    GoesOn,
    Ended,
    /// The cluster is a target again. These are the shares that change, its own included; zero drops a target.
    CalledOff(Vec<(&'a str, i32)>),
}

/// `is_guarded` is gate `SafeRemoval`. With it, an eviction lasts for as long as the copy that it is to remove.
pub fn fate<'a>(situation: &RemovalInputs<'a>, site: &MemberState<'a>, is_guarded: bool) -> Fate<'a> {
    let Some(eviction) = site.eviction else { return Fate::Ended };
    let all_run = situation.targets().all(|target| target.is_complete(target.report()));
    let is_due = |is_replaced: bool| {
        site.is_released || eviction.purge != Purge::Never && (eviction.has_timed_out || is_replaced)
    };
    let is_over = match site.deployed {
        _ if !is_guarded => is_due(all_run && (!situation.is_short() || situation.targets().next().is_none())),
        Some(copy) if !copy.is_going && copy.replicas > 0 && site.share.is_none() => {
            let may_return = eviction.cause_has_cleared && !site.is_released;
            return may_return
                .then(|| call_off(situation, site, eviction))
                .flatten()
                .map_or(Fate::GoesOn, Fate::CalledOff);
        }
        Some(copy) if copy.is_going && situation.order == Order::StopFirst => site.is_vouched_for,
        _ => is_due(all_run && !situation.is_short()) || eviction.cause_has_cleared && situation.is_short(),
    };
    if is_over { Fate::Ended } else { Fate::GoesOn }
}

/// `None` if something has replaced the copy. Nothing has while the scheduler finds no placement without it.
fn call_off<'a>(
    situation: &RemovalInputs<'a>,
    site: &MemberState<'a>,
    eviction: Eviction,
) -> Option<Vec<(&'a str, i32)>> {
    if !situation.is_divided() {
        let newcomers = || situation.targets().filter(|target| target.is_newcomer);
        let idle = newcomers().find(|target| !target.is_complete(target.report()));
        let is_replaced = idle.is_none() && newcomers().next().is_some() && !situation.is_stranded;
        let shares = [(site.cluster, situation.replicas)].into_iter().chain(idle.map(|target| (target.cluster, 0)));
        return (!is_replaced).then(|| shares.collect());
    }
    let returned = eviction.replicas.max(1).min(site.replicas()).min(situation.replicas);
    let mut shares = vec![(site.cluster, returned)];
    let mut excess = situation.placed() + i64::from(returned) - i64::from(situation.replicas);
    let mut targets: Vec<_> = situation.targets().collect();
    targets.sort_by_key(|target| !target.is_newcomer);
    for target in targets {
        let share = target.share.unwrap_or(0);
        let ready = target.report().map_or(0, |report| report.ready.unwrap_or(report.proven));
        let taken = (share - ready).max(0).min(excess.max(0).try_into().unwrap_or(i32::MAX));
        shares.extend((taken > 0).then_some((target.cluster, share - taken)));
        excess -= i64::from(taken);
    }
    (returned > 0 && (excess <= 0 || situation.is_stranded)).then_some(shares)
}
