//! The bookkeeping of a work queue, with time as an argument.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use super::QueueKey;
use crate::Priority;
use crate::priority::Turns;

const FIRST_RETRY: Duration = Duration::from_millis(20);
/// Short enough that a fault fixed by hand, with no event to announce it, is soon noticed.
const LAST_RETRY: Duration = Duration::from_secs(30);

/// First in, first out within a tenant, and round robin between tenants.
struct Lane<K> {
    tenants: HashMap<String, VecDeque<K>>,
    rotation: VecDeque<String>,
}

impl<K> Default for Lane<K> {
    fn default() -> Self {
        Self { tenants: HashMap::new(), rotation: VecDeque::new() }
    }
}

impl<K: QueueKey> Lane<K> {
    fn push(&mut self, key: K) {
        if let Some(keys) = self.tenants.get_mut(key.tenant()) {
            keys.push_back(key);
        } else {
            self.rotation.push_back(key.tenant().to_owned());
            self.tenants.insert(key.tenant().to_owned(), VecDeque::from([key]));
        }
    }

    fn pop(&mut self) -> Option<K> {
        let name = self.rotation.pop_front()?;
        let keys = self.tenants.get_mut(&name)?;
        let key = keys.pop_front();
        if keys.is_empty() {
            self.tenants.remove(&name);
        } else {
            self.rotation.push_back(name);
        }
        key
    }
}

pub(super) struct Started<K> {
    pub key: K,
    pub priority: Priority,
    pub queued_at: Instant,
}

pub(super) struct Backlog<K> {
    /// By priority, then by rank.
    lanes: [BTreeMap<Reverse<i32>, Lane<K>>; 3],
    rank: Box<dyn Fn(&K) -> i32 + Send>,
    turns: Turns,
    /// The truth about what waits. A promoted key also stays in its old lane, and is skipped there.
    waiting: HashMap<K, (Priority, Instant)>,
    /// With the priority at which the key was added again meanwhile.
    running: HashMap<K, Option<Priority>>,
    delayed: HashMap<K, (Instant, Priority)>,
    timetable: BTreeSet<(Instant, K)>,
    failures: HashMap<K, u32>,
}

impl<K: QueueKey> Backlog<K> {
    pub fn new(rank: Box<dyn Fn(&K) -> i32 + Send>) -> Self {
        Self {
            rank,
            lanes: Default::default(),
            turns: Turns::default(),
            waiting: HashMap::new(),
            running: HashMap::new(),
            delayed: HashMap::new(),
            timetable: BTreeSet::new(),
            failures: HashMap::new(),
        }
    }

    pub fn depth(&self) -> usize {
        self.waiting.len()
    }

    pub fn oldest(&self) -> Option<Instant> {
        self.waiting.values().map(|(_, since)| *since).min()
    }

    pub fn add(&mut self, key: K, priority: Priority, now: Instant) {
        if let Some(again) = self.running.get_mut(&key) {
            *again = Some(again.map_or(priority, |earlier| earlier.min(priority)));
            return;
        }
        let since = match self.waiting.get(&key) {
            Some((earlier, _)) if *earlier <= priority => return,
            Some((_, since)) => *since,
            None => now,
        };
        self.waiting.insert(key.clone(), (priority, since));
        self.lanes[priority as usize].entry(Reverse((self.rank)(&key))).or_default().push(key);
    }

    /// Of several delays for one key, the earliest time and the highest priority hold.
    pub fn add_at(&mut self, key: K, mut priority: Priority, mut due: Instant) {
        if self.delayed.get(&key).is_some_and(|(sooner, higher)| *sooner <= due && *higher <= priority) {
            return;
        }
        if let Some((other_due, other_priority)) = self.delayed.remove(&key) {
            self.timetable.remove(&(other_due, key.clone()));
            (due, priority) = (due.min(other_due), priority.min(other_priority));
        }
        self.delayed.insert(key.clone(), (due, priority));
        self.timetable.insert((due, key));
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.timetable.first().map(|(due, _)| *due)
    }

    /// Takes the next key, if there is a free worker. Half of the workers are kept for fresh changes while any
    /// other work runs, since that work may wait long for its turn at the server.
    pub fn start(&mut self, workers: usize, aside: usize, now: Instant) -> Option<Started<K>> {
        while self.next_due().is_some_and(|due| due <= now) {
            let (_, key) = self.timetable.pop_first()?;
            let (_, priority) = self.delayed.remove(&key)?;
            self.add(key, priority, now);
        }
        let busy = self.running.len().saturating_sub(aside);
        if busy >= workers {
            return None;
        }
        let relaxed = busy < workers.div_ceil(2);
        loop {
            let mut open = self.lanes.each_ref().map(|lane| !lane.is_empty());
            if !open[0] && !relaxed {
                open = [false; 3];
            }
            let lane = self.turns.next(open)?;
            let mut highest = self.lanes[lane].first_entry()?;
            let key = highest.get_mut().pop()?;
            if highest.get().rotation.is_empty() {
                highest.remove();
            }
            if self.waiting.get(&key).is_some_and(|(priority, _)| *priority as usize == lane) {
                let (priority, queued_at) = self.waiting.remove(&key)?;
                self.running.insert(key.clone(), None);
                return Some(Started { key, priority, queued_at });
            }
        }
    }

    pub fn finish(&mut self, key: K, priority: Priority, succeeded: bool, now: Instant) {
        if succeeded {
            self.failures.remove(&key);
        } else {
            let failures = self.failures.entry(key.clone()).or_default();
            let delay = FIRST_RETRY.saturating_mul(2_u32.saturating_pow(*failures)).min(LAST_RETRY);
            *failures = failures.saturating_add(1);
            // What keeps failing must not crowd out what can succeed.
            let priority = if delay > Duration::from_secs(1) { Priority::Resync } else { priority };
            self.add_at(key.clone(), priority, now + delay);
        }
        if let Some(Some(again)) = self.running.remove(&key) {
            self.add(key, again, now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Key;

    fn key(text: &str) -> Key {
        let (namespace, name) = text.split_once('/').unwrap();
        Key::new(namespace, name)
    }

    fn drain(backlog: &mut Backlog<Key>, now: Instant) -> Vec<String> {
        std::iter::from_fn(|| backlog.start(100, 0, now)).map(|started| started.key.to_string()).collect()
    }

    #[test]
    fn fresh_changes_go_first_and_namespaces_take_turns() {
        let (mut backlog, now) = (Backlog::new(Box::new(|_| 0)), Instant::now());
        backlog.add(key("a/old"), Priority::Resync, now);
        backlog.add(key("a/promoted"), Priority::Resync, now);
        backlog.add(key("a/status"), Priority::Status, now);
        for name in ["a/1", "a/2", "a/1", "a/promoted", "b/1"] {
            backlog.add(key(name), Priority::Fresh, now);
        }
        assert_eq!(drain(&mut backlog, now), ["a/1", "b/1", "a/2", "a/promoted", "a/status", "a/old"]);
    }

    #[test]
    fn a_higher_rank_goes_first_within_a_priority() {
        let (mut backlog, now) = (Backlog::new(Box::new(|key: &Key| key.name.parse().unwrap())), Instant::now());
        backlog.add(key("a/9"), Priority::Resync, now);
        ["a/1", "b/-1", "a/5", "b/1"].iter().for_each(|name| backlog.add(key(name), Priority::Fresh, now));
        assert_eq!(drain(&mut backlog, now), ["a/5", "a/1", "b/1", "b/-1", "a/9"]);
    }

    #[test]
    fn a_key_added_while_it_runs_runs_once_more_afterwards() {
        let (mut backlog, now) = (Backlog::new(Box::new(|_| 0)), Instant::now());
        backlog.add(key("a/1"), Priority::Fresh, now);
        assert_eq!(drain(&mut backlog, now), ["a/1"]);
        backlog.add(key("a/1"), Priority::Fresh, now);
        backlog.add(key("a/1"), Priority::Status, now);
        assert!(drain(&mut backlog, now).is_empty());
        backlog.finish(key("a/1"), Priority::Fresh, true, now);
        assert_eq!(drain(&mut backlog, now), ["a/1"]);
    }

    #[test]
    fn retries_slow_down_to_a_limit_and_success_resets_them() {
        let (mut backlog, mut now) = (Backlog::new(Box::new(|_| 0)), Instant::now());
        let mut delays = Vec::new();
        for attempt in 0..40 {
            backlog.add(key("a/1"), Priority::Fresh, now);
            assert_eq!(drain(&mut backlog, now), ["a/1"]);
            backlog.finish(key("a/1"), Priority::Fresh, attempt == 38, now);
            if let Some(due) = backlog.next_due() {
                delays.push(due - now);
                now = due;
            }
        }
        assert_eq!(delays[..2], [FIRST_RETRY, 2 * FIRST_RETRY]);
        assert_eq!(delays[37..], [LAST_RETRY, FIRST_RETRY]);
    }

    #[test]
    fn a_backlog_of_resyncs_leaves_workers_for_a_fresh_change() {
        let (mut backlog, now) = (Backlog::new(Box::new(|_| 0)), Instant::now());
        (0..10).for_each(|n| backlog.add(key(&format!("a/{n}")), Priority::Resync, now));
        assert_eq!(std::iter::from_fn(|| backlog.start(4, 0, now)).count(), 2);
        backlog.add(key("a/new"), Priority::Fresh, now);
        assert_eq!(backlog.start(4, 0, now).unwrap().key, key("a/new"));
    }
}
