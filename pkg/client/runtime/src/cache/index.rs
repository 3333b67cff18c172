//! Look-up of cached objects by something other than their name.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::Arc;

use dashmap::DashMap;

use super::{Cached, Store};
use crate::Key;

pub struct Index<Term, T>(Arc<DashMap<Term, BTreeMap<Key, Arc<T>>>>);

impl<T: Cached> Store<T> {
    /// Files each object under every term that `terms` gives for it.
    pub fn index<Term, Terms>(&self, terms: impl Fn(&T) -> Terms + Send + Sync + 'static) -> Index<Term, T>
    where
        Term: Eq + Hash + Clone + Send + Sync + 'static,
        Terms: IntoIterator<Item = Term>,
    {
        let index = Index(Arc::new(DashMap::<Term, BTreeMap<Key, Arc<T>>>::new()));
        let filed = index.0.clone();
        self.on_change(move |change| {
            // New entries go in first, so that a reader never misses an object that merely changed.
            let current: Vec<Term> = change.new.into_iter().flat_map(|new| terms(new)).collect();
            for (term, new) in current.iter().zip(change.new.into_iter().cycle()) {
                filed.entry(term.clone()).or_default().insert(change.key.clone(), new.clone());
            }
            for term in change.old.into_iter().flat_map(|old| terms(old)).filter(|term| !current.contains(term)) {
                filed.remove_if_mut(&term, |_, objects| {
                    objects.remove(change.key);
                    objects.is_empty()
                });
            }
        });
        index
    }
}

impl<Term: Eq + Hash + Clone, T> Index<Term, T> {
    /// In the order of their keys.
    pub fn get(&self, term: &Term) -> Vec<Arc<T>> {
        self.0.get(term).map(|objects| objects.values().cloned().collect()).unwrap_or_default()
    }

    /// The objects of each term whose first object satisfies `passes`. The predicate must give the same result for all
    /// objects of a term.
    pub fn where_first(&self, passes: impl Fn(&T) -> bool) -> Vec<Arc<T>> {
        let groups = self.0.iter().filter(|objects| objects.values().next().is_some_and(|first| passes(first)));
        groups.flat_map(|objects| objects.values().cloned().collect::<Vec<_>>()).collect()
    }

    pub fn count(&self, term: &Term) -> usize {
        self.0.get(term).map_or(0, |objects| objects.len())
    }

    pub fn contains(&self, term: &Term) -> bool {
        self.0.contains_key(term)
    }

    /// Every term that has an object.
    pub fn terms(&self) -> Vec<Term> {
        self.0.iter().map(|entry| entry.key().clone()).collect()
    }
}
