//! Refuses a cluster outside the affinity that is being tried.

use super::{Filter, FilterFailure, Prospect};

pub(super) struct MatchesAffinity;

impl Filter for MatchesAffinity {
    fn refusal(&self, prospect: &Prospect<'_>) -> Option<FilterFailure> {
        (!prospect.matches_affinity).then_some(FilterFailure::Affinity)
    }
}
