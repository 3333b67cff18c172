//! Selection under a bound on the number of clusters alone.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Bounds, Goal, Shortfall};
use crate::candidate::{Candidate, total_available};

/// Takes the best candidates. If they cannot hold a divided workload, the worst of them are swapped for clusters with
/// more capacity.
pub(super) fn select(mut chosen: Vec<Candidate>, bounds: Bounds, goal: Goal) -> Result<Vec<Candidate>, Shortfall> {
    if chosen.len() < bounds.min {
        return Err(Shortfall::Clusters);
    }
    let mut others = chosen.split_off(bounds.max.min(chosen.len()));
    let mut capacity = total_available(&chosen);
    if !goal.divided || capacity >= goal.replicas {
        return Ok(chosen);
    }
    let mut by_capacity: BinaryHeap<_> =
        others.iter().enumerate().map(|(index, other)| (other.available(), Reverse(index))).collect();
    for cluster in chosen.iter_mut().rev() {
        if capacity >= goal.replicas {
            break;
        }
        let Some(mut best) = by_capacity.peek_mut() else { break };
        let (available, Reverse(index)) = *best;
        if available > cluster.available() {
            capacity += available - cluster.available();
            best.0 = cluster.available();
            std::mem::swap(cluster, &mut others[index]);
        }
    }
    if capacity < goal.replicas { Err(Shortfall::Capacity(chosen.len())) } else { Ok(chosen) }
}
