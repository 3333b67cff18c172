//! Evictions, and the copies that are held while a move is under way.

use convoy_api::{Conditions, HeldCopy, MOVE_STALLED, SCHEDULED};
use convoy_features::Gate;
use convoy_planner::{Cause, ObservedState, accompanies, is_mostly_down};

use super::{Case, Diagnosis, Stage, State};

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
            diagnosis.add(Stage::Placement, State::Note, message);
        }
        for awaited in self.planner.awaited(binding, &self.fleet) {
            let when = match awaited.due {
                Some(due) if due > self.now => format!("at {due}"),
                Some(_) => "once a fresh placement would choose that cluster".to_owned(),
                None => "once that cluster has recovered".to_owned(),
            };
            diagnosis.add(Stage::Placement, State::Note, format!("it may fail back to {} {when}", awaited.cluster));
        }
        for eviction in self.planner.pending_evictions(binding, &self.observed_state()) {
            let when = match eviction.cause {
                _ if eviction.due > self.now => format!("at {}", eviction.due),
                Cause::Taint if is_mostly_down(&self.fleet) => "once half of the clusters are Ready again".to_owned(),
                Cause::Taint | Cause::Application => "next".to_owned(),
            };
            let why = if eviction.cause == Cause::Taint { "has a NoExecute taint" } else { "runs it unhealthily" };
            diagnosis.add(
                Stage::Placement,
                State::Note,
                format!("{} {why}, and it is evicted {when}", eviction.cluster),
            );
        }
    }

    pub(super) fn standing_of_held(&self, held: &HeldCopy) -> (State, String) {
        let what = held.replicas.map_or("its copy is".to_owned(), |replicas| format!("{replicas} replicas are"));
        let message = format!("{what} held: {}", held.message);
        match self.binding.and_then(|binding| binding.status.as_ref()?.conditions.find(MOVE_STALLED)) {
            // These holds never end by themselves, and their messages say what the user can do.
            _ if ["BoundClaims", "MoveFailed", "AgentOutdated", "CannotCopy", "CopyFailed", "OneOrdinalRange"]
                .contains(&held.reason.as_str()) =>
            {
                (State::Blocked, message)
            }
            Some(_) => (State::Blocked, format!("{message}. The move has stalled; see `convoyctl release --help`")),
            None => (State::Waiting, message),
        }
    }
}
