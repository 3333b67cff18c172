//! Events about templates and bindings, and the problems that a policy's status shows.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use convoy_api::{Metadata, ResourceBinding, TemplateId, Work, keys};
use convoy_planner::{Claimed, ScheduleResult, Template};
use convoy_policy::Claim;
use convoy_runtime::{Error, Key, Regarding, metrics};
use convoy_scheduler::Scheduled;
use prometheus::IntCounterVec;

use crate::Propagation;

static PREEMPTIONS: LazyLock<IntCounterVec> =
    LazyLock::new(|| metrics::counter("policy_preemption_total", "Claims taken by preemption", &["result"]));

impl Propagation {
    pub(crate) fn regarding(&self, binding: &ResourceBinding) -> Regarding {
        Regarding::new(self.hub.bindings.resource(binding.metadata.namespace()), &binding.metadata)
    }

    pub(crate) fn set_problem(&self, id: &TemplateId, problem: Option<(Claim, String)>) {
        let earlier = match problem.clone() {
            Some(problem) => self.problems.insert(id.clone(), problem),
            None => self.problems.remove(id).map(|(_, earlier)| earlier),
        };
        if earlier != problem {
            for (policy, _) in earlier.into_iter().chain(problem) {
                self.enqueue_policy(Key::new(&policy.namespace, &policy.name));
            }
        }
    }

    pub(crate) fn report_blocked(
        &self,
        id: &TemplateId,
        template: &Regarding,
        claimed: &Claimed,
        reason: &'static str,
        error: &Error,
    ) {
        if !error.is_stale() {
            self.recorder.warning(template, reason, error.to_string());
            self.set_problem(id, claimed.claim().map(|policy| (policy, error.to_string())));
        }
    }

    pub(crate) fn note_waiting(&self, id: &TemplateId, template: &Regarding, claimed: &Claimed) {
        if let Some((policy, why)) = &claimed.waiting {
            self.recorder.warning(template, "ApplyPolicyFailed", format!("{policy} is not applied: {why}"));
        }
        self.set_problem(id, claimed.waiting.clone());
    }

    pub(crate) fn record_claim_event(&self, template: &Regarding, claimed: &Claimed) {
        if let (Some(loser), Some(winner)) = (&claimed.preempted, claimed.claim()) {
            PREEMPTIONS.with_label_values(&["success"]).inc();
            self.recorder.normal(template, "PreemptPolicySucceed", format!("{winner} preempted {loser}"));
        }
    }

    pub(crate) fn record_binding_event(
        &self,
        template: &Regarding,
        old: Option<&ResourceBinding>,
        new: &ResourceBinding,
        verdict: Option<&ScheduleResult>,
        disagreements: &[&str],
    ) {
        let (recorder, binding) = (&self.recorder, &self.regarding(new));
        match verdict {
            Some(ScheduleResult::Unschedulable { message, .. }) => {
                recorder.warning(template, "ScheduleBindingFailed", message);
                recorder.warning(binding, "ScheduleBindingFailed", message);
            }
            Some(ScheduleResult::Scheduled { .. }) if old.is_none_or(|old| old.spec.clusters != new.spec.clusters) => {
                let message =
                    Scheduled { clusters: new.spec.clusters.clone(), affinity_name: String::new() }.to_string();
                recorder.verbose(binding, "ScheduleBindingSucceed", &message);
                recorder.normal(template, "ScheduleBindingSucceed", message);
            }
            _ => {}
        }
        // A disagreement can arise with no change to the binding.
        if !disagreements.is_empty() {
            let message = format!("The workloads that need this object disagree: {}", disagreements.join("; "));
            recorder.warning(binding, "DependencyPolicyConflict", message);
        }
        if old.is_some_and(|old| old.metadata.resource_version == new.metadata.resource_version) {
            return;
        }
        if let Some(policy) = Claim::on(&new.metadata) {
            recorder.verbose(template, "ApplyPolicySucceed", format!("Applied {policy}"));
            if new.spec.is_workload() {
                recorder.verbose(template, "GetReplicasSucceed", "Read the replicas and what they need");
            }
        }
        if new.metadata.annotation(keys::DEPENDENCIES).is_some() {
            recorder.verbose(template, "GetDependenciesSucceed", "Found the objects that this one needs");
            recorder.verbose(
                binding,
                "SyncScheduleResultToDependenciesSucceed",
                "The dependencies follow these clusters",
            );
        }
    }

    pub(crate) fn record_works_event(
        &self,
        template: &Template,
        binding: Option<&ResourceBinding>,
        writes: &[Work],
        failures: &BTreeMap<String, String>,
    ) {
        let event_targets: Vec<_> =
            [Regarding(template.reference.clone())].into_iter().chain(binding.map(|b| self.regarding(b))).collect();
        let failed: Vec<_> = failures.iter().map(|(cluster, why)| format!("Cluster {cluster}: {why}")).collect();
        for regarding in &event_targets {
            if !failed.is_empty() {
                self.recorder.warning(regarding, "SyncWorkFailed", failed.join("; "));
            } else if !writes.is_empty() {
                self.recorder.verbose(regarding, "SyncWorkSucceed", "Every Work is up to date");
            }
        }
        let applied = [keys::APPLIED_OVERRIDES, keys::APPLIED_CLUSTER_OVERRIDES];
        if writes.iter().any(|work| applied.iter().any(|key| work.metadata.annotation(key).is_some())) {
            self.recorder.verbose(&event_targets[0], "ApplyOverridePolicySucceed", "Applied the override policies");
        }
    }
}
