//! A decision without its explanation, which can often be made without looking at most of the fleet.

use crate::filters::AFFINITY;
use crate::scorers::LOCALITY;
use crate::spread::Constraints;
use crate::strategy::Strategy;
use crate::{Failure, Request, Scheduled, schedule};

/// Returns the outcome of [`schedule`]. It first tries only the clusters that the binding uses, and then those that its
/// affinities match, so that a success costs nothing for the rest of the fleet.
pub fn outcome(request: &Request<'_>) -> Result<Scheduled, Failure> {
    let can_narrow = request.settings.plugins.has(AFFINITY);
    let placed = can_narrow.then(|| in_current_clusters(request).or_else(|| within_reach(request))).flatten();
    // On failure, schedule again with the whole fleet, because the failure's message counts every cluster.
    placed.map_or_else(|| schedule(request).outcome, Ok)
}

/// A full copy that has as many clusters as it may have keeps them while they pass the filters, since they outrank all
/// others.
pub(crate) fn in_current_clusters(request: &Request<'_>) -> Option<Scheduled> {
    let (placement, current) = (request.placement(), &request.spec.clusters);
    let constraints = Constraints::of(placement);
    if Strategy::of(placement) != Strategy::Duplicated
        || !constraints.groups.is_empty()
        || current.len() != constraints.clusters.max
        || !request.settings.plugins.has(LOCALITY)
    {
        return None;
    }
    let decision = schedule(&Request { fleet: &request.fleet.current_and(request.spec, &[]), ..*request });
    // A term that failed here may succeed with other clusters.
    decision.outcome.ok().filter(|placed| decision.failed_terms.is_empty() && placed.clusters.len() == current.len())
}

fn within_reach(request: &Request<'_>) -> Option<Scheduled> {
    schedule(&Request { fleet: &request.fleet.within_reach(request.spec)?, ..*request }).outcome.ok()
}
