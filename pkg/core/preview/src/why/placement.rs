//! Whether the object is scheduled, and how each cluster stands.

use convoy_api::{Conditions, INTERPRETED, Metadata, ResourceBinding, SCHEDULED};
use convoy_planner::{Planner, ScheduleInputs};
use convoy_policy::Claim;
use convoy_scheduler::{Assumed, Reason, is_handled};

use super::{Case, Diagnosis, Stage, State};
use crate::estimates::HubEstimator;
use crate::index::Groups;
use crate::reasons::{failed_terms, reasons};

/// Why a policy's binding is not this scheduler's to decide.
pub(crate) fn not_scheduled_here(binding: &ResourceBinding, planner: &Planner) -> String {
    let named = &binding.spec.scheduler_name;
    if binding.metadata.is_terminating() {
        "its binding is being deleted".to_owned()
    } else if binding.spec.suspension.as_ref().is_some_and(|suspension| suspension.scheduling == Some(true)) {
        "scheduling is suspended, by its binding's spec.suspension.scheduling".to_owned()
    } else {
        let named = if named.is_empty() { convoy_api::DEFAULT_SCHEDULER } else { named };
        format!("it is left to the scheduler {named}, and this one is {}", planner.scheduler_name)
    }
}

impl Case<'_> {
    pub(super) fn examine_placement(&self, diagnosis: &mut Diagnosis) {
        let Some(binding) = self.binding else { return };
        let spec = &binding.spec;
        let interpreted = binding.status.as_ref().and_then(|status| status.conditions.find(INTERPRETED));
        if let Some(fault) = interpreted.filter(|interpreted| !interpreted.is_true()) {
            diagnosis.add(Stage::Placement, State::Blocked, format!("it cannot be interpreted: {}", fault.message));
        }
        if Claim::on(&binding.metadata).is_none() && !binding.is_managed() {
            let lacks_room = |parent: &ResourceBinding| parent.spec.clusters.is_empty() && parent.spec.replicas > 0;
            if !self.parents.is_empty() && self.parents.iter().all(|parent| lacks_room(parent)) {
                diagnosis.add(Stage::Placement, State::Blocked, "no workload that needs it is placed");
            }
            return;
        }
        if !is_handled(binding, &self.planner.scheduler_name) {
            let state = if spec.clusters.is_empty() { State::Blocked } else { State::Note };
            return diagnosis.add(Stage::Placement, state, not_scheduled_here(binding, self.planner));
        }
        let mut groups = Groups::of(&self.snapshot.bindings);
        groups.leave(self.id, binding);
        let (peers, nothing_planned) = (groups.peers_of(binding), Assumed::new());
        let estimator = HubEstimator::new(self.snapshot, &nothing_planned);
        let inputs = ScheduleInputs { estimator: Some(&estimator), ..peers.inputs(&self.fleet, self.now) };
        let decision = self.planner.explain(binding, &inputs);

        let scheduled = binding.status.as_ref().and_then(|status| status.conditions.find(SCHEDULED));
        let (state, message) = match scheduled {
            Some(refusal) if !refusal.is_true() && spec.queue.is_some() && spec.clusters.is_empty() => {
                let has_clusters = refusal.reason != Reason::NoClusterFit.as_str();
                (if has_clusters { State::Waiting } else { State::Blocked }, refusal.message.clone())
            }
            Some(refusal) if !refusal.is_true() => {
                let stay = if self.snapshot.works_of(self.id).is_empty() { "" } else { " Its running copies stay." };
                (State::Blocked, format!("{}{stay}", refusal.message))
            }
            None => (State::Waiting, "the scheduler has not reported yet".to_owned()),
            Some(_) if spec.clusters.is_empty() => (State::Ok, "it has no replicas to place".to_owned()),
            Some(_) => {
                let shares = spec.clusters.iter().map(|target| match target.replicas {
                    0 => target.name.clone(),
                    replicas => format!("{} ({replicas})", target.name),
                });
                (State::Ok, format!("scheduled to {}", shares.collect::<Vec<_>>().join(", ")))
            }
        };
        diagnosis.add(Stage::Placement, state, message);
        if scheduled.is_some_and(|refusal| refusal.reason == convoy_quota::EXCEEDED) {
            let note = "it goes ahead once the quota is raised, or other workloads of the namespace shrink";
            diagnosis.add(Stage::Placement, State::Note, note);
        } else if spec.queue.is_some() && spec.clusters.is_empty() && decision.outcome.is_ok() {
            diagnosis.add(
                Stage::Placement,
                State::Note,
                "it would fit now, but the room goes to the jobs ahead of it first",
            );
        } else if state == State::Blocked && decision.outcome.is_ok() {
            let note = if estimator.is_accurate() {
                "it fits now, so the hub is about to place it"
            } else {
                "by the general estimate it fits now, so the hub is about to retry, or counts node by node"
            };
            diagnosis.add(Stage::Placement, State::Note, note);
        }
        if let Some(recall) = spec.recall() {
            let note = format!("it returned to the queue at {}: {:?}", recall.time, recall.cause);
            diagnosis.add(Stage::Placement, State::Note, note);
        }
        if spec.is_workload() && spec.placement.as_ref().is_some_and(convoy_scheduler::ignores_spread) {
            diagnosis.add(Stage::Placement, State::Note, "its spreadConstraints have no effect beside static weights");
        }
        if let Some(clusters) = binding.metadata.annotation(convoy_api::keys::FOLLOWED_TO) {
            diagnosis.add(Stage::Placement, State::Note, format!("it follows its policy's workloads to {clusters}"));
        }
        for line in failed_terms(&decision) {
            diagnosis.add(Stage::Placement, State::Note, line);
        }
        diagnosis.clusters = reasons(decision, &spec.clusters);
        let estimate = if estimator.is_accurate() { "accurate" } else { "general" };
        diagnosis.estimate = diagnosis.clusters.iter().any(|reason| reason.free.is_some()).then_some(estimate);
    }
}
