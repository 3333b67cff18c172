//! Replicas that stay where they are, although the scheduler has placed them elsewhere.
//!
//! A replica stays because its claims are bound, or because its stop-first move has failed. Either way the clusters
//! get other shares than the binding's. The usual rules then move towards those shares, so all their guarantees hold
//! for the rest of the workload.

use crate::{MemberState, Purge, RemovalInputs, Sharing, Side, Wait};

pub struct Pinned<'a> {
    /// The inputs, with the shares that the clusters are to run for now.
    pub removal: RemovalInputs<'a>,
    /// For each member, why it runs more than the binding gives it.
    pub waits: Vec<Option<Wait>>,
}

/// Returns `None` if no replica is pinned, so that the binding's shares apply.
pub fn pin<'a>(removal: &RemovalInputs<'a>) -> Option<Pinned<'a>> {
    if let pinned @ Some(_) = crate::data_moves::pin(removal) {
        return pinned;
    }
    let may_pin = removal.has_returned || removal.members.iter().any(|member| member.anchor.is_some());
    if !may_pin || removal.replicas == 0 || removal.sharing == Sharing::Follows {
        return None;
    }
    let mut pinned = Pinned { removal: removal.clone(), waits: vec![None; removal.members.len()] };
    if removal.has_returned {
        pinned.fall_back();
    } else if removal.is_divided() {
        pinned.keep_replicas(false);
        // A workload that is scaled up from zero goes back to its claims too.
        pinned.keep_replicas(true);
    } else {
        pinned.keep_copies();
    }
    pinned.waits.iter().any(Option::is_some).then_some(pinned)
}

/// How many replicas have claims in the cluster. A claim that is not from a template serves any number.
fn with_claims(member: &MemberState<'_>) -> i32 {
    member.anchor.as_ref().map_or(0, |anchor| anchor.claims.replicas.filter(|_| !anchor.all_stay).unwrap_or(i32::MAX))
}

/// Returns why the member's replicas may not leave. With a release, or `purgeMode: Directly`, the user has said that
/// they may.
fn wait_for_claims(member: &MemberState<'_>) -> Option<Wait> {
    let is_free = member.live().is_none() || member.is_released || member.is_purged_directly();
    let anchor = member.anchor.as_ref().filter(|_| !is_free)?;
    Some(match anchor.claims.count {
        _ if anchor.is_unconfirmed => Wait::ClaimsUnconfirmed,
        0 => Wait::OneRange,
        _ => Wait::BoundClaims(anchor.claims.clone()),
    })
}

impl Pinned<'_> {
    fn fall_back(&mut self) {
        let gained = self.removal.members.iter().filter(|member| member.share > member.fallback);
        let wait = Wait::Returned(gained.map(|member| member.cluster.to_owned()).collect());
        for (member, reason) in self.removal.members.iter_mut().zip(&mut self.waits) {
            *reason = (member.fallback > member.share).then(|| wait.clone());
            member.share = member.fallback;
        }
        self.removal.is_stranded = false;
    }

    /// Raises a member's share to the number of its replicas that have claims, and lowers the growing shares by as
    /// much. Any surplus that remains is the user's own scaling down. `is_resting` chooses the members that run no
    /// replica now.
    fn keep_replicas(&mut self, is_resting: bool) {
        for position in 0..self.waits.len() {
            let member = &self.removal.members[position];
            let Some(wait) = wait_for_claims(member).filter(|_| is_resting == (member.replicas() == 0)) else {
                continue;
            };
            if let Some(taker) = self.taker_of_whole_share(member) {
                let share = self.removal.members[taker].share.take().unwrap_or(0);
                self.hold_for_volumes(position, share, wait);
                continue;
            }
            let (share, most) = (member.share.unwrap_or(0), if is_resting { i32::MAX } else { member.replicas() });
            let mut surplus = most.min(with_claims(member)).min(self.removal.replicas) - share;
            let unplaced = i64::from(self.removal.replicas) - self.removal.placed();
            let mut kept = 0;
            for other in &mut self.removal.members {
                // A member that runs no replica gives way to a target that has claims of its own to start on.
                let floor = other.replicas().max(if is_resting { with_claims(other) } else { 0 });
                let taken = (other.share.unwrap_or(0) - floor).min(surplus).max(0);
                if taken > 0 {
                    other.share = other.share.map(|share| share - taken).filter(|share| *share > 0);
                    (kept, surplus) = (kept + taken, surplus - taken);
                }
            }
            let stranded = if is_resting { 0 } else { surplus.min(unplaced.try_into().unwrap_or(0)).max(0) };
            if kept + stranded > 0 {
                self.hold_for_volumes(
                    position,
                    share + kept + stranded,
                    if kept > 0 { wait } else { Wait::NoDestination },
                );
            }
        }
    }

    /// The position of the member to which this one's whole share can move. It must start no replica of its own before,
    /// so the workload grows where it runs.
    fn taker_of_whole_share(&self, source: &MemberState<'_>) -> Option<usize> {
        source.anchor.as_ref().filter(|anchor| anchor.all_stay && source.share.is_none())?;
        let members = self.removal.members.iter().enumerate();
        let takers = members.filter(|(_, member)| member.replicas() == 0 && member.share >= Some(source.replicas()));
        takers
            .min_by_key(|(_, member)| (member.side != Some(Side::Destination), member.share))
            .map(|(position, _)| position)
    }

    /// Keeps each full copy that has claims, for as long as another would start in its place. Dropping a copy with no
    /// replacement starts nothing on empty volumes, so that goes ahead, and its claims stay as leftovers.
    fn keep_copies(&mut self) {
        let before = self.removal.clone();
        for (position, member) in before.members.iter().enumerate() {
            let Some(wait) = wait_for_claims(member).filter(|_| member.share.is_none()) else { continue };
            let mut is_replaced = false;
            for (other, adjusted) in before.members.iter().zip(&mut self.removal.members) {
                if before.grows(other) && (member.replicas() > 0 || other.anchor.is_none()) {
                    (adjusted.share, is_replaced) = (None, true);
                }
            }
            if is_replaced || before.is_short() && member.replicas() > 0 {
                self.hold_for_volumes(position, before.replicas, if is_replaced { wait } else { Wait::NoDestination });
            }
        }
    }

    fn hold_for_volumes(&mut self, position: usize, share: i32, wait: Wait) {
        let member = &mut self.removal.members[position];
        member.share = Some(share);
        // No replica is leaving this member, so its mark and its eviction must not make scaling down look like a move.
        if with_claims(member) >= member.replicas() {
            member.eviction.take_if(|eviction| eviction.purge == Purge::Gracefully);
            if let Some(copy) = &mut member.deployed {
                copy.mark.take_if(|mark| !mark.stop_first);
            }
        }
        self.waits[position] = Some(wait);
    }
}
