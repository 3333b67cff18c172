//! Selection under a bound on the number of clusters alone.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Bounds, Goal, Shortfall};
use crate::candidate::{Candidate, total_available};

/// Takes the best candidates. If they cannot hold a divided workload, the worst give way to roomier ones.
pub(super) fn select(mut chosen: Vec<Candidate>, bounds: Bounds, goal: Goal) -> Result<Vec<Candidate>, Shortfall> {
    if chosen.len() < bounds.min {
        return Err(Shortfall::Clusters);
    }
    let mut others = chosen.split_off(bounds.max.min(chosen.len()));
    let mut room = total_available(&chosen);
    if !goal.divided || room >= goal.replicas {
        return Ok(chosen);
    }
    let mut roomiest: BinaryHeap<_> =
        others.iter().enumerate().map(|(index, other)| (other.available(), Reverse(index))).collect();
    for cluster in chosen.iter_mut().rev() {
        let Some(mut best) = roomiest.peek_mut().filter(|_| room < goal.replicas) else { break };
        let (available, Reverse(index)) = *best;
        if available > cluster.available() {
            room += available - cluster.available();
            best.0 = cluster.available();
            std::mem::swap(cluster, &mut others[index]);
        }
    }
    if room < goal.replicas { Err(Shortfall::Room(chosen.len())) } else { Ok(chosen) }
}
