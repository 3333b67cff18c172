//! One cluster as a decision sees it, before and after the filters.

use std::cmp::Reverse;

use convoy_api::Cluster;

/// A cluster that is put to the filters and scorers.
pub(crate) struct Prospect<'a> {
    /// Its outline: name, labels, place and taints.
    pub cluster: &'a Cluster,
    /// Its place in the fleet.
    pub position: usize,
    /// Whether it is in the previous result.
    pub is_current: bool,
    /// Whether it matches the affinity being tried, or one of its overflow entries.
    pub matches_affinity: bool,
}

/// A cluster that passed the filters.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Candidate {
    /// Its place in the fleet, which orders as its name does.
    pub position: usize,
    /// 0 for the affinity term itself, then 1 onwards for its overflow entries.
    pub tier: usize,
    pub score: i64,
    pub free: i64,
    /// What the previous result gave it, if it is current.
    pub held: Option<i64>,
}

impl Candidate {
    pub fn kept(&self) -> i64 {
        self.held.unwrap_or(0)
    }

    /// The most replicas of this binding that it could run.
    pub fn available(&self) -> i64 {
        self.free + self.kept()
    }

    /// The best candidate has the least rank.
    pub fn rank(&self) -> impl Ord + use<> {
        (self.tier, Reverse(self.score), Reverse(self.available()), self.position)
    }
}

pub(crate) fn total_available(candidates: &[Candidate]) -> i64 {
    candidates.iter().map(Candidate::available).sum()
}
