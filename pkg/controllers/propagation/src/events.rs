//! The events that a reconcile records about a template and its binding.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use convoy_api::{Metadata, ResourceBinding, RolloutPhase, RolloutStatus, TemplateReference, Work, keys};
use convoy_planner::{Claimed, EvictionOutcome, PlacedBinding, ScheduleResult, Template};
use convoy_policy::Claim;
use convoy_runtime::{Recorder, Regarding, metrics};
use convoy_scheduler::Scheduled;
use prometheus::IntCounterVec;

use crate::cache::Cache;

static PREEMPTIONS: LazyLock<IntCounterVec> =
    LazyLock::new(|| metrics::counter("policy_preemption_total", "Claims taken by preemption", &["result"]));

static RECALLS: LazyLock<IntCounterVec> =
    LazyLock::new(|| metrics::counter("convoy_job_recalls_total", "Jobs that returned to the queue", &["cause"]));

pub(crate) struct Events {
    cache: Arc<Cache>,
    pub recorder: Recorder,
}

impl Events {
    pub fn new(cache: &Arc<Cache>, recorder: Recorder) -> Self {
        Self { cache: cache.clone(), recorder }
    }

    pub fn record_claim_event(&self, template: &Regarding, claimed: &Claimed) {
        if let (Some(loser), Some(winner)) = (&claimed.preempted, claimed.claim()) {
            PREEMPTIONS.with_label_values(&["success"]).inc();
            self.recorder.normal(template, "PreemptPolicySucceed", format!("{winner} preempted {loser}"));
        }
    }

    pub fn record_binding_event(
        &self,
        template: &Regarding,
        old: Option<&ResourceBinding>,
        new: &ResourceBinding,
        schedule_result: Option<&ScheduleResult>,
        disagreements: &[&str],
    ) {
        let (recorder, binding) = (&self.recorder, &self.cache.regarding(new));
        match schedule_result {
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
        if let Some(recall) = new.spec.recall().filter(|_| old.is_some_and(|old| old.spec.recall().is_none())) {
            let cause = format!("{:?}", recall.cause);
            RECALLS.with_label_values(&[&cause]).inc();
            let clusters = recall.clusters.iter().map(|it| it.name.as_str()).collect::<Vec<_>>().join(", ");
            recorder.warning(template, "ReturnedToQueue", format!("{cause} in {clusters}"));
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

    pub fn record_works_event(
        &self,
        template: &Template,
        binding: Option<&ResourceBinding>,
        writes: &[Work],
        failures: &BTreeMap<String, String>,
    ) {
        let event_targets: Vec<_> = [Regarding(template.reference.clone())]
            .into_iter()
            .chain(binding.map(|b| self.cache.regarding(b)))
            .collect();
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

    pub fn record_warnings(&self, regarding: &Regarding, binding: &ResourceBinding, placed: &PlacedBinding) {
        if placed.move_progress.has_failed
            && let Some(record) = binding.move_record()
        {
            let origins = record.from.iter().map(|origin| origin.name.as_str()).collect::<Vec<_>>().join(", ");
            let message = format!("Its new copy did not become healthy in time, so it returns to {origins}");
            self.recorder.warning(regarding, "MoveFailed", message);
        }
        if let Some(record) = binding.data_move().filter(|it| placed.move_progress.has_failed && !it.failure.is_empty())
        {
            self.recorder.warning(
                regarding,
                "MoveFailed",
                format!("It returns to {}: {}", record.from, record.failure),
            );
        }
        if placed.withholds_edits
            && let Some(ScheduleResult::Unschedulable { message, .. }) = &placed.schedule_result
        {
            self.recorder.warning(regarding, "ApplyPolicyFailed", message);
        }
    }

    /// `started` has a message for each eviction that this reconcile began.
    pub fn record_eviction_events(
        &self,
        template: &Regarding,
        binding: &ResourceBinding,
        closed: &[EvictionOutcome],
        started: Vec<String>,
    ) {
        let started = started.into_iter().map(|message| ("EvictionStarted", message));
        for (reason, message) in closed.iter().map(closing_event).chain(started) {
            self.recorder.normal(&self.cache.regarding(binding), reason, &message);
            self.recorder.normal(template, reason, message);
        }
    }

    pub fn record_stall_event(&self, binding: &ResourceBinding, message: &str) {
        for regarding in [self.cache.regarding(binding), Regarding(binding.spec.resource.clone())] {
            self.recorder.warning(&regarding, "MoveStalled", message);
        }
    }

    pub fn record_rollout_event(&self, subject: &TemplateReference, old: Option<&RolloutStatus>, new: &RolloutStatus) {
        let Some(old) = old.filter(|old| (old.phase, old.revision) != (new.phase, new.revision)) else { return };
        let (regarding, message) = (&Regarding(subject.clone()), &new.message);
        match new.phase {
            RolloutPhase::Progressing if old.revision == new.revision => {}
            RolloutPhase::Progressing => self.recorder.normal(
                regarding,
                "RolloutStarted",
                format!("Revision {} goes out in stages", new.revision),
            ),
            RolloutPhase::AwaitingApproval => self.recorder.normal(regarding, "RolloutAwaitsApproval", message),
            RolloutPhase::Paused => self.recorder.normal(regarding, "RolloutPaused", message),
            RolloutPhase::Failed => self.recorder.warning(regarding, "RolloutFailed", message),
            RolloutPhase::RollingBack => self.recorder.warning(regarding, "RolloutRollingBack", message),
            RolloutPhase::RolledBack => self.recorder.normal(regarding, "RolloutRolledBack", message),
            RolloutPhase::Complete => self.recorder.normal(regarding, "RolloutComplete", message),
        }
    }
}

fn closing_event(outcome: &EvictionOutcome) -> (&'static str, String) {
    match outcome {
        EvictionOutcome::Ended(name) => ("EvictWorkloadFromClusterSucceed", format!("Evicted from cluster {name}")),
        EvictionOutcome::CalledOff(name) => {
            ("EvictionCalledOff", format!("Stays in cluster {name}: the cause has cleared, and nothing replaced it"))
        }
    }
}
