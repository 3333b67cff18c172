//! Webster (Sainte-Laguë) apportionment, in a time that does not depend on the number of seats.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use convoy_api::names::fnv1a;

/// Divides `total` between named weights, and returns the shares in the order given.
///
/// Each unit goes to the greatest `weight / (2 × share so far + 1)`. Ties go to the smaller share, then by name:
/// descending if the hash of `uid` is odd, so that different workloads favour different clusters.
/// Negative numbers count as zero.
pub fn apportion(total: i32, weights: &[(&str, i64)], uid: &str) -> Vec<i32> {
    let mut by_name: Vec<_> = (0..weights.len()).collect();
    by_name.sort_by_key(|index| weights[*index].0);
    let mut parties = vec![Party { weight: 0, name_order: 0 }; weights.len()];
    for (name_order, index) in by_name.into_iter().enumerate() {
        parties[index] = Party { weight: weights[index].1, name_order };
    }
    seats(total.into(), &parties, uid).into_iter().map(|share| share.try_into().unwrap_or(total)).collect()
}

#[derive(Clone, Copy)]
pub(crate) struct Party {
    pub weight: i64,
    pub name_order: usize,
}

pub(crate) fn seats(total: i64, parties: &[Party], uid: &str) -> Vec<i64> {
    // Weights that are all zero tie at every step, which gives the same result as equal weights.
    let least = i64::from(parties.iter().all(|party| party.weight <= 0));
    let weight = |party: &Party| party.weight.max(least);
    let sum: i128 = parties.iter().map(|party| i128::from(weight(party))).sum();

    // Skip ahead instead of handing out seats one by one. Rounding gives a party at most half a seat over its exact
    // share. So after the total is reduced by half a seat per party, each party is sure to win the whole part of its
    // share, and fewer than two seats per party are left to hand out.
    let margin = i64::try_from(parties.len() / 2 + 1).unwrap_or(i64::MAX);
    let sure = i128::from((total - margin).max(0));
    let whole_share = |party| i64::try_from(i128::from(weight(party)) * sure / sum).unwrap_or(0);
    let mut seats: Vec<_> = parties.iter().map(whole_share).collect();

    let descending = !uid.is_empty() && fnv1a(uid) % 2 == 1;
    let bid = |index: usize, seats: i64| {
        let party = &parties[index];
        let name_priority = if descending { party.name_order } else { usize::MAX - party.name_order };
        (quotient(weight(party), seats), Reverse(seats), name_priority, index)
    };
    let mut bids: BinaryHeap<_> = seats.iter().enumerate().map(|(index, seats)| bid(index, *seats)).collect();
    for _ in seats.iter().sum()..total {
        let Some(mut best) = bids.peek_mut() else { break };
        let index = best.3;
        seats[index] += 1;
        *best = bid(index, seats[index]);
    }
    seats
}

/// Returns the quotient's bits, so that it can be a heap key. Non-negative floats sort in the same order as their bits.
#[expect(clippy::cast_precision_loss, reason = "the method is defined on 64-bit floats")]
fn quotient(weight: i64, seats: i64) -> u64 {
    (weight as f64 / (2 * seats + 1) as f64).to_bits()
}
