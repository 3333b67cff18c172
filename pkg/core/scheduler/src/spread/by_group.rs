//! Selection under one constraint on groups, such as regions, where each cluster is in exactly one group.

use std::collections::BTreeMap;

use super::subset::{self, Group};
use super::{Bounds, Dimension, Goal, Shortfall};
use crate::candidate::Candidate;

/// Makes capacity count for more than any score that the clusters can have.
const CAPACITY_WEIGHT: i64 = 1000;

/// Chooses groups, then the best cluster of each, then further clusters of those groups.
pub(super) fn select<'a>(
    candidates: impl Iterator<Item = (&'a str, Candidate)>,
    by: Dimension<'_>,
    groups: Bounds,
    clusters: Bounds,
    goal: Goal,
) -> Result<Vec<Candidate>, Shortfall> {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for (group, candidate) in candidates {
        by_name.entry(group).or_default().push(candidate);
    }
    if by_name.len() < groups.min {
        return Err(Shortfall::Groups(by.to_string()));
    }
    let members: Vec<_> = by_name.into_values().collect();
    let describe = |(name_order, members): (usize, &Vec<Candidate>)| Group {
        name_order,
        clusters: members.len(),
        in_use: goal.settled && members.iter().any(|member| member.held.is_some()),
        score: if goal.divided {
            divided_score(members, goal.replicas, groups.min, clusters.min.max(groups.min))
        } else {
            duplicated_score(members, goal.replicas)
        },
    };
    let described = members.iter().enumerate().map(describe).collect();
    let chosen = subset::choose(described, groups, clusters.min).ok_or(Shortfall::ClustersInGroups)?;

    let chosen = || chosen.iter().map(|group| &members[group.name_order]);
    let mut selected: Vec<_> = chosen().map(|members| members[0]).collect();
    let mut others: Vec<_> = chosen().flat_map(|members| &members[1..]).collect();
    others.sort_unstable_by_key(|other| other.rank());
    selected.extend(others.into_iter().take(clusters.max.saturating_sub(selected.len())));
    Ok(selected)
}

/// Scores a group for a Duplicated workload, by the number of its clusters that can hold a full copy. Their average
/// score breaks ties.
fn duplicated_score(members: &[Candidate], replicas: i64) -> i64 {
    let fitting = members.iter().filter(|member| member.available() >= replicas);
    let (count, scores) = fitting.fold((0, 0), |(count, scores), member| (count + 1, scores + member.score));
    CAPACITY_WEIGHT * count + scores / count.max(1)
}

/// Scores a group for a Divided workload, by how much of an even share of the replicas its best clusters can hold.
/// Their average score breaks ties.
fn divided_score(members: &[Candidate], replicas: i64, min_groups: usize, min_clusters: usize) -> i64 {
    let min_groups = i64::try_from(min_groups).unwrap_or(1);
    let share = (replicas + min_groups - 1) / min_groups;
    let (mut count, mut capacity, mut scores) = (0, 0, 0);
    for (index, member) in members.iter().enumerate() {
        if index >= min_clusters && capacity >= share {
            break;
        }
        count += 1;
        capacity += member.available();
        scores += member.score;
    }
    CAPACITY_WEIGHT * capacity.min(share) + scores / count.max(1)
}
