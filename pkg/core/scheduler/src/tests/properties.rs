use std::collections::BTreeSet;

use convoy_api::Metadata;
use proptest::prelude::*;

use super::*;
use crate::{Demand, Estimate, Withheld};

/// A cluster's room, region and zone.
type Site = (i32, u8, u8);

fn sites() -> impl Strategy<Value = Vec<Site>> {
    prop::collection::vec((0..25, 0..4_u8, 0..5_u8), 1..9)
}

fn clusters(sites: &[Site]) -> Vec<Cluster> {
    let build = |(n, (room, region, zone)): (usize, &Site)| {
        cluster(&n.to_string(), *room, json!({"region": region.to_string(), "zones": [zone.to_string()]}))
    };
    sites.iter().enumerate().map(build).collect()
}

fn site(target: &TargetCluster) -> usize {
    target.name.parse().unwrap()
}

fn bounds() -> impl Strategy<Value = (usize, usize)> {
    (1..4_usize, 0..3_usize).prop_map(|(min, spare)| (min, min + spare))
}

fn constraint(field: &str, (min, max): (usize, usize)) -> Value {
    json!({"spreadByField": field, "minGroups": min, "maxGroups": max})
}

fn placements(strategies: Vec<Value>) -> impl Strategy<Value = Value> {
    let by = |field| prop::option::of(bounds().prop_map(move |bounds| constraint(field, bounds)));
    (prop::sample::select(strategies), [by("cluster"), by("region"), by("zone")]).prop_map(|(strategy, constraints)| {
        with(strategy, "spreadConstraints", constraints.into_iter().flatten().collect())
    })
}

fn any_placement() -> impl Strategy<Value = Value> {
    placements(vec![json!({}), json!({"replicaScheduling": {}}), dynamic(), aggregated()])
}

fn previous() -> impl Strategy<Value = Vec<TargetCluster>> {
    let target = |(n, replicas): (u8, i32)| TargetCluster::new(n.to_string(), replicas);
    prop::collection::btree_map(0..9_u8, 1..9, 0..4).prop_map(move |all| all.into_iter().map(target).collect())
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn totals_are_exact_and_room_is_never_exceeded(
        sites in sites(), placement in placements(vec![dynamic(), aggregated()]),
        replicas in 0..40, previous in previous(), fresh: bool,
    ) {
        let spec = BindingSpec { clusters: previous, ..binding(replicas, placement, &[]) };
        let (fleet, settings) = (fleet(clusters(&sites)), Settings::default());
        if let Ok(placed) = schedule(&Request { fresh, ..Request::new(&spec, &fleet, &settings) }).outcome {
            prop_assert_eq!(placed.clusters.iter().map(|it| it.replicas).sum::<i32>(), replicas);
            for target in &placed.clusters {
                let held = spec.clusters.iter().find(|it| it.name == target.name).map_or(0, |it| it.replicas);
                prop_assert!(target.replicas <= sites[site(target)].0 + held);
            }
        }
    }

    #[test]
    fn the_order_of_clusters_is_irrelevant(
        sites in sites(), placement in any_placement(), replicas in 0..40, previous in previous(),
    ) {
        let mut spec = BindingSpec { clusters: previous, ..binding(replicas, placement, &[]) };
        let forwards = decide(&spec, &fleet(clusters(&sites)));
        spec.clusters.reverse();
        prop_assert_eq!(decide(&spec, &fleet(clusters(&sites).into_iter().rev())), forwards);
    }

    #[test]
    fn leaving_out_the_clusters_beyond_reach_changes_no_outcome(
        sites in sites(), placement in any_placement(), replicas in 0..20, previous in previous(), fresh: bool,
        regions in prop::collection::vec(0..4_u8, 1..3), changes in prop::collection::vec((0..9_u8, 0..5_u8), 0..4),
        plugins in prop::sample::select(vec!["*", "*", "*,-ClusterAffinity"]),
    ) {
        let term = |region: &u8| {
            let in_region = json!({"key": "region", "operator": "In", "values": [region.to_string()]});
            json!({"affinityName": region.to_string(), "fieldSelector": {"matchExpressions": [in_region]}})
        };
        let placement = with(placement, "clusterAffinities", regions.iter().map(term).collect());
        let spec = BindingSpec { clusters: previous, ..binding(replicas, placement, &[]) };
        let (mut fleet, settings) = (fleet(clusters(&sites)), Settings { plugins: plugins.parse().unwrap(), ..Settings::default() });
        for (number, region) in changes {
            let request = Request { fresh, ..Request::new(&spec, &fleet, &settings) };
            prop_assert_eq!(crate::outcome(&request), schedule(&request).outcome);
            // The cluster joins, moves or leaves.
            let moved = Arc::new(cluster(&number.to_string(), 9, json!({"region": region.to_string(), "zones": ["0"]})));
            fleet.set(&number.to_string(), (region < 4).then_some(moved));
        }
    }

    #[test]
    fn a_copy_with_all_its_clusters_has_the_outcome_that_the_whole_fleet_gives(
        sites in sites(), replicas in 0..20, previous in previous(), fresh: bool, least in 1..4_usize,
        excluded in prop::collection::vec(0..9_u8, 0..3), in_use in 0..3_usize,
        plugins in prop::sample::select(vec!["*", "*", "*,-ClusterAffinity", "*,-ClusterLocality"]),
    ) {
        let term = |(n, name): (usize, &u8)| json!({"affinityName": n.to_string(), "exclude": [name.to_string()]});
        let placement = json!({
            "clusterAffinities": excluded.iter().enumerate().map(term).collect::<Value>(),
            "spreadConstraints": [constraint("cluster", (least.min(previous.len()), previous.len()))],
        });
        let spec = BindingSpec { clusters: previous, ..binding(replicas, placement, &[]) };
        let (fleet, settings) = (fleet(clusters(&sites)), Settings { plugins: plugins.parse().unwrap(), ..Settings::default() });
        let request = Request { fresh, affinity_in_use: &in_use.to_string(), ..Request::new(&spec, &fleet, &settings) };
        prop_assert_eq!(crate::outcome(&request), schedule(&request).outcome);
        let is_plain = plugins == "*" && excluded.is_empty() && replicas > 0;
        if is_plain && spec.clusters.last().is_some_and(|last| site(last) < sites.len()) {
            prop_assert!(crate::outcome::in_current_clusters(&request).is_some());
        }
    }

    #[test]
    fn the_estimates_that_are_not_asked_for_change_no_outcome(
        sites in sites(), placement in any_placement(), replicas in 0..20, previous in previous(), fresh: bool,
    ) {
        let spec = BindingSpec { clusters: previous, ..binding(replicas, placement, &[]) };
        let (fleet, settings) = (fleet(clusters(&sites)), Settings::default());
        let contrary = |cluster: &Cluster, _: &Demand, _: &[Demand]| {
            let room = sites[cluster.metadata.name().parse::<usize>().unwrap()].0;
            Some(Estimate { count: 25 - room, ..Withheld::Unanswered.into() })
        };
        let request = Request { fresh, estimator: Some(&contrary), ..Request::new(&spec, &fleet, &settings) };
        prop_assert_eq!(schedule(&request).outcome, schedule(&Request { estimates_all: true, ..request }).outcome);
    }

    #[test]
    fn scheduling_again_moves_nothing(
        mut sites in sites(), placement in any_placement(), replicas in 0..30, previous in previous(), pods_started: bool,
    ) {
        let mut spec = BindingSpec { clusters: previous, ..binding(replicas, placement, &[]) };
        if let Ok(first) = decide(&spec, &fleet(clusters(&sites))).outcome {
            for target in first.clusters.iter().filter(|_| pods_started) {
                sites[site(target)].0 = (sites[site(target)].0 - target.replicas).max(0);
            }
            spec.clusters.clone_from(&first.clusters);
            prop_assert_eq!(decide(&spec, &fleet(clusters(&sites))).outcome, Ok(first));
        }
    }

    #[test]
    fn several_constraints_are_met_whenever_some_set_meets_them(sites in sites(), bounds in [bounds(), bounds(), bounds()]) {
        let meets = |set: Vec<usize>| {
            let distinct = |group: fn(&Site) -> u8| set.iter().map(|n| group(&sites[*n])).collect::<BTreeSet<_>>().len();
            let counts = [set.len(), distinct(|site| site.1), distinct(|site| site.2)];
            counts.iter().zip(bounds).all(|(count, (min, max))| (min..=max).contains(count))
        };
        let constraints = ["cluster", "region", "zone"].into_iter().zip(bounds).map(|(by, bounds)| constraint(by, bounds));
        let spec = binding(1, with(json!({}), "spreadConstraints", constraints.collect()), &[]);
        if let Ok(placed) = decide(&spec, &fleet(clusters(&sites))).outcome {
            prop_assert!(meets(placed.clusters.iter().map(site).collect()));
        } else {
            let subset = |mask: u32| (0..sites.len()).filter(|n| mask >> n & 1 == 1).collect();
            prop_assert!(!(0..1 << sites.len()).map(subset).any(meets));
        }
    }
}
