//! Webster (Sainte-Laguë) apportionment, in a time that does not depend on the number of seats.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use convoy_api::names::fnv1a;

/// Divides `total` between named weights, and returns the shares in the order given.
///
/// Each unit goes to the greatest `weight / (2 × share so far + 1)`. Ties go to the smaller share, and then by a lot
/// that is drawn from the name and `uid`, so that no name is favoured.
/// Negative numbers count as zero.
pub fn apportion(total: i32, weights: &[(&str, i64)], uid: &str) -> Vec<i32> {
    let parties: Vec<_> = weights.iter().map(|&(name, weight)| Party { name, weight, held: 0 }).collect();
    seats(total.into(), &parties, uid).into_iter().map(|share| share.try_into().unwrap_or(total)).collect()
}

/// Stands in for a uid, and gives ties to the last name where no uid gives them to the first. A preview schedules with
/// both, to find out whether the real uid would matter.
pub const LAST_NAME_WINS: &str = "last-name-wins";

#[derive(Clone, Copy)]
pub(crate) struct Party<'a> {
    pub name: &'a str,
    pub weight: i64,
    /// The seats that it has now. It wins a tie for one of those, so that a tie moves nothing.
    pub held: i64,
}

/// The greater lot wins. An object with no uid, as in a plan made from files, draws none, and its ties go by name.
pub(crate) fn lot(name: &str, uid_hash: Option<u32>) -> (u64, Reverse<&str>) {
    // FNV alone would order names that differ in their last character in only a few ways. This is the mixer of `SplitMix64`.
    let mix = |hash: u32| {
        let mut bits = (u64::from(hash) << 32) | u64::from(fnv1a(name));
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ (bits >> 31)
    };
    (uid_hash.map_or(0, mix), Reverse(name))
}

pub(crate) fn seats(total: i64, parties: &[Party<'_>], uid: &str) -> Vec<i64> {
    // Weights that are all zero tie at every step, which gives the same result as equal weights.
    let least = i64::from(parties.iter().all(|party| party.weight <= 0));
    let weight = |party: &Party<'_>| party.weight.max(least);
    let sum: i128 = parties.iter().map(|party| i128::from(weight(party))).sum();

    // Skip ahead instead of handing out seats one by one. Rounding gives a party at most half a seat over its exact
    // share. So after the total is reduced by half a seat per party, each party is sure to win the whole part of its
    // share, and fewer than two seats per party are left to hand out.
    let margin = i64::try_from(parties.len() / 2 + 1).unwrap_or(i64::MAX);
    let sure = i128::from((total - margin).max(0));
    let whole_share = |party| i64::try_from(i128::from(weight(party)) * sure / sum).unwrap_or(0);
    let mut seats: Vec<_> = parties.iter().map(whole_share).collect();

    let uid_hash = (!uid.is_empty()).then(|| fnv1a(uid));
    let bid = |index: usize, seats: i64| {
        let party = &parties[index];
        (
            quotient(weight(party), seats),
            Reverse(seats),
            (party.held > seats, (uid == LAST_NAME_WINS).then_some(party.name), lot(party.name, uid_hash)),
            index,
        )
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
