//! First-fit packing of pods onto nodes, real or modelled.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::amounts::{Amounts, Needs};
use crate::demand::Part;
use crate::{Demand, Estimate, Limit, NodeFacts};

/// Far more nodes than Kubernetes supports. It limits the memory that is used if a Cluster reports a wrong node count.
const MAX_NODES: usize = 1 << 16;

/// Some identical nodes.
#[derive(Clone)]
pub(crate) struct Bin<'a> {
    pub free: Cow<'a, Amounts>,
    pub copies: usize,
    /// A modelled node has no labels or taints, and accepts every pod.
    pub node: Option<&'a NodeFacts>,
}

impl Bin<'_> {
    pub fn accepts(&self, part: &Part) -> bool {
        let claim = part.requirements.as_ref().and_then(|requirements| requirements.node_claim.as_ref());
        self.node.is_none_or(|node| node.accepts(claim))
    }
}

/// How many times the demand fits, after as many as possible of the assumed demands' pods have been placed.
pub(crate) fn estimate<'a>(bins: impl Iterator<Item = Bin<'a>>, demand: &Demand, assumed: &[Demand]) -> Estimate {
    if let ([part], []) = (demand.parts.as_slice(), assumed) {
        return sum(bins, part);
    }
    let singles = bins.flat_map(|bin| std::iter::repeat_n(Bin { copies: 1, ..bin.clone() }, bin.copies));
    let mut bins: Vec<_> = singles.take(MAX_NODES).collect();
    for part in assumed.iter().flat_map(|demand| &demand.parts) {
        place(&mut bins, part, &mut 0);
    }
    match demand.parts.as_slice() {
        [] => Estimate::new(i64::MAX, Limit::Unstated),
        [part] => sum(bins.into_iter(), part),
        parts => {
            let in_order = count_sets(bins.clone(), parts);
            // Small pods may have taken the only nodes that the large ones fit.
            let reordered = (in_order.count == 0).then(|| count_sets(bins.clone(), &scarcest_first(&bins, parts)));
            reordered.filter(|it| it.count > 0).unwrap_or(in_order)
        }
    }
}

/// Estimates a demand with a single pod template. Its pods compete with no others, so the number that fits on each node
/// is a simple division.
fn sum<'a>(bins: impl Iterator<Item = Bin<'a>>, part: &Part) -> Estimate {
    let mut pods = 0_i64;
    let mut nodes_short_of = vec![0_usize; part.needs.iter().count()];
    for bin in bins.filter(|bin| bin.accepts(part)) {
        let (each, scarcest) = part.needs.fit_in(&bin.free);
        pods = pods.saturating_add(each.saturating_mul(bin.copies.try_into().unwrap_or(i64::MAX)));
        nodes_short_of[scarcest] += bin.copies;
    }
    let commonest = nodes_short_of.iter().enumerate().rev().filter(|(_, nodes)| **nodes > 0).max_by_key(|it| it.1);
    let limit = commonest.map_or(Limit::Nodes, |(position, _)| Limit::Resource(part.needs.resource(position)));
    Estimate::new(pods / part.count, limit)
}

/// Places a part's pods, starting at node `next`, and returns whether all of them fit. Free capacity only shrinks, so a
/// node that was skipped need not be tried again.
fn place(bins: &mut [Bin<'_>], part: &Part, next: &mut usize) -> bool {
    let mut left = part.count;
    while let Some(bin) = bins.get_mut(*next) {
        let pods = part.needs.fit_in(&bin.free).0.min(left);
        if pods > 0 && bin.accepts(part) {
            bin.free.to_mut().add(&part.each, -pods);
            left -= pods;
            if left == 0 {
                return true;
            }
        }
        *next += 1;
    }
    false
}

fn scarcest_first(bins: &[Bin<'_>], parts: &[Part]) -> Vec<Part> {
    let mut parts = parts.to_vec();
    parts.sort_by_cached_key(|part| sum(bins.iter().cloned(), &Part { count: 1, ..part.clone() }).count);
    parts
}

fn count_sets(mut bins: Vec<Bin<'_>>, parts: &[Part]) -> Estimate {
    let mut cursors = vec![0; parts.len()];
    let mut sets = 0_i64;
    loop {
        for (part, next) in parts.iter().zip(&mut cursors) {
            if !place(&mut bins, part, next) {
                return Estimate::new(sets, sum(bins.into_iter(), part).limit);
            }
        }
        sets = sets.saturating_add(1).saturating_add(repeat_in_place(&mut bins, parts, &cursors));
    }
}

/// Places at once all the further sets whose parts would land wholly on the nodes that they last used.
/// The work is thus bounded by the number of nodes, not of sets.
fn repeat_in_place(bins: &mut [Bin<'_>], parts: &[Part], cursors: &[usize]) -> i64 {
    let mut loads = BTreeMap::<usize, Amounts>::new();
    for (part, node) in parts.iter().zip(cursors) {
        loads.entry(*node).or_default().add(&part.each, part.count);
    }
    let sets = loads.iter().map(|(node, load)| Needs::of(load).fit_in(&bins[*node].free).0).min().unwrap_or(0);
    for (node, load) in &loads {
        bins[*node].free.to_mut().add(load, -sets);
    }
    sets
}
