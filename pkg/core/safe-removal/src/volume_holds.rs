//! Replicas that stay where they are, although the scheduler has placed them elsewhere.
//!
//! A replica stays because its claims are bound, or because its stop-first move has failed. Either way the clusters
//! get other shares than the binding's. The usual rules then move towards those shares, so all their guarantees hold
//! for the rest of the workload.

use crate::{MemberState, Purge, RemovalInputs, Sharing, Wait};

pub struct Pinned<'a> {
    /// With the shares that the clusters are to run for now.
    pub situation: RemovalInputs<'a>,
    /// For each site: why it runs more than the binding gives it.
    pub waits: Vec<Option<Wait>>,
}

/// `None` if the binding's shares stand.
pub fn pin<'a>(situation: &RemovalInputs<'a>) -> Option<Pinned<'a>> {
    let may_pin = situation.has_returned || situation.sites.iter().any(|site| site.anchor.is_some());
    if !may_pin || situation.replicas == 0 || situation.sharing == Sharing::Follows {
        return None;
    }
    let mut pinned = Pinned { situation: situation.clone(), waits: vec![None; situation.sites.len()] };
    if situation.has_returned {
        pinned.fall_back();
    } else if situation.is_divided() {
        pinned.keep_replicas(false);
        // A workload that is scaled up from zero goes back to its claims too.
        pinned.keep_replicas(true);
    } else {
        pinned.keep_copies();
    }
    pinned.waits.iter().any(Option::is_some).then_some(pinned)
}

/// How many replicas have claims in the cluster. A claim that is not from a template serves any number.
fn with_claims(site: &MemberState<'_>) -> i32 {
    site.anchor.as_ref().map_or(0, |anchor| anchor.claims.replicas.unwrap_or(i32::MAX))
}

/// Why the site's replicas may not leave. A release and `purgeMode: Directly` are the user's word that they may.
fn wait_for_claims(site: &MemberState<'_>) -> Option<Wait> {
    let is_free = site.live().is_none() || site.is_released || site.is_purged_directly();
    let anchor = site.anchor.as_ref().filter(|_| !is_free)?;
    Some(if anchor.is_unconfirmed { Wait::ClaimsUnconfirmed } else { Wait::BoundClaims(anchor.claims.clone()) })
}

impl Pinned<'_> {
    fn fall_back(&mut self) {
        let gained = self.situation.sites.iter().filter(|site| site.share > site.fallback);
        let wait = Wait::Returned(gained.map(|site| site.cluster.to_owned()).collect());
        for (site, reason) in self.situation.sites.iter_mut().zip(&mut self.waits) {
            *reason = (site.fallback > site.share).then(|| wait.clone());
            site.share = site.fallback;
        }
        self.situation.is_stranded = false;
    }

    /// Raises a site's share to its replicas with claims, and lowers as much the shares that grow. What is left of its
    /// surplus after that is the user's own scaling down. `is_resting` chooses the sites that run no replica now.
    fn keep_replicas(&mut self, is_resting: bool) {
        for position in 0..self.waits.len() {
            let site = &self.situation.sites[position];
            let Some(wait) = wait_for_claims(site).filter(|_| is_resting == (site.replicas() == 0)) else { continue };
            let (share, most) = (site.share.unwrap_or(0), if is_resting { i32::MAX } else { site.replicas() });
            let mut surplus = most.min(with_claims(site)).min(self.situation.replicas) - share;
            let unplaced = i64::from(self.situation.replicas) - self.situation.placed();
            let mut kept = 0;
            for other in &mut self.situation.sites {
                // A resting site gives way to a target that has claims of its own to start on.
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

    /// Keeps each full copy that has claims, for as long as another would start in its place. Dropping a copy with no
    /// replacement starts nothing on empty volumes, so that goes ahead, and its claims stay as leftovers.
    fn keep_copies(&mut self) {
        let before = self.situation.clone();
        for (position, site) in before.sites.iter().enumerate() {
            let Some(wait) = wait_for_claims(site).filter(|_| site.share.is_none()) else { continue };
            let mut is_replaced = false;
            for (other, adjusted) in before.sites.iter().zip(&mut self.situation.sites) {
                if before.grows(other) && (site.replicas() > 0 || other.anchor.is_none()) {
                    (adjusted.share, is_replaced) = (None, true);
                }
            }
            if is_replaced || before.is_short() && site.replicas() > 0 {
                self.hold_for_volumes(position, before.replicas, if is_replaced { wait } else { Wait::NoDestination });
            }
        }
    }

    fn hold_for_volumes(&mut self, position: usize, share: i32, wait: Wait) {
        let site = &mut self.situation.sites[position];
        site.share = Some(share);
        // No replica is leaving this site, so its mark and its eviction must not make scaling down look like a move.
        if with_claims(site) >= site.replicas() {
            site.eviction.take_if(|eviction| eviction.purge == Purge::Gracefully);
            if let Some(copy) = &mut site.deployed {
                copy.mark.take_if(|mark| !mark.stop_first);
            }
        }
        self.waits[position] = Some(wait);
    }
}
