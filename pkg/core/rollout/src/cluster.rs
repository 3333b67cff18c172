//! One cluster on its way to a revision.

use convoy_api::{ClusterProgress, ClusterState, whole_seconds_up};
use jiff::{SignedDuration, Timestamp};

use crate::history::reset;

/// How a cluster stands with the revision that it is to run.
///
/// A report `is_fresh` if it was read from the member after [`ClusterProgress::asked`]. A member may have been silent
/// for a while before its Cluster says so, and no deadline or soak ends on an older report.
#[derive(Clone, Debug, PartialEq)]
pub enum ClusterObservation {
    /// It is not Ready, or nothing may be written to it.
    OutOfReach(String),
    /// It has never reported on the object.
    New,
    /// A Work does not have the revision yet.
    Unsent(String),
    Unreported,
    /// Nothing before `not_before` counts against it.
    Unhealthy {
        why: String,
        not_before: Option<Timestamp>,
        is_fresh: bool,
    },
    Healthy {
        is_fresh: bool,
    },
}

pub(crate) fn after(start: Timestamp, seconds: i32) -> Timestamp {
    start.saturating_add(SignedDuration::from_secs(seconds.into())).unwrap_or(Timestamp::MAX)
}

/// With no `deadline`, the clock stands still. Gives the time at which the cluster fails, if that is still to come.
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
        ClusterObservation::Unhealthy { why, .. } => (ClusterState::Updating, why.as_str()),
        ClusterObservation::Healthy { .. } => (ClusterState::Healthy, ""),
    };
    if cluster.state != state {
        reset(cluster, cluster.revision, state);
        cluster.since = (state == ClusterState::Healthy).then(|| whole_seconds_up(now));
    }
    message.clone_into(&mut cluster.message);
    let ClusterObservation::Unhealthy { not_before, is_fresh, .. } = seen else { return None };
    let Some(deadline) = deadline else {
        (cluster.since, cluster.asked) = (None, None);
        return None;
    };
    let since = cluster.since.unwrap_or(whole_seconds_up(now)).max(not_before.unwrap_or(Timestamp::MIN));
    let due = after(since, deadline);
    if due <= now && *is_fresh && cluster.asked == Some(due) {
        cluster.state = ClusterState::Failed;
    }
    (cluster.since, cluster.asked) = (Some(since), (due <= now).then_some(due));
    (due > now).then_some(due)
}
