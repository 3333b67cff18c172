//! The scheduler's reasons, cluster by cluster.

use std::fmt;

use convoy_api::TargetCluster;
use convoy_scheduler::{Decision, Standing};
use serde::Serialize;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterReason {
    pub cluster: String,
    /// The cluster's share. It is absent if the cluster was not chosen.
    pub replicas: Option<i32>,
    /// The room for more replicas, by the general estimate.
    pub free: Option<i32>,
    pub limited_by: Option<String>,
    /// The filter that refused it.
    pub refused: Option<String>,
    /// The fields above, as a sentence.
    pub message: String,
}

impl fmt::Display for ClusterReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.cluster, self.message)
    }
}

/// The shares are those `in_force`, since a binding that nothing disturbs keeps what it has.
pub(crate) fn reasons(decision: Decision, in_force: &[TargetCluster]) -> Vec<ClusterReason> {
    let reasons = decision.explanation.clusters.into_iter().map(|mut verdict| {
        let replicas = in_force.iter().find(|target| target.name == *verdict.cluster).map(|target| target.replicas);
        let mut reason = ClusterReason { cluster: verdict.cluster.to_string(), replicas, ..ClusterReason::default() };
        match &mut verdict.standing {
            Standing::Refused(refusal) => reason.refused = Some(refusal.to_string()),
            Standing::Candidate { free, share, .. } => {
                *share = replicas;
                (reason.free, reason.limited_by) =
                    free.as_ref().map(|free| (free.count, free.limit.to_string())).unzip();
            }
        }
        let kept = if reason.refused.is_some() && replicas.is_some() { "keeps its copy, but is now " } else { "" };
        ClusterReason { message: format!("{kept}{}", verdict.standing), ..reason }
    });
    reasons.collect()
}

/// A line for each entry of `clusterAffinities` that was tried in vain.
pub(crate) fn failed_terms(decision: &Decision) -> Vec<String> {
    let terms = decision.failed_terms.iter().filter(|term| !term.affinity_name.is_empty());
    terms.map(|term| format!("the affinity {} does not fit: {}", term.affinity_name, term.failure)).collect()
}
