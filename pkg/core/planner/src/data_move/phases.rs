//! Takes a move from one phase to the next.

use convoy_api::DataMovePhase::{Abandoned, Copying, Overdue, Preparing, Returning, Starting, Stopping};
use convoy_api::{CopyReport, DataMove, DataMovePhase, ResourceBinding, copies_data, keys};
use convoy_features::Gate;
use convoy_safe_removal::{Acceptance, MemberState, RemovalInputs, Side, may_leave_claims, pin};

use super::candidates::{self, Candidate};
use crate::fallback::request_of;
use crate::observed_state::{has_answered, is_covered_by};
use crate::{ObservedState, Planner};

#[expect(clippy::large_enum_variant, reason = "it is only ever returned")]
pub(super) enum Next {
    GoesOn(DataMove),
    /// The destination has the workload now.
    Arrived,
    Forgotten,
}

pub(super) struct Move<'a> {
    pub planner: &'a Planner,
    pub record: &'a DataMove,
    pub binding: &'a ResourceBinding,
    pub observed: &'a ObservedState<'a>,
    pub removal: &'a RemovalInputs<'a>,
    /// What the copier says of this phase's task.
    pub report: Option<&'a CopyReport>,
}

fn side<'a, 'b>(removal: &'a RemovalInputs<'b>, side: Side) -> Option<&'a MemberState<'b>> {
    removal.members.iter().find(|member| member.side == Some(side))
}

impl Move<'_> {
    pub fn next(&self) -> Next {
        let (record, template) = (self.record, &self.observed.template.object);
        let [source, destination] = [Side::Source, Side::Destination].map(|it| side(self.removal, it));
        let is_given_up = match record.claims {
            Some(_) => may_leave_claims(template),
            None => record.phase > Copying && is_covered_by(keys::RELEASED_UP_TO, self.binding, Some(record.since)),
        };
        if record.phase == Abandoned {
            return self.abandoned(source, destination);
        }
        let is_guarded = self.planner.gates.is_on(Gate::SafeRemoval);
        let Some(source) = source.filter(|_| is_guarded && !is_given_up) else {
            return if destination.is_some_and(|it| it.live().is_some()) {
                Next::Arrived
            } else {
                self.enter(Abandoned)
            };
        };
        let is_called_off = destination.is_none_or(|it| it.share.unwrap_or(0) == 0)
            || record.claims.is_some() && !copies_data(template);
        match (record.phase, destination) {
            (Preparing, _) => self.prepare(source, destination),
            (Stopping, Some(destination)) if !is_called_off => self.stop(source, destination),
            (Copying, Some(destination)) if !is_called_off => self.copy(destination),
            (Starting | Overdue, Some(destination)) => self.start(source, destination),
            (Returning, _) => self.finish_return(),
            _ => self.enter(Returning),
        }
    }

    fn stay(&self) -> Next {
        Next::GoesOn(self.record.clone())
    }

    fn enter(&self, phase: DataMovePhase) -> Next {
        Next::GoesOn(DataMove { phase, since: self.observed.now, ..self.record.clone() })
    }

    fn fail(&self, failure: String) -> Next {
        Next::GoesOn(DataMove { phase: Returning, since: self.observed.now, failure, ..self.record.clone() })
    }

    fn is_done(&self) -> bool {
        self.record.claims.is_none() || self.report == Some(&CopyReport::Done)
    }

    fn is_late(&self) -> bool {
        self.observed.now.duration_since(self.record.since) >= self.planner.evictions.stall_after
    }

    fn candidate<'a>(&'a self, source: &MemberState<'a>) -> Option<Candidate<'a>> {
        candidates::examine(source, Some(&self.record.to), self.removal, self.binding, self.observed)?.ok()
    }

    fn prepare(&self, source: &MemberState<'_>, destination: Option<&MemberState<'_>>) -> Next {
        let Some((found, destination)) = self.candidate(source).zip(destination) else { return self.enter(Abandoned) };
        if found.claims.is_none() && self.record.claims.is_some() {
            return self.enter(Abandoned);
        }
        let may_stop = found.claims == self.record.claims
            && self.is_done()
            && [source, destination].iter().all(|member| member.can_start && member.is_reachable)
            && source.protection().is_none()
            && source.anchor.as_ref().is_some_and(|anchor| !anchor.is_unconfirmed)
            && source.report().is_some()
            && destination.acceptance == Acceptance::Accepted
            && self.binding.move_record().is_none();
        let record = DataMove { replicas: found.replicas, claims: found.claims, ..self.record.clone() };
        if !may_stop {
            return Next::GoesOn(record);
        }
        let (served, request) = (source.serving(source.report()), request_of(self.binding));
        Next::GoesOn(DataMove { phase: Stopping, since: self.observed.now, served, request, ..record })
    }

    fn stop(&self, source: &MemberState<'_>, destination: &MemberState<'_>) -> Next {
        if source.deployed.is_none_or(|copy| copy.is_going && source.is_vouched_for) {
            return self.enter(if self.record.claims.is_some() { Copying } else { Starting });
        }
        // Until it is deleted, the old copy may still take an edit that gives it other claims.
        if let Some(known) = &self.record.claims
            && source.anchor.is_some()
            && let Ok(mut claims) =
                candidates::claims_to_carry(source, destination.cluster, self.binding, self.observed)
        {
            claims.ordinals = claims.ordinals.max(known.ordinals);
            if claims != *known {
                return Next::GoesOn(DataMove { claims: Some(claims), ..self.record.clone() });
            }
        }
        if source.live().is_some() && self.is_late() {
            return self.fail(format!("it could not be stopped in time for its move to {}", destination.cluster));
        }
        self.stay()
    }

    fn copy(&self, destination: &MemberState<'_>) -> Next {
        let is_asked = self.observed.works.iter().any(|work| work.cluster() == destination.cluster);
        match self.report {
            _ if !destination.is_reachable => self.fail(format!("{} stopped answering", destination.cluster)),
            Some(CopyReport::Done) => self.enter(Starting),
            Some(CopyReport::Blocked(why)) => self.fail(why.clone()),
            _ if !is_asked && self.is_late() => self.fail(format!("it cannot be sent to {}", destination.cluster)),
            _ => self.stay(),
        }
    }

    /// The side that is to run the replicas, with the share that it has for now. `None` while the workload is scaled to
    /// zero, since only this record then says where its data is.
    fn runner(&self, which: Side) -> Option<MemberState<'_>> {
        side(&pin(self.removal)?.removal, which).filter(|_| self.removal.replicas > 0).cloned()
    }

    fn start(&self, source: &MemberState<'_>, destination: &MemberState<'_>) -> Next {
        let Some(runner) = self.runner(Side::Destination) else { return self.enter(Starting) };
        let share = runner.share.unwrap_or(0);
        if runner.is_complete(runner.report()) && runner.replicas() >= share {
            return Next::Arrived;
        }
        let work = self.observed.work_in(destination.cluster);
        let is_heard = destination.is_reachable && work.is_none_or(|work| has_answered(self.binding, work));
        // Returning would gain nothing if the workload was no healthier before.
        let is_no_worse = runner.report().is_some() && runner.serving(runner.report()) >= self.record.served.min(share);
        match self.record.phase {
            Starting if self.is_late() => self.enter(Overdue),
            Overdue if is_heard && is_no_worse => Next::Arrived,
            Overdue if is_heard && source.can_start => {
                self.fail(format!("it did not become healthy in {} in time", destination.cluster))
            }
            _ => self.stay(),
        }
    }

    /// The return is over once the old cluster reports the workload again, so that its claims hold it there.
    fn finish_return(&self) -> Next {
        let Some(source) = self.runner(Side::Source) else { return self.stay() };
        let is_back = source.share == Some(0) || source.replicas() > 0 && source.report().is_some();
        let has_left = side(self.removal, Side::Destination).is_none_or(|it| it.deployed.is_none());
        if is_back && has_left && self.is_done() { self.enter(Abandoned) } else { self.stay() }
    }

    fn abandoned(&self, source: Option<&MemberState<'_>>, destination: Option<&MemberState<'_>>) -> Next {
        let (record, Some(destination)) = (self.record, destination) else { return Next::Forgotten };
        if !record.is_discarded && !self.is_done() {
            // The unfinished copy keeps its mark, by which its member refuses to start a workload on it.
            let goes_elsewhere = !destination.is_reachable && destination.share.is_none();
            return if goes_elsewhere { Next::Forgotten } else { self.stay() };
        }
        let is_still_failed = !record.failure.is_empty()
            && record.request == request_of(self.binding)
            && !is_covered_by(keys::RETRIED_UP_TO, self.binding, Some(record.since))
            && source.is_some_and(|source| {
                self.candidate(source).is_some_and(|it| it.claims.is_some() == record.claims.is_some())
            });
        if is_still_failed { Next::GoesOn(DataMove { is_discarded: true, ..record.clone() }) } else { Next::Forgotten }
    }
}
