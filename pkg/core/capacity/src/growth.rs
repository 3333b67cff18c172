//! The room in a cluster that can add nodes.

use crate::amounts::{Amounts, times};
use crate::{Demand, Detail, Estimate, Limit};

/// Raises the estimate to what the declared totals leave, if the demand asks for that. `totals` gives what is allocatable
/// now, and what is taken. A resource that is not declared is taken to come with the new nodes.
pub(crate) fn grown(estimate: Estimate, demand: &Demand, totals: impl FnOnce() -> [Amounts; 2]) -> Estimate {
    let Some(Detail::Growing(declared)) = demand.detail() else { return estimate };
    let (most, [allocatable, taken]) = (Amounts::of(declared), totals());
    let bounds = demand.needs.iter().filter(|(resource, _)| most.get(resource) > 0).map(|(resource, need)| {
        // At its full size, a cluster has only the room that its nodes have.
        let can_grow = allocatable.get(resource) < most.get(resource);
        (if can_grow { times(most.get(resource) - taken.get(resource), *need) } else { 0 }, resource)
    });
    match bounds.min() {
        Some((count, resource)) if count >= estimate.count.into() => {
            Estimate::new(count, Limit::Resource(resource.clone()))
        }
        _ => estimate,
    }
}
