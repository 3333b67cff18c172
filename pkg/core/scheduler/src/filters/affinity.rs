//! Refuses a cluster outside the affinity that is being tried.

use super::{Filter, Prospect, Refusal};

pub(super) struct MatchesAffinity;

impl Filter for MatchesAffinity {
    fn refusal(&self, prospect: &Prospect<'_>) -> Option<Refusal> {
        (!prospect.matches_affinity).then_some(Refusal::Affinity)
    }
}
