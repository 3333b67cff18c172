//! Finds the best set of groups without listing every set.
//!
//! A set is *enough* if it reaches the minimum number of groups and of clusters. It is *eligible* if it is enough, does
//! not exceed the maximum number of groups, and would not be enough without its largest group. The best eligible set
//! has the most groups in use, then the highest total score, then the most clusters, then the earliest groups.

use std::cmp::Reverse;

use super::Bounds;

/// The largest table that the exact search fills, which takes milliseconds. Exceeding it takes a cluster `minGroups` of
/// about a hundred, over hundreds of groups.
const MAX_CELLS: usize = 1 << 22;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Group {
    pub name_order: usize,
    pub clusters: usize,
    /// The group holds part of a previous result that should be kept.
    pub in_use: bool,
    pub score: i64,
}

/// Groups in use, score and clusters, summed over a set.
type Worth = (usize, i64, usize);

impl Group {
    fn added_to(&self, (in_use, score, clusters): Worth) -> Worth {
        (in_use + usize::from(self.in_use), score + self.score, clusters + self.clusters)
    }

    fn merit(&self) -> impl Ord + use<> {
        (Reverse((self.in_use, self.score)), self.name_order)
    }
}

/// The best eligible set, cut down to its best few groups if those are eligible too.
pub(super) fn choose(mut groups: Vec<Group>, bounds: Bounds, min_clusters: usize) -> Option<Vec<Group>> {
    let mut chosen = if min_clusters <= bounds.min {
        // Any `min` groups are enough, so no larger set is eligible.
        groups.sort_unstable_by_key(|group| (Reverse(group.added_to((0, 0, 0))), group.name_order));
        groups.get(..bounds.min)?.to_vec()
    } else {
        search(groups, bounds, min_clusters)?
    };
    chosen.sort_unstable_by_key(Group::merit);
    let (mut clusters, mut largest) = (0, 0);
    for (size, group) in (1..).zip(&chosen) {
        clusters += group.clusters;
        largest = largest.max(group.clusters);
        let is_enough = size >= bounds.min && clusters >= min_clusters;
        let is_eligible = is_enough && (size == bounds.min || clusters - largest < min_clusters);
        if is_eligible && chosen.get(size).is_none_or(|next| !next.in_use) {
            chosen.truncate(size);
            break;
        }
    }
    Some(chosen)
}

fn search(mut groups: Vec<Group>, bounds: Bounds, min_clusters: usize) -> Option<Vec<Group>> {
    groups.sort_unstable_by_key(|group| (group.clusters, group.merit()));
    let max_size = bounds.max.min(min_clusters).min(groups.len());
    if groups.iter().rev().take(max_size).map(|group| group.clusters).sum::<usize>() < min_clusters {
        return None;
    }
    // An eligible set can contain only so many groups of the same size, and the best set takes the best of them. Drop
    // the others to keep the table small.
    let useful = |size: usize| min_clusters.div_ceil(size).max(bounds.min).min(max_size);
    let alike = groups.chunk_by(|a, b| a.clusters == b.clusters);
    let groups: Vec<_> = alike.flat_map(|alike| alike.iter().take(useful(alike[0].clusters))).copied().collect();
    if groups.len().saturating_mul(max_size).saturating_mul(min_clusters + 1) <= MAX_CELLS {
        exact(&groups, bounds.min, max_size, min_clusters)
    } else {
        Some(largest_first(groups, bounds.min, min_clusters))
    }
}

/// Dynamic programming from the last group to the first. A state is the size of a set that is not yet enough, and
/// its clusters up to the number needed. Its value is the worth of the best way to complete it.
fn exact(groups: &[Group], min_size: usize, max_size: usize, min_clusters: usize) -> Option<Vec<Group>> {
    let width = min_clusters + 1;
    let states = max_size * width;
    let is_enough = |state: usize| state / width >= min_size && state % width == min_clusters;
    let after =
        |state: usize, group: &Group| (state / width + 1) * width + (state % width + group.clusters).min(min_clusters);
    let mut best: Vec<Option<Worth>> = vec![None; states];
    let mut takes = vec![false; groups.len() * states];
    for (index, group) in groups.iter().enumerate().rev() {
        // A state leads only to later ones, which this pass has not yet overwritten.
        for state in 0..states {
            let next = after(state, group);
            let rest = if is_enough(next) { Some((0, 0, 0)) } else { best.get(next).copied().flatten() };
            let worth = rest.map(|rest| group.added_to(rest));
            if worth.is_some() && worth >= best[state] {
                best[state] = worth;
                takes[index * states + state] = true;
            }
        }
    }
    let mut chosen = Vec::new();
    let mut state = 0;
    for (index, group) in groups.iter().enumerate() {
        if takes[index * states + state] {
            chosen.push(*group);
            state = after(state, group);
            if is_enough(state) {
                return Some(chosen);
            }
        }
    }
    None
}

/// Meets the bounds whenever they can be met, but may miss the best score.
fn largest_first(mut groups: Vec<Group>, min_size: usize, min_clusters: usize) -> Vec<Group> {
    groups.sort_unstable_by_key(|group| (Reverse(group.clusters), group.merit()));
    let (mut size, mut clusters) = (0, 0);
    groups.retain(|group| {
        let needed = size < min_size || clusters < min_clusters;
        size += 1;
        clusters += group.clusters;
        needed
    });
    groups
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The definition: list the eligible sets depth first, rank them, and move to ever shorter prefixes.
    fn by_listing(mut groups: Vec<Group>, bounds: Bounds, min_clusters: usize) -> Option<Vec<Group>> {
        groups.sort_by_key(|group| (group.clusters, group.merit()));
        let worth = |set: &[Group]| set.iter().fold((0, 0, 0), |sum, group| group.added_to(sum));
        let (mut eligible, mut stack) = (Vec::new(), vec![(Vec::new(), 0)]);
        while let Some((mut set, from)) = stack.pop() {
            if set.len() >= bounds.min && worth(&set).2 >= min_clusters {
                set.sort_by_key(Group::merit);
                eligible.push(set);
            } else if set.len() < bounds.max {
                stack.extend((from..groups.len()).rev().map(|next| ([&set[..], &[groups[next]]].concat(), next + 1)));
            }
        }
        eligible.sort_by_key(|set| Reverse(worth(set)));
        eligible.into_iter().reduce(|choice, set| if choice.starts_with(&set) { set } else { choice })
    }

    fn groups(sizes_and_scores: impl IntoIterator<Item = (usize, i64)>) -> Vec<Group> {
        let group = |(name_order, (clusters, score))| Group { name_order, clusters, in_use: false, score };
        sizes_and_scores.into_iter().enumerate().map(group).collect()
    }

    #[test]
    fn bounds_are_met_where_the_exact_search_would_be_too_large() {
        let many = groups((0..2000).map(|index| (1 + index % 4, 1000)));
        let chosen = choose(many.clone(), Bounds { min: 10, max: 600 }, 2300).unwrap();
        assert!(chosen.len() <= 600 && chosen.iter().map(|group| group.clusters).sum::<usize>() >= 2300);
        assert_eq!(choose(many, Bounds { min: 10, max: 600 }, 2301), None);
    }

    proptest! {
        #![proptest_config(crate::tests::seeded(3000))]

        #[test]
        fn the_choice_is_that_of_listing_every_set(
            given in prop::collection::vec((1..5_usize, 0..4_i64), 4..9),
            min in 1..5_usize,
            spare in 0..5_usize,
            min_clusters in 1..14_usize,
        ) {
            let bounds = Bounds { min, max: min + spare };
            let listed = by_listing(groups(given.clone()), bounds, min_clusters);
            prop_assert_eq!(choose(groups(given), bounds, min_clusters), listed);
        }
    }
}
