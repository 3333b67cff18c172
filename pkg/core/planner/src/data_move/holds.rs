//! Says in a binding's held copies how far a move with data has come, or why there is none.

use convoy_api::DataMovePhase::{Abandoned, Copying, Overdue, Preparing, Returning, Starting, Stopping};
use convoy_api::{CopyReport, DataMove, HeldCopy, ResourceBinding};
use convoy_safe_removal::{Acceptance, MemberState, RemovalInputs, Side, Wait};

use super::candidates;
use crate::{ObservedState, Planner};

const COPYING: &str = "CopyingData";
const CANNOT_COPY: &str = "CannotCopy";

impl Planner {
    /// Rewords the holds that safe removal has decided on, and adds one for a source that has no Work any more.
    pub(crate) fn explain_data_move(
        binding: &ResourceBinding,
        removal: &RemovalInputs<'_>,
        observed: &ObservedState<'_>,
        held: &mut Vec<HeldCopy>,
    ) {
        let record = binding.data_move();
        if record.is_none() && !candidates::may_apply(binding, observed) {
            return;
        }
        for copy in held.iter_mut().filter(|copy| ["BoundClaims", "OneOrdinalRange"].contains(&&*copy.reason)) {
            let member = removal.members.iter().find(|member| member.cluster == copy.cluster_name);
            match member.and_then(|member| candidates::examine(member, None, removal, binding, observed)) {
                Some(Ok(_)) => reword(copy, &Wait::OtherMove),
                Some(Err(why)) if copy.reason == "BoundClaims" => {
                    (copy.reason, copy.message) = (CANNOT_COPY.into(), format!("its data cannot be copied: {why}"));
                }
                _ => {}
            }
        }
        let Some(record) = record else { return };
        let position = held.iter().position(|copy| copy.cluster_name == record.from);
        let is_told = |copy: &HeldCopy| match record.phase {
            Stopping => true,
            Abandoned => copy.reason != Wait::OtherMove.reason(),
            _ => false,
        };
        if position.map_or(record.phase == Abandoned, |position| is_told(&held[position])) {
            return;
        }
        let replicas = position.and_then(|position| held.remove(position).replicas);
        let (reason, message) = standing(&record, removal);
        held.push(HeldCopy {
            cluster_name: record.from,
            replicas,
            since: record.since,
            reason: reason.into(),
            message,
        });
    }
}

fn reword(copy: &mut HeldCopy, wait: &Wait) {
    (copy.reason, copy.message) = (wait.reason().to_owned(), wait.to_string());
}

fn standing(record: &DataMove, removal: &RemovalInputs<'_>) -> (&'static str, String) {
    let DataMove { to, failure, .. } = record;
    let find = |side| removal.members.iter().find(|member| member.side == Some(side));
    let (source, destination) = (find(Side::Source), find(Side::Destination));
    let under_way = if record.claims.is_some() { COPYING } else { "MovingOrdinals" };
    let is_lost = source.is_some_and(|source| !source.is_reachable) && ![Starting, Overdue].contains(&record.phase);
    let wait = match record.phase {
        _ if is_lost && record.claims.is_some() => {
            let message = "its data is out of reach, because its cluster is not Ready. To go on without that data, \
                annotate it with convoy.dev/data=leave, and run `convoyctl release`";
            return (CANNOT_COPY, message.to_owned());
        }
        _ if is_lost => Some(Wait::Unreachable),
        Preparing => source.and_then(MemberState::protection).or_else(|| destination.and_then(unfit)),
        _ => None,
    };
    if let Some(wait) = wait {
        return (wait.reason(), wait.to_string());
    }
    match record.phase {
        Preparing | Stopping if record.claims.is_none() => (under_way, format!("its ordinals move to {to}")),
        Preparing => (under_way, format!("it serves while its data is copied to {to}")),
        Stopping | Copying => (under_way, format!("it is stopped while its data is copied to {to}")),
        Starting | Overdue => (under_way, format!("it has gone to {to}, and returns unless it becomes healthy there")),
        Returning if failure.is_empty() => (under_way, format!("it returns, because its move to {to} was called off")),
        Returning => (under_way, format!("it returns from its move to {to}: {failure}")),
        Abandoned if failure.is_empty() || !record.is_discarded => {
            (under_way, format!("its unfinished copy is being removed from {to}"))
        }
        Abandoned => (
            "CopyFailed",
            format!(
                "it has returned from its move to {to}: {failure}. Fix the cause and run `convoyctl release` to try \
                 again, or change its placement"
            ),
        ),
    }
}

fn unfit(destination: &MemberState<'_>) -> Option<Wait> {
    let name = destination.cluster.to_owned();
    match &destination.acceptance {
        _ if !destination.can_start => Some(Wait::DestinationUnfit(vec![name])),
        Acceptance::Refused(why) => Some(Wait::Refused(name, why.clone())),
        Acceptance::Accepted | Acceptance::Unknown => None,
    }
}

/// Adds what the copier says, which only the hub knows.
pub(crate) fn add_report(held: &mut [HeldCopy], report: &CopyReport) {
    let Some(copy) = held.iter_mut().find(|copy| copy.reason == COPYING) else { return };
    match report {
        CopyReport::Running(progress) if !progress.is_empty() => copy.message = format!("{}: {progress}", copy.message),
        CopyReport::Retrying(why) => {
            (copy.reason, copy.message) =
                ("CopyRetrying".into(), format!("{}, which is tried again: {why}", copy.message));
        }
        CopyReport::Blocked(why) => {
            (copy.reason, copy.message) = (CANNOT_COPY.into(), format!("its data cannot be copied: {why}"));
        }
        CopyReport::Running(_) | CopyReport::Done => {}
    }
}
