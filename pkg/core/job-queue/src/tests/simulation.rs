//! Seeded jobs of mixed sizes on 100 clusters. `--nocapture` prints the figures that `docs/performance.md` has.
#![expect(clippy::cast_precision_loss, reason = "counts are small")]

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use convoy_api::{BindingSpec, ResourceBinding, TemplateId};
use convoy_scheduler::{Assumed, Demand};
use serde_json::json;

use super::fleet::*;
use crate::*;

const JOBS: i64 = 50_000;
const CLUSTERS: usize = 100;
const NODES: usize = 8;
const ALL_GPUS: i64 = 6400;
const TEAMS: [(&str, i32); 4] = [("a", 1), ("b", 2), ("c", 3), ("d", 4)];
/// The pods of a job and the GPUs of each, with how many jobs in a hundred have that size.
const SIZES: [((i32, i64), usize); 7] =
    [((1, 1), 40), ((1, 2), 20), ((1, 4), 15), ((4, 1), 10), ((1, 8), 9), ((2, 8), 4), ((4, 8), 2)];
/// A job runs for between these many seconds.
const RUN: std::ops::Range<i64> = 120..1800;
/// The seconds between passes. The hub makes one as soon as a job ends.
const TICK: i64 = 15;
/// Each team submits as much as the others, and together they submit twice what the fleet can run.
const ARRIVALS_EACH_TICK: i64 = 54;

#[derive(Debug, Default)]
struct Figures {
    /// The part of the GPUs in use while jobs wait and others still arrive, and until none waits.
    use_while_arriving: f64,
    use_while_waiting: f64,
    /// Each team's GPU time while all have jobs waiting, as a part of what its weight entitles it to.
    shares: Vec<f64>,
    /// The longest that a job waited as the oldest of its team and size, in seconds.
    longest_at_front: i64,
    /// The mean wait by the GPUs of a job, in seconds.
    waits: BTreeMap<i64, i64>,
    ends_after: i64,
}

/// Starts what it can of the jobs that wait, and returns those.
trait Dispatcher {
    fn submit(&mut self, members: &Members, binding: Arc<ResourceBinding>);
    fn finished(&mut self, id: &TemplateId);
    fn dispatch(&mut self, members: &mut Members, now: i64) -> Vec<Arc<ResourceBinding>>;
}

impl Dispatcher for JobQueue {
    fn submit(&mut self, _: &Members, binding: Arc<ResourceBinding>) {
        submit(self, &binding);
    }

    fn finished(&mut self, id: &TemplateId) {
        self.observe(id, None);
    }

    fn dispatch(&mut self, members: &mut Members, now: i64) -> Vec<Arc<ResourceBinding>> {
        let verdicts = members.run(self, if now % 30 == 0 { Depth::All } else { Depth::Front }, now);
        verdicts.into_iter().filter(|it| matches!(it.1, Verdict::Admitted(_))).map(|it| it.0).collect()
    }
}

type BySize = BTreeMap<(i32, i64), VecDeque<Arc<ResourceBinding>>>;

/// Sends each job at once to the cluster with the most room, where its pods wait for kube-scheduler. That starts the oldest
/// that fit. It is given whole jobs here, which it would not insist on.
#[derive(Default)]
struct AtOnce {
    pending: BTreeMap<String, BySize>,
    just_placed: Assumed,
}

impl Dispatcher for AtOnce {
    fn submit(&mut self, members: &Members, binding: Arc<ResourceBinding>) {
        let spec = BindingSpec { queue: None, ..binding.spec.clone() };
        let decision = members.schedule(&ResourceBinding::new("", spec), &self.just_placed, &|_| false);
        let cluster = decision.outcome.unwrap().clusters.remove(0).name;
        Demand::assumed(&binding.spec, binding.spec.replicas)
            .add_to(self.just_placed.entry(cluster.clone()).or_default(), 1);
        let size = (binding.spec.replicas, gpus_each(&binding));
        self.pending.entry(cluster).or_default().entry(size).or_default().push_back(binding);
    }

    fn finished(&mut self, _: &TemplateId) {}

    fn dispatch(&mut self, members: &mut Members, _: i64) -> Vec<Arc<ResourceBinding>> {
        self.just_placed.clear();
        let mut started = Vec::new();
        for (cluster, by_size) in &mut self.pending {
            let mut lines: Vec<_> = by_size.values_mut().collect();
            lines.retain(|line| !line.is_empty());
            while let Some(oldest) = (0..lines.len()).min_by_key(|at| number_of(&lines[*at][0])) {
                let fits = members.start(&lines[oldest][0], cluster);
                started.extend(lines[oldest].pop_front_if(|_| fits));
                if !fits || lines[oldest].is_empty() {
                    lines.swap_remove(oldest);
                }
            }
        }
        started
    }
}

fn number_of(binding: &ResourceBinding) -> i64 {
    binding.spec.queue.as_ref().unwrap().sequence
}

fn team_of(binding: &ResourceBinding) -> usize {
    TEAMS.iter().position(|(name, _)| *name == binding.spec.resource.namespace).unwrap()
}

fn simulate(dispatcher: &mut impl Dispatcher) -> Figures {
    let (mut members, mut random) = (Members::new(CLUSTERS, NODES), fastrand::Rng::with_seed(1));
    members.weights = TEAMS.map(|(name, weight)| (name.to_owned(), weight)).into();
    let sizes: Vec<_> = SIZES.iter().flat_map(|(size, count)| std::iter::repeat_n(*size, *count)).collect();
    let (mut figures, mut ends) = (Figures::default(), BTreeMap::<i64, Vec<TemplateId>>::new());
    // By team, the run time of each waiting job.
    let mut waiting: [HashMap<i64, i64>; 4] = Default::default();
    let (mut in_use, mut contested, mut last_starts) = ([0; 4], [0; 4], HashMap::new());
    let (mut uses, mut waits) = (Vec::new(), HashMap::<i64, Vec<i64>>::new());
    let (mut submitted, mut now) = (0, 0);
    while submitted < JOBS || waiting.iter().any(|jobs| !jobs.is_empty()) {
        for id in ends.remove(&(now / TICK)).unwrap_or_default() {
            let binding = members.stop(&id).binding;
            in_use[team_of(&binding)] -= gpus(&binding);
            dispatcher.finished(&id);
        }
        let arrivals = submitted..JOBS.min(submitted + ARRIVALS_EACH_TICK);
        submitted = arrivals.end;
        for number in arrivals {
            let (team, size) = (random.usize(..TEAMS.len()), sizes[random.usize(..sizes.len())]);
            waiting[team].insert(number, random.i64(RUN));
            dispatcher.submit(&members, job(TEAMS[team].0, number, size, &json!({"queue": {"submitted": at(now)}})));
        }
        for binding in dispatcher.dispatch(&mut members, now) {
            let (team, number) = (team_of(&binding), number_of(&binding));
            let (run, arrived) = (waiting[team].remove(&number).unwrap(), number / ARRIVALS_EACH_TICK * TICK);
            let previous = last_starts.insert((team, binding.spec.replicas, gpus(&binding)), now).unwrap_or(0);
            figures.longest_at_front = figures.longest_at_front.max(now - previous.max(arrived));
            waits.entry(gpus(&binding)).or_default().push(now - arrived);
            in_use[team] += gpus(&binding);
            ends.entry((now + run) / TICK).or_default().push((&binding.spec.resource).into());
        }
        if waiting.iter().any(|jobs| !jobs.is_empty()) {
            uses.push((submitted < JOBS, in_use.iter().sum::<i64>() as f64 / ALL_GPUS as f64));
        }
        if waiting.iter().all(|jobs| !jobs.is_empty()) {
            contested.iter_mut().zip(in_use).for_each(|(sum, gpus)| *sum += gpus);
        }
        now += TICK;
    }
    let mean = |values: Vec<f64>| values.iter().sum::<f64>() / values.len() as f64;
    figures.use_while_arriving = mean(uses.iter().filter(|it| it.0).map(|it| it.1).collect());
    figures.use_while_waiting = mean(uses.iter().map(|it| it.1).collect());
    let (all, weights) = (contested.iter().sum::<i64>() as f64, f64::from(TEAMS.iter().map(|it| it.1).sum::<i32>()));
    figures.shares =
        TEAMS.iter().zip(contested).map(|(team, own)| own as f64 / all / (f64::from(team.1) / weights)).collect();
    figures.waits = waits
        .into_iter()
        .map(|(size, all)| (size, all.iter().sum::<i64>() / i64::try_from(all.len()).unwrap()))
        .collect();
    figures.ends_after = ends.last_key_value().unwrap().0 * TICK;
    figures
}

#[test]
fn the_simulated_fleet_is_kept_busy_and_shared_by_weight_and_no_job_starves() {
    let figures = simulate(&mut JobQueue::default());
    println!("With the queue: {figures:.3?}");
    assert!(figures.use_while_arriving >= 0.9 && figures.use_while_waiting >= 0.9, "{figures:?}");
    assert!(figures.shares.iter().all(|share| (0.9..=1.1).contains(share)), "{figures:?}");
    // A job gets a cluster within half an hour, and the jobs there have ended after another.
    assert!(figures.longest_at_front <= 3600, "{figures:?}");
}

#[test]
fn the_simulated_fleet_is_neither_busy_nor_shared_by_weight_if_jobs_are_placed_at_once() {
    let figures = simulate(&mut AtOnce::default());
    println!("Placed at once: {figures:.3?}");
    assert!(
        figures.use_while_waiting < 0.9 && figures.shares[0] > 1.1 && figures.longest_at_front > 3600,
        "{figures:?}"
    );
}
