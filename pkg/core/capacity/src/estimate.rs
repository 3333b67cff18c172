//! The answer of an estimator.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Resource;

/// How many more times a demand fits, and what limits that number.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Estimate {
    pub count: i32,
    pub limit: Limit,
}

/// The limit that keeps an estimate from being higher.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Limit {
    /// Where nodes differ, the resource that is short on most of them.
    Resource(Resource),
    /// An entry, such as `requests.cpu`, of the ResourceQuota with this name.
    Quota { name: Arc<str>, entry: Arc<str> },
    /// No usable node passes the pod's selectors and tolerations.
    Nodes,
    /// The Cluster has no resource summary.
    NoSummary,
    /// The estimator gave a number without a reason.
    Unstated,
    /// The job queue offers none of the cluster's room, whatever is free.
    Withheld(Withheld),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Withheld {
    Reserved,
    /// The cluster is not Ready, or is paused.
    Unavailable,
    /// The cluster's nodes and pods are still being read.
    Unanswered,
    /// See [`convoy_api::Recall::rules_out`].
    Recalled,
}

impl From<Withheld> for Estimate {
    fn from(why: Withheld) -> Self {
        Self { count: 0, limit: Limit::Withheld(why) }
    }
}

impl Estimate {
    pub(crate) fn new(count: i64, limit: Limit) -> Self {
        Self { count: count.try_into().unwrap_or(i32::MAX), limit }
    }

    /// The lower of two estimates. `other` wins a tie, because its limit is the more specific.
    #[must_use]
    pub fn capped_by(self, other: Option<Self>) -> Self {
        other.filter(|other| other.count <= self.count).unwrap_or(self)
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Resource(resource) => resource.fmt(f),
            Self::Quota { name, entry } => write!(f, "{entry} of ResourceQuota {name}"),
            Self::Nodes => f.write_str("the lack of a suitable node"),
            Self::NoSummary => f.write_str("the lack of a resource summary"),
            Self::Unstated => f.write_str("the cluster's estimator"),
            Self::Withheld(Withheld::Reserved) => f.write_str("room that is kept for another job"),
            Self::Withheld(Withheld::Unavailable) => f.write_str("a cluster that is not Ready or is paused"),
            Self::Withheld(Withheld::Unanswered) => f.write_str("an estimator that has yet to answer"),
            Self::Withheld(Withheld::Recalled) => f.write_str("the cause of its return to the queue"),
        }
    }
}
