//! Tracks the progress of one cluster towards a revision.

use convoy_api::{ClusterProgress, ClusterState, whole_seconds_up};
use jiff::{SignedDuration, Timestamp};

use crate::history::reset;

/// The observed state of a cluster, relative to the revision that it should run.
///
/// A report `is_fresh` if it was read from the member after [`ClusterProgress::asked`]. A member may be unreachable for
/// a while before its Cluster object says so. To avoid deciding on stale health, a deadline or a soak ends only on a
/// fresh report.
#[derive(Clone, Debug, PartialEq)]
pub enum ClusterObservation {
    /// The cluster is not Ready, or writes to it are not allowed.
    OutOfReach(String),
    /// The cluster has never reported on the object.
    New,
    /// A Work does not have the revision yet.
    Unsent(String),
    Unreported,
    /// The object is unhealthy. Time before `not_before` does not count towards the progress deadline.
    Unhealthy {
        why: String,
        not_before: Option<Timestamp>,
        is_fresh: bool,
    },
    Healthy {
        is_fresh: bool,
    },
    /// Something has failed for good, such as a Job, so no deadline is waited for.
    Failed(String),
}

pub(crate) fn after(start: Timestamp, seconds: i32) -> Timestamp {
    start.saturating_add(SignedDuration::from_secs(seconds.into())).unwrap_or(Timestamp::MAX)
}

/// Updates a cluster's progress from an observation. If `deadline` is `None`, unhealthy time is not counted. Returns
/// the time at which the cluster will miss its deadline, if that is in the future.
pub(crate) fn observe(
    cluster: &mut ClusterProgress,
    seen: &ClusterObservation,
    deadline: Option<i32>,
    now: Timestamp,
) -> Option<Timestamp> {
    let (state, message) = match seen {
        ClusterObservation::Unreported if matches!(cluster.state, ClusterState::Updating | ClusterState::Healthy) => {
            return None;
        }
        ClusterObservation::OutOfReach(why) => (ClusterState::Unreachable, why.as_str()),
        ClusterObservation::Unsent(why) => (ClusterState::Sent, why.as_str()),
        ClusterObservation::New | ClusterObservation::Unreported => (ClusterState::Sent, ""),
        ClusterObservation::Healthy { .. } => (ClusterState::Healthy, ""),
        ClusterObservation::Failed(why) if deadline.is_some() => (ClusterState::Failed, why.as_str()),
        ClusterObservation::Failed(why) | ClusterObservation::Unhealthy { why, .. } => {
            (ClusterState::Updating, why.as_str())
        }
    };
    if cluster.state != state {
        reset(cluster, cluster.revision, state);
        cluster.since = (state == ClusterState::Healthy).then(|| whole_seconds_up(now));
    }
    message.clone_into(&mut cluster.message);
    let ClusterObservation::Unhealthy { not_before, is_fresh, .. } = seen else { return None };
    let Some(deadline) = deadline else {
        cluster.since = None;
        cluster.asked = None;
        return None;
    };
    let since = cluster.since.unwrap_or(whole_seconds_up(now)).max(not_before.unwrap_or(Timestamp::MIN));
    let due = after(since, deadline);
    if due <= now && *is_fresh && cluster.asked == Some(due) {
        cluster.state = ClusterState::Failed;
    }
    cluster.since = Some(since);
    cluster.asked = (due <= now).then_some(due);
    (due > now).then_some(due)
}
