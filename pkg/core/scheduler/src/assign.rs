//! Shares a binding's replicas between the selected clusters.

use std::cmp::{Ordering, Reverse};

use convoy_api::StaticWeight;

use crate::Request;
use crate::candidate::{Candidate, total_available};
use crate::strategy::Strategy;
use crate::webster::{Party, seats};

const WHOLE: &str = "place it whole";

#[derive(Debug, thiserror::Error)]
pub(crate) enum Shortage {
    #[error("failed to {step}: Clusters available replicas {available} are not enough to schedule.")]
    InClusters { step: &'static str, available: i64 },
    #[error("Clusters available replicas are not enough to schedule.")]
    InAllTiers,
}

/// Returns the replicas of each cluster in `selected`, which is in candidate order. `None` means that the cluster is
/// left out of the result.
pub(crate) fn assign(
    request: &Request<'_>,
    strategy: Strategy<'_>,
    selected: &[Candidate],
    overflows: bool,
) -> Result<Vec<Option<i32>>, Shortage> {
    let spec = request.spec;
    if spec.queue.is_some() && !spec.components.is_empty() {
        return whole_sets(strategy, selected);
    }
    if !spec.is_workload() || !spec.components.is_empty() {
        return Ok(vec![Some(0); selected.len()]);
    }
    let replicas = i64::from(spec.replicas.max(0));
    let by_capacity = ByCapacity { request, aggregated: strategy == Strategy::Aggregated };
    let shares = match strategy {
        Strategy::Duplicated => vec![replicas; selected.len()],
        _ if spec.indivisible => in_one_cluster(request, strategy, selected, replicas)?,
        Strategy::Static(list) => by_static_weight(request, list.unwrap_or_default(), selected, replicas),
        Strategy::Dynamic | Strategy::Aggregated if overflows => by_capacity.fill_tiers(selected, replicas)?,
        Strategy::Dynamic | Strategy::Aggregated => by_capacity.divide_by_capacity(selected, replicas)?,
    };
    if spec.queue.is_some() {
        check_room(selected.iter().zip(shares.iter().copied()))?;
    }
    let is_listed = |share: &i32| *share > 0 || request.settings.empty_workload_propagation;
    Ok(shares.into_iter().map(|share| i32::try_from(share).ok().filter(is_listed)).collect())
}

/// A job goes to a new cluster only if all of its share fits there, whatever the strategy.
fn check_room<'a>(mut shares: impl Iterator<Item = (&'a Candidate, i64)>) -> Result<(), Shortage> {
    let short = shares.find(|(candidate, share)| candidate.held.is_none() && candidate.free < *share);
    short.map_or(Ok(()), |(candidate, _)| Err(Shortage::InClusters { step: WHOLE, available: candidate.free }))
}

/// A job of several pod templates cannot be divided, so a policy that divides sends it to one cluster.
fn whole_sets(strategy: Strategy<'_>, selected: &[Candidate]) -> Result<Vec<Option<i32>>, Shortage> {
    if strategy == Strategy::Duplicated {
        return check_room(selected.iter().zip(std::iter::repeat(1))).map(|()| vec![Some(0); selected.len()]);
    }
    if selected.iter().any(|candidate| candidate.held.is_some()) {
        return Ok(selected.iter().map(|candidate| candidate.held.map(|_| 0)).collect());
    }
    let chosen = selected.iter().position(|candidate| candidate.free > 0);
    let chosen = chosen.ok_or(Shortage::InClusters { step: WHOLE, available: 0 })?;
    Ok((0..selected.len()).map(|index| (index == chosen).then_some(0)).collect())
}

fn party<'a>(request: &Request<'a>, candidate: &Candidate, weight: i64) -> Party<'a> {
    Party { name: &request.fleet.members[candidate.position].name, weight, held: candidate.kept() }
}

/// Gives all replicas to the current cluster if it may keep them, and otherwise to the best one.
fn in_one_cluster(
    request: &Request<'_>,
    strategy: Strategy<'_>,
    selected: &[Candidate],
    replicas: i64,
) -> Result<Vec<i64>, Shortage> {
    let chosen = if let Strategy::Static(list) = strategy {
        let parties = weighted(request, list.unwrap_or_default(), selected);
        let current = parties.iter().position(|party| party.held > 0 && party.weight > 0);
        current.or_else(|| seats(1, &parties, &request.spec.resource.uid).iter().position(|seats| *seats > 0))
    } else {
        selected.iter().position(|candidate| candidate.available() >= replicas)
    };
    let available = selected.iter().map(Candidate::available).max().unwrap_or(0);
    let chosen = chosen.ok_or(Shortage::InClusters { step: WHOLE, available })?;
    Ok((0..selected.len()).map(|index| if index == chosen { replicas } else { 0 }).collect())
}

/// If no selected cluster has a weight, all weigh the same.
fn weighted<'a>(request: &Request<'a>, list: &[StaticWeight], selected: &[Candidate]) -> Vec<Party<'a>> {
    let mut weights = vec![0; request.fleet.members.len()];
    for entry in list {
        for position in request.fleet.matching(&entry.target_cluster) {
            weights[position] = entry.weight.max(weights[position]);
        }
    }
    let least = i64::from(selected.iter().all(|candidate| weights[candidate.position] <= 0));
    selected.iter().map(|candidate| party(request, candidate, weights[candidate.position].max(least))).collect()
}

/// A tainted cluster gets no more than it has, as long as some other cluster can take the rest.
fn by_static_weight(request: &Request<'_>, list: &[StaticWeight], selected: &[Candidate], replicas: i64) -> Vec<i64> {
    let mut parties = weighted(request, list, selected);
    let has_choice = selected.iter().zip(&parties).any(|(candidate, party)| !candidate.is_tainted && party.weight > 0);
    let mut capped = vec![0; selected.len()];
    loop {
        let shares = seats(replicas - capped.iter().sum::<i64>(), &parties, &request.spec.resource.uid);
        let would_grow = |index: &usize| selected[*index].is_tainted && shares[*index] > selected[*index].kept();
        match (0..selected.len()).find(would_grow).filter(|_| has_choice) {
            Some(index) => (capped[index], parties[index].weight) = (selected[index].kept(), 0),
            None => return shares.iter().zip(capped).map(|(share, capped)| share + capped).collect(),
        }
    }
}

/// Divides replicas by the clusters' capacity, for the dynamic weight and Aggregated strategies.
struct ByCapacity<'a> {
    request: &'a Request<'a>,
    aggregated: bool,
}

impl ByCapacity<'_> {
    fn fill_tiers(&self, selected: &[Candidate], replicas: i64) -> Result<Vec<i64>, Shortage> {
        let mut shares = Vec::with_capacity(selected.len());
        let mut left = replicas;
        for tier in selected.chunk_by(|a, b| a.tier == b.tier) {
            let taken = left.min(total_available(tier));
            shares.extend(self.divide_by_capacity(tier, taken)?);
            left -= taken;
        }
        if left == 0 { Ok(shares) } else { Err(Shortage::InAllTiers) }
    }

    fn divide_by_capacity(&self, clusters: &[Candidate], replicas: i64) -> Result<Vec<i64>, Shortage> {
        if self.request.fresh {
            let order = |it: &Candidate| Reverse(it.available());
            return self.weigh("do fresh scale", clusters, replicas, Candidate::available, order);
        }
        let kept: i64 = clusters.iter().map(Candidate::kept).sum();
        match replicas.cmp(&kept) {
            Ordering::Equal => Ok(clusters.iter().map(Candidate::kept).collect()),
            Ordering::Less => {
                let order = |it: &Candidate| (Reverse(it.kept()), it.position);
                self.weigh("scale down", clusters, replicas, Candidate::kept, order)
            }
            Ordering::Greater => {
                let order = |it: &Candidate| (it.kept() == 0, Reverse(it.free));
                let add = |free: fn(&Candidate) -> i64| self.weigh("scale up", clusters, replicas - kept, free, order);
                // A tainted cluster gets new replicas only if the others have too little room.
                let added = add(|it| if it.is_tainted { 0 } else { it.free }).or_else(|_| add(|it| it.free))?;
                Ok(clusters.iter().zip(added).map(|(cluster, added)| cluster.kept() + added).collect())
            }
        }
    }

    /// Apportions by `weight`. Aggregated uses only as many clusters as it needs, taking them in `order`.
    fn weigh<K: Ord>(
        &self,
        step: &'static str,
        clusters: &[Candidate],
        replicas: i64,
        weight: fn(&Candidate) -> i64,
        order: impl Fn(&Candidate) -> K,
    ) -> Result<Vec<i64>, Shortage> {
        let available = clusters.iter().map(weight).sum();
        if available < replicas {
            return Err(Shortage::InClusters { step, available });
        }
        let mut parties: Vec<_> = clusters.iter().map(|it| party(self.request, it, weight(it))).collect();
        if self.aggregated {
            let mut ordered: Vec<_> = (0..clusters.len()).collect();
            ordered.sort_by_key(|index| order(&clusters[*index]));
            let mut covered = 0;
            for index in ordered {
                if covered >= replicas {
                    parties[index].weight = 0;
                }
                covered += parties[index].weight;
            }
        }
        Ok(seats(replicas, &parties, &self.request.spec.resource.uid))
    }
}
