//! Advances a rollout by one step, going through all of its stages.

use std::collections::BTreeMap;

use convoy_api::{
    Cluster, ClusterProgress, ClusterState, Metadata, OnFailure, ReleaseStep, RevisionOutcome, RolloutPhase,
    RolloutPolicySpec, RolloutSpec, RolloutStage, RolloutStatus, StageProgress, StageState,
};
use convoy_selector::matches_cluster;
use jiff::Timestamp;

use crate::checks::Measure;
use crate::cluster::{ClusterObservation, observe};
use crate::history::{can_return_to, complete, completion_message, enter, reset, roll_back, set_outcome};
use crate::requests::{apply_request, record_approvals};
use crate::step::Step;

/// The name of the implicit last stage, for clusters that no stage selects. No stage of a policy can have this name.
const LEFT_OVER: &str = "(the rest)";

/// A cluster that has the object, or is about to get it.
pub struct RolloutTarget<'a> {
    pub cluster: &'a Cluster,
    /// The cluster is meant to run the object, so the revision's health can be judged there.
    pub stays: bool,
    pub has_copy: bool,
    /// The cluster's share, for the queries of checks.
    pub replicas: Option<i32>,
}

pub struct RolloutInputs<'a> {
    pub policy: &'a RolloutPolicySpec,
    pub spec: &'a RolloutSpec,
    pub targets: &'a [RolloutTarget<'a>],
    pub observe: &'a dyn Fn(&ClusterProgress) -> ClusterObservation,
    /// For a stage that has none of the object's clusters, returns why it should have had some, or `None` if the stage
    /// is expected to be empty.
    pub absence_from: &'a dyn Fn(&RolloutStage) -> Option<String>,
    /// Whether the snapshot of a revision can still be read.
    pub is_kept: &'a dyn Fn(i64) -> bool,
    pub measure: Measure<'a>,
    /// Where a cluster begins a revision. `None` sends it all at once.
    pub first_step: Option<ReleaseStep>,
    pub now: Timestamp,
}

/// Advances the rollout's status. Returns the time at which to requeue it, which is when a deadline or a soak ends even
/// if no cluster reports a change.
pub fn advance(status: &mut RolloutStatus, inputs: &RolloutInputs<'_>) -> Option<Timestamp> {
    record_approvals(status, inputs.spec);
    apply_request(status, inputs.spec, inputs.now);
    if status.phase == RolloutPhase::Complete {
        status.message = completion_message(status);
    }
    if matches!(status.phase, RolloutPhase::Complete | RolloutPhase::RolledBack) {
        return None;
    }
    // Regroup even after a failure, so that a cluster that leaves and comes back does not get the failed revision.
    let rules = regroup(status, inputs);
    if status.phase == RolloutPhase::RollingBack {
        follow_rollback(status, inputs);
    }
    if status.phase.is_given_up() {
        return None;
    }
    let mut step = Step { inputs, revision: status.revision, wait: None, failure: None, times: Vec::new() };
    if inputs.spec.paused {
        step.wait = Some((RolloutPhase::Paused, "Paused; `convoyctl rollout resume` goes on".to_owned()));
    }
    let last_filled = status.stages.iter().rposition(|stage| stage.clusters.iter().any(is_counted));
    for (position, (rule, stage)) in rules.iter().zip(&mut status.stages).enumerate() {
        if stage.clusters.iter().any(is_counted) {
            step.advance_stage(rule, stage);
        } else if last_filled.is_some() {
            step.handle_empty_stage(rule, stage, Some(position) < last_filled);
        }
    }
    let failed = status.clusters().find(|cluster| cluster.state == ClusterState::Failed).cloned();
    if let Some(failed) = failed {
        let revision = status.revision;
        let seconds = inputs.policy.progress_deadline_seconds;
        let overdue = || format!("was not healthy in {} within {seconds}s: {}", failed.name, failed.message);
        fail(status, inputs, &format!("Revision {revision} {}", step.failure.unwrap_or_else(overdue)));
        return None;
    }
    let unplaced =
        || last_filled.is_none().then(|| (RolloutPhase::Progressing, "It runs in no cluster to try it in".into()));
    match step.wait.or_else(unplaced) {
        Some((phase, message)) => enter(status, phase, message, inputs.now),
        None => complete(status, inputs.now),
    }
    step.times.into_iter().min()
}

pub(crate) fn is_counted(cluster: &ClusterProgress) -> bool {
    cluster.state != ClusterState::Leaving
}

/// Sorts the current clusters into the policy's current stages, and returns the rule of each stage.
fn regroup(status: &mut RolloutStatus, inputs: &RolloutInputs<'_>) -> Vec<RolloutStage> {
    let mut rules = inputs.policy.stages.clone();
    let rest = rules.iter().position(|rule| rule.target_cluster.is_none()).unwrap_or(rules.len());
    let mut known: BTreeMap<_, _> = status.clusters().map(|it| (it.name.as_str(), it.clone())).collect();
    let mut groups = vec![Vec::new(); rules.len() + 1];
    for RolloutTarget { cluster, stays, has_copy, .. } in inputs.targets {
        let name = cluster.metadata.name();
        let new = || ClusterProgress { name: name.to_owned(), revision: status.good_revision, ..Default::default() };
        let mut progress = known.remove(name).unwrap_or_else(new);
        if *stays != is_counted(&progress) {
            let revision = if *has_copy { progress.revision } else { status.good_revision };
            reset(&mut progress, revision, if *stays { ClusterState::Pending } else { ClusterState::Leaving });
        }
        let selects = |rule: &RolloutStage| rule.target_cluster.as_ref().is_some_and(|it| matches_cluster(it, cluster));
        groups[rules.iter().position(selects).unwrap_or(rest)].push(progress);
    }
    if !groups[rules.len()].is_empty() {
        rules.push(RolloutStage { name: LEFT_OVER.to_owned(), ..RolloutStage::default() });
    }
    let stage = |(rule, clusters): (&RolloutStage, Vec<ClusterProgress>)| {
        let earlier = status.stages.iter().find(|it| it.name == rule.name);
        let mut checks = earlier.map(|it| it.checks.clone()).unwrap_or_default();
        checks.retain(|it| {
            rule.checks.iter().any(|check| check.name == it.name)
                && clusters.iter().any(|cluster| cluster.name == it.cluster)
        });
        StageProgress {
            name: rule.name.clone(),
            state: earlier.map(|it| it.state).unwrap_or_default(),
            clusters,
            opens_at: None,
            checks,
        }
    };
    status.stages = rules.iter().zip(groups).map(stage).collect();
    rules
}

fn fail(status: &mut RolloutStatus, inputs: &RolloutInputs<'_>, why: &str) {
    set_outcome(status, RevisionOutcome::Failed);
    for stage in &mut status.stages {
        if stage.clusters.iter().any(|cluster| cluster.state == ClusterState::Failed) {
            stage.state = StageState::Failed;
        }
    }
    let good = status.good_revision;
    match inputs.policy.on_failure {
        OnFailure::Rollback if can_return_to(status, good) && (inputs.is_kept)(good) => {
            roll_back(status, good, why, inputs.now);
        }
        OnFailure::Rollback => {
            let message = format!("{why}. There is no record of revision {good} to return to; edit the object");
            enter(status, RolloutPhase::Failed, message, inputs.now);
        }
        OnFailure::Pause => enter(status, RolloutPhase::Failed, why.to_owned(), inputs.now),
    }
}

fn follow_rollback(status: &mut RolloutStatus, inputs: &RolloutInputs<'_>) {
    let clusters = status.stages.iter_mut().flat_map(|stage| &mut stage.clusters);
    for cluster in clusters.filter(|cluster| is_counted(cluster) && cluster.state != ClusterState::Pending) {
        observe(cluster, &(inputs.observe)(cluster), None, inputs.now);
    }
    let is_back = |it: &ClusterProgress| {
        matches!(it.state, ClusterState::Pending | ClusterState::Healthy | ClusterState::Leaving)
    };
    if status.clusters().all(is_back) {
        enter(status, RolloutPhase::RolledBack, status.message.clone(), inputs.now);
    }
}
