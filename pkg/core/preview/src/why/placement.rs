//! Whether the object is scheduled, and how each cluster stands.

use convoy_api::{BindingSpec, Condition, Conditions, INTERPRETED, Metadata, ResourceBinding, SCHEDULED};
use convoy_planner::{Planner, ScheduleInputs, unusable_clusters};
use convoy_policy::Claim;
use convoy_scheduler::{Assumed, Reason, is_handled, is_in_affinity, may_matter};

use super::finding::{command, command_on};
use super::{Case, Diagnosis, Finding, Stage};
use crate::estimates::HubEstimator;
use crate::index::Groups;
use crate::reasons::{failed_terms, reasons};

const UNSCHEDULED: &str = "Unscheduled";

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
        let (spec, mut add) = (&binding.spec, |finding| diagnosis.add(Stage::Placement, finding));
        let condition = |kind| binding.status.as_ref().and_then(|status| status.conditions.find(kind));
        if let Some(fault) = condition(INTERPRETED).filter(|interpreted| !interpreted.is_true()) {
            let finding = Finding::blocked("Uninterpretable", format!("it cannot be interpreted: {}", fault.message));
            add(finding.next("correct the object, or the script or webhook that reads its kind", self.describe()));
        }
        if Claim::on(&binding.metadata).is_none() && !binding.is_managed() {
            let lacks_room = |parent: &ResourceBinding| parent.spec.clusters.is_empty() && parent.spec.replicas > 0;
            if let Some(first) = self.parents.first().filter(|_| self.parents.iter().all(|it| lacks_room(it))) {
                let ask = command_on("why", &(&first.spec.resource).into(), &[]);
                add(Finding::blocked("ParentNotPlaced", "no workload that needs it is placed")
                    .next("ask about that", ask));
            }
            return;
        }
        if !is_handled(binding, &self.planner.scheduler_name) {
            let why = not_scheduled_here(binding, self.planner);
            return add(if spec.clusters.is_empty() {
                let advice = "see that whatever is to schedule it runs, or correct the policy";
                Finding::blocked("NotScheduledHere", why).next(advice, self.edit_policy())
            } else {
                Finding::note(why)
            });
        }
        let mut groups = Groups::of(&self.snapshot.bindings);
        groups.leave(self.id, binding);
        let (peers, nothing_planned) = (groups.peers_of(binding), Assumed::new());
        let estimator = HubEstimator::new(self.snapshot, &nothing_planned);
        let inputs = ScheduleInputs { estimator: Some(&estimator), ..peers.inputs(&self.fleet, self.now) };
        let decision = self.planner.explain(binding, &inputs);

        let standing = self.scheduling(spec, condition(SCHEDULED));
        let is_refused = standing.reason == UNSCHEDULED;
        add(standing);
        self.named_in_vain(spec, is_refused && decision.outcome.is_err()).into_iter().for_each(&mut add);
        if is_refused && decision.outcome.is_err() {
            let fits_none = || self.fleet.clusters().all(|cluster| !is_in_affinity(spec, cluster));
            let is_explained = unusable_clusters(spec, &self.fleet).next().is_some() && fits_none();
            self.refusal(spec, &decision).filter(|_| !is_explained).into_iter().for_each(&mut add);
        } else if spec.queue.is_some() && spec.clusters.is_empty() && decision.outcome.is_ok() {
            add(Finding::note("it would fit now, but the room goes to the jobs ahead of it first"));
        } else if is_refused && estimator.is_accurate() {
            add(Finding::note("it fits now, so the hub is about to place it"));
        } else if is_refused {
            add(Finding::note(
                "by the general estimate it fits now, so the hub is about to retry, or counts node by node",
            ));
        }
        if let Some(recall) = spec.recall() {
            add(Finding::note(format!("it returned to the queue at {}: {:?}", recall.time, recall.cause)));
        }
        if spec.is_workload() && spec.placement.as_ref().is_some_and(convoy_scheduler::ignores_spread) {
            add(Finding::note("its spreadConstraints have no effect beside static weights"));
        }
        if let Some(clusters) = binding.metadata.annotation(convoy_api::keys::FOLLOWED_TO) {
            add(Finding::note(format!("it follows its policy's workloads to {clusters}")));
        }
        failed_terms(&decision).into_iter().map(Finding::note).for_each(add);

        diagnosis.clusters = reasons(decision, &spec.clusters);
        let is_wanted = |name: &str| self.fleet.get(name).is_some_and(|cluster| may_matter(spec, cluster));
        diagnosis.clusters.sort_by_cached_key(|reason| !is_wanted(&reason.cluster));
        let estimate = if estimator.is_accurate() { "accurate" } else { "general" };
        diagnosis.estimate = diagnosis.clusters.iter().any(|reason| reason.free.is_some()).then_some(estimate);
    }

    /// What the binding's condition `Scheduled` says.
    fn scheduling(&self, spec: &BindingSpec, scheduled: Option<&Condition>) -> Finding {
        let is_queued = spec.queue.is_some() && spec.clusters.is_empty();
        let stay = if self.snapshot.works_of(self.id).is_empty() { "" } else { " Its running copies stay." };
        let of_namespace = |verb: &[&str]| command(&[verb, &["-n", &self.id.namespace]].concat());
        match scheduled {
            None => self.under_way("the scheduler has not reported yet"),
            Some(it) if it.is_true() && spec.clusters.is_empty() => Finding::ok("it has no replicas to place"),
            Some(it) if it.is_true() => {
                let shares = spec.clusters.iter().map(|target| match target.replicas {
                    0 => target.name.clone(),
                    replicas => format!("{} ({replicas})", target.name),
                });
                Finding::ok(format!("scheduled to {}", shares.collect::<Vec<_>>().join(", ")))
            }
            Some(refusal) if is_queued && refusal.reason != Reason::NoClusterFit.as_str() => {
                Finding::waiting("Queued", &refusal.message)
                    .next("wait for room. This shows the queue", of_namespace(&["queue"]))
            }
            Some(refusal) if refusal.reason == convoy_quota::EXCEEDED => {
                let advice = "it goes ahead once the quota is raised, or other workloads of the namespace shrink";
                Finding::blocked("FederatedQuota", format!("{}{stay}", refusal.message))
                    .next(advice, of_namespace(&["describe", "federatedresourcequotas"]))
            }
            Some(refusal) => Finding::blocked(UNSCHEDULED, format!("{}{stay}", refusal.message))
                .symptom()
                .next("see how each cluster stands, and correct the placement", self.edit_policy()),
        }
    }
}
