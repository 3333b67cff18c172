//! Keeps clusters for a job, so that smaller jobs cannot take each bit of room as it becomes free.
//!
//! A job has a reservation while the jobs that it has preempted stop, or once others have passed it for a while.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use convoy_api::{ResourceList, TargetCluster, TemplateId};
use jiff::{SignedDuration, Timestamp};

use crate::job::Job;
use crate::pass::{Pass, Room};
use crate::refusal::Refusal;
use crate::shares::weighted_share;

/// For how long other jobs may pass one that does not fit.
const PATIENCE: SignedDuration = SignedDuration::from_secs(30);
/// Reservations go to the namespace with the smallest share. A namespace's own small jobs can keep its share up for ever,
/// so a job that has been passed for this long goes first.
const OVERDUE: SignedDuration = SignedDuration::from_mins(30);
/// A reserved cluster stands partly idle, so only one in this many of a job's clusters is, and at least one.
const CLUSTERS_FOR_EACH: usize = 10;
/// The same for a job that is overdue, or whose namespace is well below its share. Otherwise the small jobs of others, which
/// fit into any gap, would keep it there.
const CLUSTERS_FOR_EACH_IF_BEHIND: usize = 3;
/// How many clusters are tried alone, before the job is taken to need several.
const TRIED_ALONE: usize = 4;

pub(crate) struct Reservation {
    pub job: Arc<Job>,
    pub clusters: Vec<TargetCluster>,
    /// The last one, which says what the job is short of in each cluster.
    pub refusal: Arc<Refusal>,
    pub has_preempted: bool,
}

#[derive(Default)]
pub(crate) struct Reservations {
    /// In the order in which they were made.
    pub all: Vec<Reservation>,
    /// The jobs that others have passed, each with the first time and with why it had to wait.
    passed: HashMap<TemplateId, (Timestamp, Arc<Refusal>)>,
}

impl Reservations {
    pub fn forget(&mut self, id: &TemplateId) {
        self.all.retain(|it| it.job.id != *id);
        self.passed.remove(id);
    }

    pub fn holders(&self) -> impl Iterator<Item = &TemplateId> {
        self.all.iter().map(|it| &it.job.id)
    }

    pub fn priorities(&self) -> impl Iterator<Item = i32> {
        self.all.iter().map(|it| it.job.priority())
    }

    pub fn of(&mut self, id: &TemplateId) -> Option<&mut Reservation> {
        self.all.iter_mut().find(|it| it.job.id == *id)
    }

    /// Those that the job must respect.
    pub fn ahead_of<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = &'a Reservation> {
        let own = self.holders().position(|id| *id == job.id).unwrap_or(usize::MAX);
        let place = move |priority: i32, index: usize| (Reverse(priority), index);
        let all = self.all.iter().enumerate();
        all.filter(move |(index, it)| place(it.job.priority(), *index) < place(job.priority(), own)).map(|(_, it)| it)
    }

    pub fn note_passed(&mut self, id: &TemplateId, refusal: &Arc<Refusal>, now: Timestamp) {
        let since = self.passed.get(id).map_or(now, |(since, _)| *since);
        self.passed.insert(id.clone(), (since, refusal.clone()));
    }

    pub fn has_lost_patience(&self, id: &TemplateId, now: Timestamp) -> bool {
        self.passed.get(id).is_some_and(|(since, _)| *since + PATIENCE <= now)
    }
}

impl Reservation {
    /// The clusters that it keeps from a job with these requests.
    pub fn closed_to<'a>(&'a self, requests: &ResourceList) -> Vec<&'a str> {
        let names = self.clusters.iter().map(|target| target.name.as_str());
        names.filter(|name| self.refusal.competes_with(name, requests)).collect()
    }
}

impl<R: Room> Pass<'_, R> {
    /// The clusters that are kept from the job already, unless that is as many as may be.
    fn taken_from(&self, job: &Job, refusal: &Refusal, is_behind: bool) -> Option<BTreeSet<String>> {
        let taken = self.queue.reservations.ahead_of(job).flat_map(|it| &it.clusters).map(|it| &it.name);
        let taken: BTreeSet<_> = taken.filter(|name| refusal.clusters.contains_key(name.as_str())).collect();
        let for_each = if is_behind { CLUSTERS_FOR_EACH_IF_BEHIND } else { CLUSTERS_FOR_EACH };
        (taken.len() < (refusal.clusters.len() / for_each).max(1)).then(|| taken.into_iter().cloned().collect())
    }

    fn next_to_reserve(&self) -> Option<(Arc<Job>, Arc<Refusal>, BTreeSet<String>)> {
        let (queue, reservations) = (&*self.queue, &self.queue.reservations);
        let due = reservations
            .passed
            .iter()
            .filter(|(id, (_, it))| reservations.has_lost_patience(id, self.now) && !it.is_for_quota());
        let due: Vec<_> = due.map(|(id, (since, refusal))| (*since, &queue.jobs[id], refusal)).collect();
        let share = |namespace: &String| {
            let mut usage = queue.usage.get(namespace).cloned().unwrap_or_default();
            for reserved in reservations.all.iter().filter(|it| it.job.id.namespace == *namespace) {
                convoy_quota::add(&mut usage, &reserved.job.needs(), 1);
            }
            weighted_share(Some(&usage), self.room.capacity(), self.room.weight(namespace))
        };
        let greatest = queue.usage.keys().filter(|_| !due.is_empty()).map(share).max().unwrap_or(0);
        let mut due: Vec<_> = due.into_iter().map(|it| (share(&it.1.id.namespace), it)).collect();
        due.sort_by_cached_key(|(share, (since, job, _))| {
            (Reverse(job.priority()), (*since + OVERDUE).min(self.now), *share, job.age())
        });
        let (job, refusal, taken) = due.into_iter().find_map(|(share, (since, job, refusal))| {
            let is_behind = share * 10 < greatest * 9 || since + OVERDUE <= self.now;
            Some((job, refusal, self.taken_from(job, refusal, is_behind)?))
        })?;
        Some((job.clone(), refusal.clone(), taken))
    }

    /// Gives reservations to the jobs that have been passed, as far as their clusters allow.
    pub(crate) async fn reserve_for_the_passed(&mut self) {
        while let Some((job, refusal, taken)) = self.next_to_reserve() {
            let mut open: Vec<_> = refusal.clusters.iter().filter(|(name, _)| !taken.contains(&***name)).collect();
            open.sort_by_key(|(name, free)| {
                (Reverse(free.count), self.queue.by_cluster.get(&***name).map(BTreeSet::len))
            });
            let open: Vec<_> = open.into_iter().map(|(name, _)| &**name).collect();
            let found = self.fewest_that_would_do(&job, &open).await;
            self.queue.reservations.forget(&job.id);
            if let Some(clusters) = found {
                self.reserve(Reservation {
                    job: job.clone(),
                    clusters,
                    refusal: refusal.clone(),
                    has_preempted: false,
                });
                // Whatever has passed this job has passed the next of its shape too.
                let next = self.queue.lanes.alike(&job).next().map(|(.., id)| id.clone());
                self.queue.reservations.passed.extend(next.map(|id| (id, (self.now - PATIENCE, refusal))));
            }
        }
    }

    /// Returns `None` for a job that would not fit even then. It keeps nobody waiting.
    async fn fewest_that_would_do(&self, job: &Job, open: &[&str]) -> Option<Vec<TargetCluster>> {
        let sizes = std::iter::successors(Some(2), |size| (*size < open.len()).then_some(size * 2));
        let several = sizes.map(|size| &open[..size.min(open.len())]).filter(|some| some.len() > 1);
        for clusters in open.chunks(1).take(TRIED_ALONE).chain(several).collect::<Vec<_>>() {
            if let Some(found) = self.fit_once_emptied(job, clusters).await {
                return Some(found);
            }
        }
        None
    }

    /// Where the job would go among these clusters, once all the jobs in them have ended.
    async fn fit_once_emptied(&self, job: &Job, clusters: &[&str]) -> Option<Vec<TargetCluster>> {
        let there: BTreeSet<_> =
            clusters.iter().filter_map(|name| self.queue.by_cluster.get(*name)).flatten().collect();
        let ended: Vec<_> = there.into_iter().map(|id| &*self.queue.jobs[id]).collect();
        self.fit_without(job, &ended, &[], &|name| !clusters.contains(&name)).await
    }

    pub(crate) fn reserve(&mut self, reservation: Reservation) {
        self.queue.lanes.remove(&reservation.job);
        match self.queue.reservations.of(&reservation.job.id) {
            Some(earlier) => *earlier = reservation,
            None => self.queue.reservations.all.push(reservation),
        }
    }

    pub(crate) fn end_reservation(&mut self, job: &Job) {
        self.queue.reservations.forget(&job.id);
        self.queue.lanes.insert(job);
    }

    /// Ends the reservations whose clusters could no longer take the job, as when a node has gone.
    pub(crate) async fn end_hopeless_reservations(&mut self) {
        let waiting = self.queue.reservations.all.iter().filter(|it| !it.has_preempted);
        for (job, clusters) in waiting.map(|it| (it.job.clone(), it.clusters.clone())).collect::<Vec<_>>() {
            let names: Vec<_> = clusters.iter().map(|target| target.name.as_str()).collect();
            if self.fit_once_emptied(&job, &names).await.is_none() {
                self.end_reservation(&job);
            }
        }
    }
}
