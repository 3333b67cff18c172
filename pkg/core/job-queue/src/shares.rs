//! How much of the fleet a namespace has, which decides whose job goes next.

use convoy_api::{Cluster, Quantity, ResourceList};

/// The totals of these clusters, each at the size that it can grow to.
pub fn capacity_of<'a>(clusters: impl Iterator<Item = &'a Cluster>) -> ResourceList {
    let mut total = ResourceList::new();
    for cluster in clusters {
        let summary = cluster.status.as_ref().and_then(|status| status.resource_summary.as_ref());
        let mut own = summary.map(|summary| summary.allocatable.clone()).unwrap_or_default();
        for (resource, most) in &cluster.spec.max_capacity {
            let amount = own.entry(resource.clone()).or_default();
            *amount = (*amount).max(*most);
        }
        convoy_quota::add(&mut total, &own, 1);
    }
    total
}

/// The greatest part of any one resource that `usage` takes, in billionths, divided by the weight.
pub(crate) fn weighted_share(usage: Option<&ResourceList>, capacity: &ResourceList, weight: i32) -> i128 {
    // The memory of a large fleet does not fit in 64 bits as thousandths of a byte.
    let amount = |resource: &str, it: &Quantity| i128::from(if resource == "cpu" { it.millis() } else { it.units() });
    let parts = usage.into_iter().flatten().filter_map(|(resource, used)| {
        (amount(resource, used) * 1_000_000_000).checked_div(amount(resource, capacity.get(resource)?))
    });
    parts.max().unwrap_or(0) / i128::from(weight.max(1))
}
