//! The result of scheduling.

use std::fmt;

use convoy_api::TargetCluster;
use serde::Serialize;

use crate::Explanation;

#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    /// If every term of `clusterAffinities` fails, the failure is that of the first one tried.
    pub outcome: Result<Scheduled, Failure>,
    /// The terms that were tried and failed, in order.
    pub failed_terms: Vec<FailedTerm>,
    /// Explains the attempt that produced `outcome`.
    pub explanation: Explanation,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Scheduled {
    /// Sorted by name.
    pub clusters: Vec<TargetCluster>,
    /// The term of `clusterAffinities` that was used. Empty if the placement has none.
    pub affinity_name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FailedTerm {
    pub affinity_name: String,
    pub failure: Failure,
}

/// The reason and message of a `Scheduled` condition that is False.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub reason: Reason,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Reason {
    /// No cluster passed the filters.
    NoClusterFit,
    /// The selected clusters have too little capacity.
    Unschedulable,
    /// The spread constraints cannot be met.
    SchedulerError,
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoClusterFit => "NoClusterFit",
            Self::Unschedulable => "Unschedulable",
            Self::SchedulerError => "SchedulerError",
        }
    }
}

impl Scheduled {
    /// The reason of a `Scheduled` condition that is True.
    pub const REASON: &str = "Success";
    /// The message of a `Scheduled` condition that is True.
    pub const MESSAGE: &str = "Binding has been scheduled successfully.";
}

/// The message of the `ScheduleBindingSucceed` event.
impl fmt::Display for Scheduled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shares: Vec<_> = self.clusters.iter().map(|it| format!("{}:{}", it.name, it.replicas)).collect();
        write!(f, "{} Result: {{{}}}", Self::MESSAGE, shares.join(", "))
    }
}
