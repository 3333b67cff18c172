//! Chooses the running jobs that make way for one of a higher priority.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use convoy_api::TargetCluster;

use crate::job::Job;
use crate::pass::{Pass, Room};

/// The sets of victims that are tried in order of size. Beyond that, victims are spared one by one, which leaves none that
/// is not needed.
const MOST_TRIALS: usize = 256;

pub(crate) struct Preemption {
    pub victims: Vec<Arc<Job>>,
    pub clusters: Vec<TargetCluster>,
}

/// The subsets of `0..count` that have `size` members, with those of the lowest numbers first.
fn subsets(count: usize, size: usize) -> impl Iterator<Item = Vec<usize>> {
    std::iter::successors((size <= count).then(|| (0..size).collect::<Vec<_>>()), move |last| {
        let raised = (0..size).find(|at| last[*at] + 1 < last.get(at + 1).copied().unwrap_or(count))?;
        Some((0..raised).chain([last[raised] + 1]).chain(last[raised + 1..].iter().copied()).collect())
    })
}

impl<R: Room> Pass<'_, R> {
    /// Returns `None` if the job would not fit even without every job that it may displace. There are no victims if there
    /// will be room once the jobs that are leaving have gone, and the pods that are on their way have landed.
    pub(crate) async fn plan_preemption(&self, job: &Job) -> Option<Preemption> {
        let lower = self.queue.preemptible.iter().take_while(|(priority, _)| *priority < job.priority());
        let lower = lower.filter(|(_, id)| !self.queue.unstored.contains_key(id));
        let mut candidates: Vec<_> = lower.map(|(_, id)| &self.queue.jobs[id]).collect();
        if !(self.queue.leaving.is_empty() && candidates.is_empty())
            && let Some(enough) = self.trial(job, &[], None).await
        {
            return Some(enough);
        }
        // The youngest job loses the least work.
        candidates.sort_by_cached_key(|victim| (victim.priority(), Reverse(victim.age())));
        let mut count = 0;
        for level in candidates.chunk_by(|a, b| a.priority() == b.priority()).map(<[_]>::len).collect::<Vec<_>>() {
            count += level;
            if let Some(all) = self.trial(job, &candidates[..count], None).await {
                return Some(self.fewest(job, &candidates[..count], all).await);
            }
        }
        None
    }

    /// `all` is the preemption of every candidate.
    async fn fewest(&self, job: &Job, candidates: &[&Arc<Job>], all: Preemption) -> Preemption {
        let (mut seen, mut groups) = (BTreeSet::new(), Vec::new());
        let clusters = candidates.iter().flat_map(|victim| &victim.shares).map(|share| share.cluster.as_str());
        for cluster in clusters.filter(|cluster| seen.insert(*cluster)).collect::<Vec<_>>() {
            let mut there = candidates.to_vec();
            there.retain(|victim| victim.shares.iter().any(|share| share.cluster == cluster));
            if self.trial(job, &there, Some(cluster)).await.is_some() {
                groups.push((Some(cluster), there));
            }
        }
        if groups.is_empty() {
            groups.push((None, candidates.to_vec()));
        }
        let by_size = (1..=candidates.len()).flat_map(|size| {
            groups.iter().flat_map(move |(cluster, there)| {
                subsets(there.len(), size)
                    .map(|subset| (*cluster, subset.iter().map(|at| there[*at]).collect::<Vec<_>>()))
            })
        });
        for (cluster, victims) in by_size.take(MOST_TRIALS).collect::<Vec<_>>() {
            if let Some(found) = self.trial(job, &victims, cluster).await {
                return found;
            }
        }
        let (cluster, mut victims) = groups.swap_remove(0);
        let mut best = self.trial(job, &victims, cluster).await.unwrap_or(all);
        for position in (0..victims.len()).rev() {
            let spared = victims.remove(position);
            match self.trial(job, &victims, cluster).await {
                Some(found) => best = found,
                None => victims.insert(position, spared),
            }
        }
        best
    }

    /// The room of the jobs that are leaving goes first to those that have preempted them.
    async fn trial(&self, job: &Job, victims: &[&Arc<Job>], only_in: Option<&str>) -> Option<Preemption> {
        let leaving = self.queue.leaving.iter().map(|id| &self.queue.jobs[id]);
        let ended: Vec<_> = leaving.chain(victims.iter().copied()).map(Arc::as_ref).collect();
        let (preempting, waiting): (Vec<_>, Vec<_>) =
            self.queue.reservations.ahead_of(job).partition(|it| it.has_preempted);
        let arriving: Vec<_> = preempting.iter().map(|it| it.job.placed_in(&it.clusters)).collect();
        let needs = job.needs();
        let reserved: BTreeSet<_> = waiting.iter().flat_map(|it| it.closed_to(&needs)).collect();
        let is_closed = |name: &str| reserved.contains(name) || only_in.is_some_and(|only| only != name);
        let clusters = self.fit_without(job, &ended, &arriving, &is_closed).await?;
        Some(Preemption { victims: victims.iter().copied().cloned().collect(), clusters })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_subset_comes_once() {
        assert_eq!(super::subsets(4, 2).collect::<Vec<_>>(), [[0, 1], [0, 2], [1, 2], [0, 3], [1, 3], [2, 3]]);
        assert_eq!(super::subsets(2, 3).count(), 0);
    }
}
