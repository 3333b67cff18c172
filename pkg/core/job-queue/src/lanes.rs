//! The waiting jobs, filed so that a pass looks at each shape once, however many jobs have it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;
use std::sync::Arc;

use crate::job::{Age, Job};

/// The jobs of one priority in one namespace.
#[derive(Default)]
pub(crate) struct Lane {
    by_shape: HashMap<Arc<str>, BTreeSet<Age>>,
    /// The oldest job of each shape.
    heads: BTreeSet<Age>,
}

impl Lane {
    pub fn head_after(&self, previous: Option<&Age>) -> Option<&Age> {
        self.heads.range((previous.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded)).next()
    }

    fn edit(&mut self, shape: &Arc<str>, edit: impl FnOnce(&mut BTreeSet<Age>)) {
        let alike = self.by_shape.entry(shape.clone()).or_default();
        if let Some(head) = alike.first() {
            self.heads.remove(head);
        }
        edit(alike);
        match alike.first() {
            Some(head) => drop(self.heads.insert(head.clone())),
            None => drop(self.by_shape.remove(shape)),
        }
    }
}

#[derive(Default)]
pub(crate) struct Lanes(BTreeMap<Reverse<i32>, BTreeMap<String, Lane>>);

impl Lanes {
    pub fn insert(&mut self, job: &Job) {
        let lane = self.0.entry(Reverse(job.priority())).or_default().entry(job.id.namespace.clone()).or_default();
        lane.edit(&job.shape, |alike| _ = alike.insert(job.age()));
    }

    pub fn remove(&mut self, job: &Job) {
        let priority = Reverse(job.priority());
        let Some(level) = self.0.get_mut(&priority) else { return };
        let Some(lane) = level.get_mut(&job.id.namespace) else { return };
        lane.edit(&job.shape, |alike| _ = alike.remove(&job.age()));
        if lane.heads.is_empty() {
            level.remove(&job.id.namespace);
        }
        if level.is_empty() {
            self.0.remove(&priority);
        }
    }

    /// The highest comes first.
    pub fn priorities(&self) -> impl Iterator<Item = i32> {
        self.0.keys().map(|Reverse(priority)| *priority)
    }

    pub fn namespaces(&self, priority: i32) -> impl Iterator<Item = &String> {
        self.0.get(&Reverse(priority)).into_iter().flat_map(BTreeMap::keys)
    }

    pub fn get(&self, priority: i32, namespace: &str) -> Option<&Lane> {
        self.0.get(&Reverse(priority))?.get(namespace)
    }

    /// The jobs in this job's lane that have its shape, the oldest first.
    pub fn alike(&self, job: &Job) -> impl Iterator<Item = &Age> + use<'_> {
        self.get(job.priority(), &job.id.namespace).and_then(|lane| lane.by_shape.get(&job.shape)).into_iter().flatten()
    }

    pub fn oldest(&self) -> Option<&Age> {
        self.0.values().flat_map(BTreeMap::values).filter_map(|lane| lane.heads.first()).min()
    }
}
