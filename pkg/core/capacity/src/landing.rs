//! The room that is left wherever kube-scheduler puts the pods that are on their way.
//!
//! Packing shows that there is a way to place all pods, but kube-scheduler takes them one at a time and in any order. It may
//! put a small pod on the only node that a large one fits. So pods of different sizes are sent together only if that cannot
//! happen. The others wait until the first are on their nodes, which takes a moment.

use crate::demand::Part;
use crate::packing::Bin;
use crate::{Demand, Resource};

/// So many pods of one template.
type Pods<'a> = (&'a Part, i64);

fn slots(bin: &Bin<'_>, part: &Part) -> i64 {
    if bin.accepts(part) { part.needs.fit_in(&bin.free).0 } else { 0 }
}

/// How many pods of `part` still fit, however the `others` are placed. Each of the two bounds is safe by itself.
fn sure_slots(bins: &[Bin<'_>], part: &Part, others: &[Pods<'_>]) -> i64 {
    let spoiled_by_one = |other: &Part| {
        let spoiled = |(resource, need): &(Resource, i128)| (other.each.get(resource) + need - 1) / need;
        let can_meet = bins.iter().any(|bin| slots(bin, part) > 0 && slots(bin, other) > 0);
        part.needs.iter().map(spoiled).max().filter(|_| can_meet).unwrap_or(0).try_into().unwrap_or(i64::MAX)
    };
    let all = bins.iter().map(|bin| slots(bin, part)).fold(0, i64::saturating_add);
    let spoiled = others.iter().map(|(other, count)| spoiled_by_one(other).saturating_mul(*count));
    let if_all_land_here = |bin: &Bin<'_>| {
        let mut crowded = bin.clone();
        for (other, count) in others {
            crowded.free.to_mut().add(&other.each, -slots(bin, other).min(*count));
        }
        slots(&crowded, part)
    };
    spoiled.fold(all, i64::saturating_sub).max(bins.iter().map(if_all_land_here).fold(0, i64::saturating_add))
}

/// Lowers `packed`, which is how many times the demand can be packed beside the pods `on_their_way`.
pub(crate) fn surely_fits<'a>(
    bins: impl Iterator<Item = Bin<'a>>,
    demand: &Demand,
    on_their_way: &[Demand],
    packed: i32,
) -> i32 {
    let is_alike = |a: &Part, b: &Part| a.requirements == b.requirements;
    let mut coming = Vec::<Pods<'_>>::new();
    for part in on_their_way.iter().flat_map(|other| &other.parts) {
        match coming.iter_mut().find(|(other, _)| is_alike(other, part)) {
            Some((_, count)) => *count += part.count,
            None => coming.push((part, part.count)),
        }
    }
    if packed == 0 || coming.iter().all(|(other, _)| demand.parts.iter().all(|part| is_alike(part, other))) {
        return packed;
    }
    let bins: Vec<_> = bins.collect();
    let has_room = |at: usize, times: i64| {
        let own = demand.parts.iter().map(|part| (part, part.count * times));
        let others: Vec<_> = coming[..at].iter().chain(&coming[at + 1..]).copied().chain(own).collect();
        sure_slots(&bins, coming[at].0, &others) >= coming[at].1
    };
    // Pods that are short of room already, as in a cluster that has yet to grow, lose nothing.
    let protected: Vec<_> = (0..coming.len()).filter(|at| has_room(*at, 0)).collect();
    let own = demand.parts.iter().map(|part| sure_slots(&bins, part, &coming) / part.count);
    let (mut safe, mut most) = (0, own.fold(packed.into(), i64::min));
    while safe < most {
        let tried = (safe + most + 1) / 2;
        if protected.iter().all(|at| has_room(*at, tried)) {
            safe = tried;
        } else {
            most = tried - 1;
        }
    }
    safe.try_into().unwrap_or(packed)
}
