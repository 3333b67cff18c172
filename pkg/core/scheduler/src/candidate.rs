//! One cluster as a decision sees it, before and after the filters.

use std::cmp::Reverse;

use convoy_api::Cluster;

/// A cluster as the filters and scorers see it.
pub(crate) struct Prospect<'a> {
    /// The cluster's outline: only its name, labels, provider, region, zones, taints and deletion timestamp.
    pub cluster: &'a Cluster,
    /// The cluster's index in the fleet.
    pub position: usize,
    /// Whether it is in the previous result.
    pub is_current: bool,
    /// Whether it matches the affinity being tried, or one of its overflow entries.
    pub matches_affinity: bool,
}

/// A cluster that passed the filters.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Candidate {
    /// The cluster's index in the fleet. The fleet is sorted by name, so indexes compare as names do.
    pub position: usize,
    /// 0 for the affinity term itself, then 1 onwards for its overflow entries.
    pub tier: usize,
    pub score: i64,
    pub free: i64,
    /// The replicas that the previous result gave this cluster, or `None` if the cluster was not in that result.
    pub held: Option<i64>,
    /// It has a taint that the placement does not tolerate, and passed the filters only because it is current.
    pub is_tainted: bool,
}

impl Candidate {
    pub fn kept(&self) -> i64 {
        self.held.unwrap_or(0)
    }

    /// The most replicas of this binding that the cluster could run, counting those that it already has.
    pub fn available(&self) -> i64 {
        self.free + self.kept()
    }

    /// The sort key of a candidate. The best candidate sorts first.
    pub fn rank(&self) -> impl Ord + use<> {
        (self.tier, Reverse(self.score), Reverse(self.available()), self.position)
    }
}

pub(crate) fn total_available(candidates: &[Candidate]) -> i64 {
    candidates.iter().map(Candidate::available).sum()
}
