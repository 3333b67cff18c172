//! What each cluster runs of one object, and what it is to run.
//!
//! An object with no replicas counts as one replica in each cluster.

use convoy_api::{BoundClaims, DataMovePhase, HoldMark};
use jiff::Timestamp;

use crate::{Action, Step, Wait};

#[derive(Clone)]
pub struct RemovalInputs<'a> {
    /// Every cluster that is a target, has a Work or is being evicted from.
    pub members: Vec<MemberState<'a>>,
    pub sharing: Sharing,
    /// The template's replicas. No cluster ever keeps more.
    pub replicas: i32,
    pub order: Order,
    /// The scheduler has found no placement for what an eviction left.
    pub is_stranded: bool,
    /// A stop-first move has failed, so each member's `fallback` is used in place of its share.
    pub has_returned: bool,
    /// The phase of the move that carries claims or ordinals, and the replicas that it moves.
    pub data_move: Option<(DataMovePhase, i32)>,
    pub now: Timestamp,
}

/// A member's part in the move that carries claims or ordinals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Source,
    Destination,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    Divided,
    /// Each cluster has a full copy.
    Whole,
    /// The object has no placement of its own, and goes wherever workloads need it.
    Follows,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    StartFirst,
    /// The old copy stops before the new one starts, because the workload must not run twice.
    StopFirst,
}

#[derive(Clone, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct MemberState<'a> {
    pub cluster: &'a str,
    /// `None` where the cluster is not a target.
    pub share: Option<i32>,
    pub deployed: Option<Deployed>,
    pub eviction: Option<Eviction>,
    pub is_reachable: bool,
    /// A Work written now would be applied.
    pub can_start: bool,
    /// The cluster, the template or the member's object forbids removals.
    pub has_hold_label: bool,
    /// A user has said that the copy may go, whatever it waits for.
    pub is_released: bool,
    /// A user has said that the copy's pods have ended, so that no replacement need wait for them.
    pub is_vouched_for: bool,
    /// The member's agent would delete the copy's claims with it.
    pub would_lose_claims: bool,
    /// The claims that keep its replicas from moving.
    pub anchor: Option<Anchor>,
    /// The share that it had before a stop-first move.
    pub fallback: Option<i32>,
    /// Whether the member would accept its share, according to a dry run.
    pub acceptance: Acceptance,
    /// The member was not a target when the last eviction began.
    pub is_newcomer: bool,
    pub side: Option<Side>,
}

/// Bound claims. A replica that left them would start on empty volumes. With no claims, it is a range of ordinals, and a
/// replica that left it would get another name.
#[derive(Clone, Debug, Default)]
pub struct Anchor {
    pub claims: BoundClaims,
    /// The member last said that none is bound, and has yet to confirm that this is still so.
    pub is_unconfirmed: bool,
    /// The replicas that have no claims stay too.
    pub all_stay: bool,
}

/// The result of a dry run in a cluster that is to take replicas over.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Acceptance {
    #[default]
    Unknown,
    Accepted,
    Refused(String),
}

/// A cluster's Work.
#[derive(Clone, Copy, Debug, Default)]
pub struct Deployed {
    pub replicas: i32,
    /// The Work is deleted, and the member has yet to remove its object.
    pub is_going: bool,
    pub mark: Option<HoldMark>,
    /// `None` unless the cluster is reachable and has applied the Work as it now is.
    pub report: Option<Report>,
}

/// Counts are `None` where the kind's status does not give them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Report {
    /// The report was read from the member after the move began.
    pub is_fresh: bool,
    pub is_healthy: bool,
    /// The replicas that serve, at any revision.
    pub ready: Option<i32>,
    /// The replicas that are known to be available at the current revision.
    pub proven: i32,
    /// The pods that may still run.
    pub running: Option<i32>,
}

#[derive(Clone, Copy, Debug)]
pub struct Eviction {
    pub purge: Purge,
    /// The share that the cluster had.
    pub replicas: i32,
    pub has_timed_out: bool,
    pub cause_has_cleared: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purge {
    Gracefully,
    Directly,
    Never,
}

impl MemberState<'_> {
    pub fn live(&self) -> Option<&Deployed> {
        self.deployed.as_ref().filter(|copy| !copy.is_going)
    }

    pub fn replicas(&self) -> i32 {
        self.live().map_or(0, |copy| copy.replicas)
    }

    pub(crate) fn mark(&self) -> Option<HoldMark> {
        self.live()?.mark
    }

    pub fn report(&self) -> Option<&Report> {
        self.live()?.report.as_ref()
    }

    pub(crate) fn fresh_report(&self) -> Option<&Report> {
        self.report().filter(|report| report.is_fresh)
    }

    /// Whether the member runs its whole share, according to this report.
    pub fn is_complete(&self, report: Option<&Report>) -> bool {
        report.is_some_and(|report| report.is_healthy && report.proven >= self.share.unwrap_or(0))
    }

    /// The replicas that serve, by this report. A kind that counts none serves all or nothing.
    pub fn serving(&self, report: Option<&Report>) -> i32 {
        report.map_or(0, |report| report.ready.unwrap_or(if report.is_healthy { self.replicas() } else { 0 }))
    }

    pub fn is_purged_directly(&self) -> bool {
        self.eviction.is_some_and(|eviction| eviction.purge == Purge::Directly)
    }

    /// Returns why no replica may be taken from the member, however well the replacement runs.
    pub fn protection(&self) -> Option<Wait> {
        let is_suppressed = self.eviction.is_some_and(|eviction| eviction.purge == Purge::Never) && !self.is_released;
        let causes = [
            (self.has_hold_label, Wait::Label),
            (is_suppressed, Wait::Suppressed),
            (self.would_lose_claims, Wait::UnguardedAgent),
        ];
        causes.into_iter().find_map(|(applies, wait)| applies.then_some(wait))
    }
}

impl<'a> RemovalInputs<'a> {
    pub fn is_divided(&self) -> bool {
        self.sharing == Sharing::Divided
    }

    pub(crate) fn targets(&self) -> impl Iterator<Item = &MemberState<'a>> {
        self.members.iter().filter(|member| member.share.is_some())
    }

    pub(crate) fn placed(&self) -> i64 {
        self.members.iter().filter_map(|member| member.share).map(i64::from).sum()
    }

    /// Whether some of the workload has no cluster to go to.
    pub(crate) fn is_short(&self) -> bool {
        self.is_stranded || self.targets().next().is_none() || self.is_divided() && self.placed() < self.replicas.into()
    }

    pub(crate) fn has_other_copy(&self) -> bool {
        self.targets().any(|member| member.report().is_some())
    }

    /// Whether the member runs replicas that another cluster is to run instead. A duplicated workload that scales down
    /// hands nothing over.
    pub fn has_surplus(&self, member: &MemberState<'_>) -> bool {
        (self.is_divided() || member.share.is_none()) && member.replicas() > member.share.unwrap_or(0)
    }

    /// Whether the member is to start replicas that another cluster may still run. A duplicated workload that scales up
    /// takes nothing over.
    pub fn grows(&self, member: &MemberState<'_>) -> bool {
        member.share.is_some_and(|share| share > member.replicas()) && (self.is_divided() || member.replicas() == 0)
    }

    pub(crate) fn mark_for(&self, member: &MemberState<'_>) -> HoldMark {
        member.mark().unwrap_or(HoldMark::new(self.now))
    }

    pub(crate) fn held(&self, member: &MemberState<'_>, action: Action, wait: Wait) -> Step {
        Step { mark: Some(self.mark_for(member)), wait: Some(wait), ..action.into() }
    }
}
