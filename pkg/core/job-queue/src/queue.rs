//! What the queue knows of the jobs, with the sums and indexes that keep a pass from looking at them all.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use convoy_api::{ResourceList, TemplateId};
use convoy_scheduler::{Assumed, Demand};
use jiff::Timestamp;

use crate::job::{Job, Phase};
use crate::lanes::Lanes;
use crate::reservations::Reservations;

#[derive(Default)]
pub struct JobQueue {
    /// Each job as it will be once the queue's decisions are stored.
    pub(crate) jobs: HashMap<TemplateId, Arc<Job>>,
    /// The jobs with a decision that is not stored yet, each as it is stored.
    pub(crate) unstored: HashMap<TemplateId, Arc<Job>>,
    /// The waiting jobs, apart from those that have a reservation or are set aside.
    pub(crate) lanes: Lanes,
    pub(crate) reservations: Reservations,
    set_aside: BTreeSet<TemplateId>,
    /// The waiting jobs that have not been told why, and what the others were last told.
    pub(crate) untold: BTreeSet<TemplateId>,
    pub(crate) told: HashMap<TemplateId, (String, bool)>,
    /// By namespace.
    pub(crate) usage: HashMap<String, ResourceList>,
    pub(crate) by_cluster: BTreeMap<String, BTreeSet<TemplateId>>,
    pub(crate) preemptible: BTreeSet<(i32, TemplateId)>,
    pub(crate) leaving: BTreeSet<TemplateId>,
    holds: Arc<Assumed>,
    waiting: usize,
}

impl JobQueue {
    /// Takes a job as it is stored, or `None` if it has finished or gone. Returns whether a verdict on it still stands.
    pub fn observe(&mut self, id: &TemplateId, job: Option<Job>) -> bool {
        let known = self.unstored.get(id).or(self.jobs.get(id));
        let is_alike = known.zip(job.as_ref()).is_some_and(|(old, new)| {
            (old.phase, &old.shape, old.age(), old.is_preemptible())
                == (new.phase, &new.shape, new.age(), new.is_preemptible())
        });
        match job.map(Arc::new) {
            Some(job) if is_alike && self.unstored.contains_key(id) => drop(self.unstored.insert(id.clone(), job)),
            Some(job) if is_alike && job.phase == Phase::Waiting => drop(self.jobs.insert(id.clone(), job)),
            job => {
                self.unstored.remove(id);
                self.replace(id, job);
            }
        }
        is_alike
    }

    /// Takes back a decision that could not be stored. A waiting job is passed over until [`Self::retry_set_aside`].
    pub fn take_back(&mut self, id: &TemplateId) {
        let Some(stored) = self.unstored.remove(id) else { return };
        self.replace(id, Some(stored.clone()));
        if stored.phase == Phase::Waiting {
            self.lanes.remove(&stored);
            self.untold.remove(id);
            self.set_aside.insert(id.clone());
        }
    }

    pub fn retry_set_aside(&mut self) {
        for id in std::mem::take(&mut self.set_aside) {
            self.lanes.insert(&self.jobs[&id]);
        }
    }

    pub(crate) fn decide(&mut self, decided: Job) {
        let id = decided.id.clone();
        self.unstored.insert(id.clone(), self.jobs[&id].clone());
        self.replace(&id, Some(decided.into()));
    }

    fn replace(&mut self, id: &TemplateId, job: Option<Arc<Job>>) {
        if let Some(old) = self.jobs.remove(id) {
            self.count(&old, false);
        }
        if let Some(job) = job {
            self.count(&job, true);
            self.jobs.insert(id.clone(), job);
        }
    }

    fn count(&mut self, job: &Job, is_in: bool) {
        let id = &job.id;
        if job.phase == Phase::Waiting && is_in {
            self.waiting += 1;
            self.lanes.insert(job);
            self.untold.insert(id.clone());
        } else if job.phase == Phase::Waiting {
            self.waiting -= 1;
            self.lanes.remove(job);
            self.reservations.forget(id);
            self.told.remove(id);
            self.untold.remove(id);
            self.set_aside.remove(id);
        } else {
            self.count_shares(job, is_in);
        }
    }

    fn count_shares(&mut self, job: &Job, is_in: bool) {
        let (id, usage) = (&job.id, self.usage.entry(job.id.namespace.clone()).or_default());
        convoy_quota::add(usage, &job.usage(), if is_in { 1 } else { -1 });
        if usage.is_empty() {
            self.usage.remove(&id.namespace);
        }
        file(&mut self.preemptible, (job.priority(), id.clone()), is_in && job.is_preemptible());
        file(&mut self.leaving, id.clone(), is_in && job.phase == Phase::Leaving);
        for share in &job.shares {
            let there = self.by_cluster.entry(share.cluster.clone()).or_default();
            file(there, id.clone(), is_in);
            if there.is_empty() {
                self.by_cluster.remove(&share.cluster);
            }
            let Some(hold) = &share.hold else { continue };
            let holds = Arc::make_mut(&mut self.holds);
            let there: &mut Vec<Demand> = holds.entry(share.cluster.clone()).or_default();
            if is_in {
                there.push(hold.clone());
            } else if let Some(position) = there.iter().position(|other| other == hold) {
                there.remove(position);
            }
            if there.is_empty() {
                holds.remove(&share.cluster);
            }
        }
    }

    /// By cluster, the pods that have been given room and may not be on a node.
    pub fn holds(&self) -> &Arc<Assumed> {
        &self.holds
    }

    pub fn get(&self, id: &TemplateId) -> Option<&Arc<Job>> {
        self.jobs.get(id)
    }

    /// The jobs whose decision is not stored yet.
    pub fn unstored(&self) -> impl Iterator<Item = &TemplateId> {
        self.unstored.keys()
    }

    /// How many jobs wait, and how many have room.
    pub fn counts(&self) -> (usize, usize) {
        (self.waiting, self.jobs.len() - self.waiting)
    }

    /// By namespace, the requests of the jobs that have room.
    pub fn usage(&self) -> &HashMap<String, ResourceList> {
        &self.usage
    }

    pub fn highest_waiting_priority(&self) -> Option<i32> {
        self.lanes.priorities().chain(self.reservations.priorities()).max()
    }

    /// When the oldest waiting job was created.
    pub fn oldest_waiting(&self) -> Option<Timestamp> {
        let out_of_lane = self.reservations.holders().chain(&self.set_aside).map(|id| self.jobs[id].age().0);
        out_of_lane.chain(self.lanes.oldest().map(|age| age.0)).min()
    }
}

fn file<T: Ord>(set: &mut BTreeSet<T>, item: T, is_in: bool) {
    if is_in {
        set.insert(item);
    } else {
        set.remove(&item);
    }
}
