//! Selection under several constraints on groups at once, or with clusters that span zones.
//!
//! A backtracking search first finds a few clusters that meet every `minGroups` without exceeding any `maxGroups`. More
//! clusters are then added. A cluster that spans several zones counts for only one of them, because the scheduler does
//! nothing to spread its pods over the others.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::{Bounds, Constraints, Goal, Shortfall};
use crate::Fleet;
use crate::candidate::{Candidate, total_available};

/// The problem is as hard as set cover, so the search gives up after this many tries: some tens of milliseconds.
const MAX_TRIES: usize = 1 << 21;

pub(super) fn select(
    candidates: &[Candidate],
    fleet: &Fleet,
    constraints: &Constraints<'_>,
    goal: Goal,
) -> Result<Vec<Candidate>, Shortfall> {
    let wanted = if goal.divided { goal.replicas } else { 0 };
    let mut ordered = candidates.to_vec();
    ordered.sort_by_key(|candidate| candidate.held.is_none());
    let current = ordered.partition_point(|candidate| candidate.held.is_some());
    let attempt = |ordered: &[Candidate], required| Search::new(ordered, fleet, constraints)?.run(required, wanted);
    let has_capacity = |found: &Result<Vec<_>, _>| found.as_ref().is_ok_and(|found| total_available(found) >= wanted);

    let mut found = attempt(&ordered, current);
    if current > 0 && !has_capacity(&found) {
        found = attempt(&ordered, 0);
    }
    if found.is_ok() && !has_capacity(&found) {
        ordered.sort_by_key(|candidate| Reverse(candidate.available()));
        return attempt(&ordered, 0).or(found);
    }
    found
}

/// Clusters that are in the same groups, and so are interchangeable.
struct Class {
    /// Indexes of candidates, best first. The first `taken` are selected.
    members: Vec<usize>,
    taken: usize,
    ways: std::ops::Range<usize>,
}

/// One way to count a cluster of a class: as a member of one group in each dimension. A cluster that spans zones has
/// several ways.
struct Way {
    class: usize,
    groups: Vec<usize>,
}

/// How many selected clusters each group of one dimension has. A group is *open* if it has at least one.
struct Tally {
    bounds: Bounds,
    clusters: Vec<usize>,
    open: usize,
}

/// Why the next cluster is taken.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    Candidate(usize),
    GroupIn(usize),
    AnyCluster,
}

struct Search<'a> {
    candidates: &'a [Candidate],
    bounds: Bounds,
    class_of: Vec<usize>,
    classes: Vec<Class>,
    ways: Vec<Way>,
    tallies: Vec<Tally>,
    /// The way in which each selected cluster counts.
    steps: Vec<(Need, usize)>,
}

impl<'a> Search<'a> {
    fn new(candidates: &'a [Candidate], fleet: &Fleet, constraints: &Constraints<'_>) -> Result<Self, Shortfall> {
        let mut group_numbers = vec![HashMap::<&str, usize>::new(); constraints.groups.len()];
        let mut class_numbers = HashMap::new();
        let mut class_of = Vec::new();
        let mut classes = Vec::new();
        let mut ways = Vec::new();
        for (index, candidate) in candidates.iter().enumerate() {
            let cluster = &fleet.members[candidate.position].outline;
            let names: Vec<_> = constraints.groups.iter().map(|(by, _)| by.groups_of(cluster)).collect();
            let class = *class_numbers.entry(names).or_insert_with_key(|names| {
                let class = classes.len();
                let first_way = ways.len();
                ways.extend(combinations(names, &mut group_numbers).into_iter().map(|groups| Way { class, groups }));
                classes.push(Class { members: Vec::new(), taken: 0, ways: first_way..ways.len() });
                class
            });
            classes[class].members.push(index);
            class_of.push(class);
        }
        let tally = |((by, bounds), groups): (&(super::Dimension<'_>, Bounds), &HashMap<_, _>)| {
            if groups.len().min(candidates.len()) < bounds.min {
                return Err(Shortfall::Groups(by.to_string()));
            }
            Ok(Tally { bounds: *bounds, clusters: vec![0; groups.len()], open: 0 })
        };
        let tallies = constraints.groups.iter().zip(&group_numbers).map(tally).collect::<Result<_, _>>()?;
        if candidates.len() < constraints.clusters.min {
            return Err(Shortfall::Clusters);
        }
        Ok(Self { candidates, bounds: constraints.clusters, class_of, classes, ways, tallies, steps: Vec::new() })
    }

    /// Selects the first `required` candidates and enough others, with capacity for `wanted` replicas if possible.
    fn run(mut self, required: usize, wanted: i64) -> Result<Vec<Candidate>, Shortfall> {
        self.meet_minimums(required).ok_or(Shortfall::Combination)?;
        // Deselect the clusters that were taken only to reach the minimum number of clusters. Their groups stay open,
        // and the loop below fills their places with the best candidates.
        for (_, way) in self.steps.extract_if(.., |(need, _)| *need == Need::AnyCluster) {
            self.classes[self.ways[way].class].taken -= 1;
        }
        let mut is_selected = vec![false; self.candidates.len()];
        for index in self.classes.iter().flat_map(|class| &class.members[..class.taken]) {
            is_selected[*index] = true;
        }
        let mut selected: Vec<_> =
            self.candidates.iter().zip(&is_selected).filter(|it| *it.1).map(|it| *it.0).collect();
        let mut capacity = total_available(&selected);
        // Add clusters from the open groups first. Open a further group only if capacity is still short.
        for may_open in [false, true] {
            for (index, candidate) in self.candidates.iter().enumerate() {
                if selected.len() >= self.bounds.max || may_open && capacity >= wanted {
                    break;
                }
                let mut ways = self.classes[self.class_of[index]].ways.clone();
                let fits = |way: &usize| self.opened_by(*way).all(|tally| may_open && tally.open < tally.bounds.max);
                if let Some(way) = ways.find(fits)
                    && !is_selected[index]
                {
                    self.take(Need::AnyCluster, way);
                    is_selected[index] = true;
                    capacity += candidate.available();
                    selected.push(*candidate);
                }
            }
        }
        Ok(selected)
    }

    fn meet_minimums(&mut self, required: usize) -> Option<()> {
        let mut tries = 0;
        let mut resume_at = None;
        while let Some(need) = self.next_need(required) {
            let ways = match (need, self.steps.last()) {
                (Need::Candidate(index), _) => self.classes[self.class_of[index]].ways.clone(),
                // The order in which clusters meet the same need does not matter, so only one order is tried.
                (_, Some((previous, way))) if *previous == need => *way..self.ways.len(),
                _ => 0..self.ways.len(),
            };
            let ways = resume_at.take().unwrap_or(ways.start)..ways.end;
            if let Some(way) = ways.inspect(|_| tries += 1).find(|way| self.meets(need, *way)) {
                self.take(need, way);
            } else {
                let undone = self.undo()?;
                if tries >= MAX_TRIES {
                    return None;
                }
                resume_at = Some(undone + 1);
            }
        }
        Some(())
    }

    fn next_need(&self, required: usize) -> Option<Need> {
        let selected = self.steps.len();
        if selected < required {
            return Some(Need::Candidate(selected));
        }
        let short = self.tallies.iter().position(|tally| tally.open < tally.bounds.min);
        short.map(Need::GroupIn).or((selected < self.bounds.min).then_some(Need::AnyCluster))
    }

    /// Whether one more cluster, counted this way, serves the need and leaves every minimum within reach.
    fn meets(&self, need: Need, way: usize) -> bool {
        let Way { class, groups } = &self.ways[way];
        let Some(places_left) = self.bounds.max.checked_sub(self.steps.len() + 1) else { return false };
        self.classes[*class].taken < self.classes[*class].members.len()
            && self.tallies.iter().zip(groups).enumerate().all(|(dimension, (tally, group))| {
                let opens = tally.clusters[*group] == 0;
                let open = tally.open + usize::from(opens);
                (opens || need != Need::GroupIn(dimension))
                    && open <= tally.bounds.max
                    && tally.bounds.min.saturating_sub(open) <= places_left
            })
    }

    fn opened_by(&self, way: usize) -> impl Iterator<Item = &Tally> {
        let pairs = self.tallies.iter().zip(&self.ways[way].groups);
        pairs.filter(|(tally, group)| tally.clusters[**group] == 0).map(|(tally, _)| tally)
    }

    fn take(&mut self, need: Need, way: usize) {
        self.classes[self.ways[way].class].taken += 1;
        for (tally, group) in self.tallies.iter_mut().zip(&self.ways[way].groups) {
            tally.open += usize::from(tally.clusters[*group] == 0);
            tally.clusters[*group] += 1;
        }
        self.steps.push((need, way));
    }

    fn undo(&mut self) -> Option<usize> {
        let (_, way) = self.steps.pop()?;
        self.classes[self.ways[way].class].taken -= 1;
        for (tally, group) in self.tallies.iter_mut().zip(&self.ways[way].groups) {
            tally.clusters[*group] -= 1;
            tally.open -= usize::from(tally.clusters[*group] == 0);
        }
        Some(way)
    }
}

/// Every choice of one group in each dimension, with groups numbered as they are first seen.
fn combinations<'a>(names: &[&'a [String]], numbers: &mut [HashMap<&'a str, usize>]) -> Vec<Vec<usize>> {
    let mut all = vec![Vec::new()];
    for (names, numbers) in names.iter().zip(numbers) {
        let mut longer = Vec::new();
        for name in *names {
            let unused = numbers.len();
            let group = *numbers.entry(name).or_insert(unused);
            longer.extend(all.iter().map(|start: &Vec<usize>| [start.as_slice(), &[group]].concat()));
        }
        all = longer;
    }
    all
}
