//! Evictions, and the copies that are held while a move is under way.

use convoy_api::{Conditions, HeldCopy, MOVE_STALLED, ResourceBinding, SCHEDULED};
use convoy_features::Gate;
use convoy_planner::{Cause, ObservedState, accompanies, is_mostly_down};

use super::finding::command_on;
use super::{Case, Diagnosis, Finding, Stage};
use crate::Release;

impl Case<'_> {
    pub(super) fn observed_state(&self) -> ObservedState<'_> {
        let scheduled = self.binding.and_then(|binding| binding.status.as_ref()?.conditions.find(SCHEDULED));
        ObservedState {
            is_refused: scheduled.is_some_and(|scheduled| !scheduled.is_true()),
            template: self.template,
            works: self.snapshot.works_of(self.id),
            fleet: &self.fleet,
            now: self.now,
        }
    }

    /// Where the workloads that the object accompanies have copies, by their bindings' status.
    pub(super) fn accompanied_in(&self) -> impl Iterator<Item = String> {
        let binding = self.binding.filter(|_| self.planner.gates.is_on(Gate::SafeRemoval));
        let workloads =
            self.snapshot.bindings.values().filter(move |other| binding.is_some_and(|it| accompanies(it, other)));
        let reports = workloads.flat_map(|workload| &workload.status).flat_map(|status| &status.aggregated_status);
        reports.map(|report| report.cluster_name.clone())
    }

    pub(super) fn examine_evictions(&self, diagnosis: &mut Diagnosis) {
        let Some(binding) = self.binding else { return };
        for task in &binding.spec.graceful_eviction_tasks {
            let message = format!("it is being evicted from {}: {}", task.from_cluster, task.reason);
            diagnosis.add(Stage::Placement, Finding::note(message));
        }
        for awaited in self.planner.awaited(binding, &self.fleet) {
            let when = match awaited.due {
                Some(due) if due > self.now => format!("at {due}"),
                Some(_) => "once a fresh placement would choose that cluster".to_owned(),
                None => "once that cluster has recovered".to_owned(),
            };
            diagnosis.add(Stage::Placement, Finding::note(format!("it may fail back to {} {when}", awaited.cluster)));
        }
        for eviction in self.planner.pending_evictions(binding, &self.observed_state()) {
            let when = match eviction.cause {
                _ if eviction.due > self.now => format!("at {}", eviction.due),
                Cause::Taint if is_mostly_down(&self.fleet) => "once half of the clusters are Ready again".to_owned(),
                Cause::Taint | Cause::Application => "next".to_owned(),
            };
            let why = if eviction.cause == Cause::Taint { "has a NoExecute taint" } else { "runs it unhealthily" };
            diagnosis
                .add(Stage::Placement, Finding::note(format!("{} {why}, and it is evicted {when}", eviction.cluster)));
        }
    }

    pub(super) fn standing_of_held(&self, held: &HeldCopy) -> Finding {
        let what = held.replicas.map_or("its copy is".to_owned(), |replicas| format!("{replicas} replicas are"));
        let message = format!("{what} held: {}", held.message);
        let preview = command_on("release", self.id, &["--dry-run"]);
        // These holds never end by themselves, and their messages say what the user can do.
        if ["BoundClaims", "MoveFailed", "AgentOutdated", "CannotCopy", "CopyFailed", "OneOrdinalRange"]
            .contains(&held.reason.as_str())
        {
            let advice = "choose one of those ways on, or put the placement back. This shows what a release would do";
            return Finding::blocked("MoveHeld", message).next(advice, preview);
        }
        let has_stalled =
            |it: &&ResourceBinding| it.status.as_ref().is_some_and(|it| it.conditions.is_true(MOVE_STALLED));
        match self.binding.filter(has_stalled) {
            None => Finding::waiting("Moving", message).symptom().next("wait for the move to end", None),
            Some(binding) if Release::of(binding).stops_all_that_serves => {
                let message = format!("{message}. The move has stalled, and this is the only copy that serves");
                let advice = "mend the replacement, or put the placement back. A release would stop the workload";
                Finding::blocked("MoveStalled", message).symptom().next(advice, self.edit_policy())
            }
            Some(_) => Finding::blocked("MoveStalled", format!("{message}. The move has stalled"))
                .symptom()
                .next("mend the replacement, or release the held copy. This shows what that would stop", preview),
        }
    }
}
