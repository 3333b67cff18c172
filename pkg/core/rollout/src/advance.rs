//! One step of a rollout, through all its stages.

use std::collections::BTreeMap;

use convoy_api::{
    Cluster, ClusterProgress, ClusterState, Metadata, OnFailure, RevisionOutcome, RolloutPhase, RolloutPolicySpec,
    RolloutSpec, RolloutStage, RolloutStatus, StageProgress, StageState,
};
use convoy_selector::matches_cluster;
use jiff::Timestamp;

use crate::cluster::{ClusterObservation, observe};
use crate::history::{can_return_to, complete, enter, reset, roll_back, set_outcome};
use crate::requests::obey;
use crate::step::Step;

/// No stage of a policy can have this name.
const LEFT_OVER: &str = "(the rest)";

/// A cluster where the object is, or is to be.
pub struct RolloutTarget<'a> {
    pub cluster: &'a Cluster,
    /// It is to run something, by which a revision can be judged.
    pub stays: bool,
    pub has_copy: bool,
}

pub struct RolloutInputs<'a> {
    pub policy: &'a RolloutPolicySpec,
    pub spec: &'a RolloutSpec,
    pub places: &'a [RolloutTarget<'a>],
    pub look_at: &'a dyn Fn(&ClusterProgress) -> ClusterObservation,
    /// Why a stage that has none of the object's clusters should have had some, if it should.
    pub absence_from: &'a dyn Fn(&RolloutStage) -> Option<String>,
    /// Whether a revision can still be read.
    pub is_kept: &'a dyn Fn(i64) -> bool,
    pub now: Timestamp,
}

/// Gives the next time at which it may go on with no news from any cluster.
pub fn advance(status: &mut RolloutStatus, scene: &RolloutInputs<'_>) -> Option<Timestamp> {
    obey(status, scene.spec, scene.now);
    if matches!(status.phase, RolloutPhase::Complete | RolloutPhase::RolledBack) {
        return None;
    }
    // Also after a failure, so that a cluster that leaves and comes back does not get the failed revision.
    let rules = regroup(status, scene);
    if status.phase == RolloutPhase::RollingBack {
        follow_rollback(status, scene);
    }
    if status.phase.is_given_up() {
        return None;
    }
    let mut step = Step { scene, revision: status.revision, wait: None, times: Vec::new() };
    if scene.spec.paused {
        step.wait = Some((RolloutPhase::Paused, "Paused; `convoyctl rollout resume` goes on".to_owned()));
    }
    let last_filled = status.stages.iter().rposition(|stage| stage.clusters.iter().any(is_counted));
    for (position, (rule, stage)) in rules.iter().zip(&mut status.stages).enumerate() {
        if stage.clusters.iter().any(is_counted) {
            step.work_on(rule, stage);
        } else if last_filled.is_some() {
            step.pass_over(rule, stage, Some(position) < last_filled);
        }
    }
    let failed = status.clusters().find(|cluster| cluster.state == ClusterState::Failed).cloned();
    if let Some(failed) = failed {
        let (revision, seconds) = (status.revision, scene.policy.progress_deadline_seconds);
        let why =
            format!("Revision {revision} was not healthy in {} within {seconds}s: {}", failed.name, failed.message);
        fail(status, scene, &why);
        return None;
    }
    let unplaced =
        || last_filled.is_none().then(|| (RolloutPhase::Progressing, "It runs in no cluster to try it in".into()));
    match step.wait.or_else(unplaced) {
        Some((phase, message)) => enter(status, phase, message, scene.now),
        None => complete(status, scene.now),
    }
    step.times.into_iter().min()
}

pub(crate) fn is_counted(cluster: &ClusterProgress) -> bool {
    cluster.state != ClusterState::Leaving
}

/// Sorts the clusters into the policy's stages as both now are, and gives the rule of each stage.
fn regroup(status: &mut RolloutStatus, scene: &RolloutInputs<'_>) -> Vec<RolloutStage> {
    let mut rules = scene.policy.stages.clone();
    let rest = rules.iter().position(|rule| rule.target_cluster.is_none()).unwrap_or(rules.len());
    let mut known: BTreeMap<_, _> = status.clusters().map(|it| (it.name.as_str(), it.clone())).collect();
    let mut groups = vec![Vec::new(); rules.len() + 1];
    for RolloutTarget { cluster, stays, has_copy } in scene.places {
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
    let earlier = |name: &str| status.stages.iter().find(|it| it.name == name).map(|it| it.state).unwrap_or_default();
    let stage = |(rule, clusters): (&RolloutStage, _)| StageProgress {
        name: rule.name.clone(),
        state: earlier(&rule.name),
        clusters,
    };
    status.stages = rules.iter().zip(groups).map(stage).collect();
    rules
}

fn fail(status: &mut RolloutStatus, scene: &RolloutInputs<'_>, why: &str) {
    set_outcome(status, RevisionOutcome::Failed);
    for stage in &mut status.stages {
        if stage.clusters.iter().any(|cluster| cluster.state == ClusterState::Failed) {
            stage.state = StageState::Failed;
        }
    }
    let good = status.good_revision;
    match scene.policy.on_failure {
        OnFailure::Rollback if can_return_to(status, good) && (scene.is_kept)(good) => {
            roll_back(status, good, why, scene.now);
        }
        OnFailure::Rollback => {
            let message = format!("{why}. There is no record of revision {good} to return to; edit the object");
            enter(status, RolloutPhase::Failed, message, scene.now);
        }
        OnFailure::Pause => enter(status, RolloutPhase::Failed, why.to_owned(), scene.now),
    }
}

fn follow_rollback(status: &mut RolloutStatus, scene: &RolloutInputs<'_>) {
    let clusters = status.stages.iter_mut().flat_map(|stage| &mut stage.clusters);
    for cluster in clusters.filter(|cluster| is_counted(cluster) && cluster.state != ClusterState::Pending) {
        observe(cluster, &(scene.look_at)(cluster), None, scene.now);
    }
    let is_back = |it: &ClusterProgress| {
        matches!(it.state, ClusterState::Pending | ClusterState::Healthy | ClusterState::Leaving)
    };
    if status.clusters().all(is_back) {
        enter(status, RolloutPhase::RolledBack, status.message.clone(), scene.now);
    }
}
