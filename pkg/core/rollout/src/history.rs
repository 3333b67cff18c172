//! The revision history of one object, and the transitions from one revision to another.

use convoy_api::{
    ClusterProgress, ClusterState, Revision, RevisionOutcome, RolloutPhase, RolloutStatus, StageState, whole_seconds,
};
use jiff::Timestamp;

/// The number of revisions that are kept. It is the default `revisionHistoryLimit` of a Deployment.
pub const HISTORY_LIMIT: usize = 10;

/// The status of a new rollout. The first revision counts as good, so that an object's first placement does not wait
/// for any stage.
pub fn first(revision: Revision, now: Timestamp) -> RolloutStatus {
    let revision = Revision { number: 1, outcome: RevisionOutcome::Good, ..revision };
    let mut status = RolloutStatus { revisions: vec![revision], good_revision: 1, ..RolloutStatus::default() };
    status.since = whole_seconds(now);
    return_to_good(&mut status, now);
    status
}

/// The status of a release that has sent nothing yet. Revision 0 has no objects, so that the first release is staged and can
/// be rolled back too.
pub fn before_first_release(snapshot: &str, now: Timestamp) -> RolloutStatus {
    let (created, outcome) = (whole_seconds(now), RevisionOutcome::Good);
    let nothing =
        Revision { created, outcome, change: "nothing".into(), snapshot: snapshot.into(), ..Revision::default() };
    let message = "No revision has been cut yet".to_owned();
    RolloutStatus {
        phase: RolloutPhase::Progressing,
        message,
        since: created,
        revisions: vec![nothing],
        ..RolloutStatus::default()
    }
}

/// Records a revision that the clusters run already, and that so needs no stages.
pub fn adopt(status: &mut RolloutStatus, revision: Revision, now: Timestamp) {
    begin(status, revision, now);
    status.stages.clear();
    complete(status, now);
}

/// Starts a new revision from the first stage. Each cluster keeps its current revision until the rollout reaches it.
pub fn begin(status: &mut RolloutStatus, revision: Revision, now: Timestamp) {
    supersede(status);
    let number = status.revisions.last().map_or(1, |last| last.number + 1);
    status.revisions.push(Revision { number, ..revision });
    status.revision = number;
    start_over(status, now);
    while status.revisions.len() > HISTORY_LIMIT {
        let is_in_use = |it: &Revision| status.in_use().any(|used| used.number == it.number);
        let spare = status.revisions.iter().filter(|it| ![number, status.good_revision].contains(&it.number));
        // Only good revisions can be rolled back to, so the other revisions are dropped first.
        let least = spare.min_by_key(|it| (is_in_use(it), it.outcome == RevisionOutcome::Good)).map(|it| it.number);
        status.revisions.retain(|it| Some(it.number) != least);
    }
}

/// Completes the rollout of an object that was edited back to its last good revision. That revision needs no stages.
pub fn return_to_good(status: &mut RolloutStatus, now: Timestamp) {
    supersede(status);
    status.revision = status.good_revision;
    status.attempt += 1;
    status.stages.clear();
    complete(status, now);
}

pub(crate) fn start_over(status: &mut RolloutStatus, now: Timestamp) {
    status.attempt += 1;
    set_outcome(status, RevisionOutcome::UnderWay);
    for stage in &mut status.stages {
        (stage.state, stage.opens_at, stage.checks) = (StageState::Pending, None, Vec::new());
        for cluster in &mut stage.clusters {
            if cluster.state != ClusterState::Leaving {
                reset(cluster, cluster.revision, ClusterState::Pending);
            }
        }
    }
    enter(status, RolloutPhase::Progressing, String::new(), now);
}

pub(crate) fn complete(status: &mut RolloutStatus, now: Timestamp) {
    status.good_revision = status.revision;
    set_outcome(status, RevisionOutcome::Good);
    for cluster in status.stages.iter_mut().flat_map(|stage| &mut stage.clusters) {
        (cluster.revision, cluster.step, cluster.waits_for) = (status.revision, None, None);
    }
    enter(status, RolloutPhase::Complete, completion_message(status), now);
}

pub(crate) fn completion_message(status: &RolloutStatus) -> String {
    let rolled_out = format!("Revision {} is rolled out", status.revision);
    match status.withheld_revision {
        0 => rolled_out,
        failed => format!(
            "{rolled_out}, without the changes of revision {failed}, which was given up; edit the object, or try them \
             again with `convoyctl rollout resume`"
        ),
    }
}

/// Stops the latest revision, which failed at a time that this record does not cover.
pub fn give_up(status: &mut RolloutStatus, now: Timestamp) {
    set_outcome(status, RevisionOutcome::Failed);
    for cluster in status.stages.iter_mut().flat_map(|stage| &mut stage.clusters) {
        reset(cluster, status.good_revision, ClusterState::Pending);
    }
    let message = format!(
        "Revision {} failed before its record was lost; edit the object, or try it again with `convoyctl rollout resume`",
        status.revision
    );
    enter(status, RolloutPhase::Failed, message, now);
}

/// Rolls all clusters back at once. Going stage by stage would only keep a bad revision running for longer.
pub(crate) fn roll_back(status: &mut RolloutStatus, to: i64, why: &str, now: Timestamp) {
    status.good_revision = to;
    status.attempt += 1;
    for stage in &mut status.stages {
        stage.opens_at = None;
        if stage.state != StageState::Failed {
            stage.state = StageState::Pending;
        }
        for cluster in stage.clusters.iter_mut().filter(|cluster| cluster.revision != to) {
            reset(cluster, to, ClusterState::Sent);
        }
    }
    enter(status, RolloutPhase::RollingBack, format!("{why}. Revision {to} takes its place"), now);
}

pub(crate) fn can_return_to(status: &RolloutStatus, number: i64) -> bool {
    status.numbered(number).is_some_and(|it| it.outcome == RevisionOutcome::Good && !it.snapshot.is_empty())
}

pub(crate) fn reset(cluster: &mut ClusterProgress, revision: i64, state: ClusterState) {
    // A cluster that is halfway through a release's revision must not get the rest at once.
    let step = cluster.step.filter(|_| cluster.revision == revision);
    *cluster = ClusterProgress { name: std::mem::take(&mut cluster.name), revision, state, step, ..Default::default() };
}

pub(crate) fn enter(status: &mut RolloutStatus, phase: RolloutPhase, message: String, now: Timestamp) {
    if status.phase != phase {
        status.phase = phase;
        status.since = whole_seconds(now);
    }
    status.message = message;
}

/// Sets the outcome of the latest revision.
pub(crate) fn set_outcome(status: &mut RolloutStatus, outcome: RevisionOutcome) {
    for revision in &mut status.revisions {
        if revision.number == status.revision {
            revision.outcome = outcome;
        }
    }
}

fn supersede(status: &mut RolloutStatus) {
    if status.numbered(status.revision).is_some_and(|latest| latest.outcome == RevisionOutcome::UnderWay) {
        set_outcome(status, RevisionOutcome::Superseded);
    }
}
