//! The workloads that no cluster fits, and the order in which they try again.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use convoy_api::TemplateId;
use tokio::sync::watch;

#[derive(Default)]
struct State {
    /// The priority of each unschedulable workload, and since when it has waited.
    waiting: HashMap<TemplateId, (Reverse<i32>, Instant)>,
    /// The workloads that have been enqueued for another attempt, and have not yet made it.
    retrying: BTreeSet<(Reverse<i32>, TemplateId)>,
}

#[derive(Default)]
pub(super) struct UnschedulableQueue(watch::Sender<State>);

impl UnschedulableQueue {
    /// `None` for a workload that does not wait.
    pub fn set(&self, id: &TemplateId, priority: Option<i32>) {
        self.0.send_if_modified(|state| {
            let earlier = state.waiting.remove(id);
            let since = earlier.map_or_else(Instant::now, |(_, since)| since);
            state.waiting.extend(priority.map(|priority| (id.clone(), (Reverse(priority), since))));
            earlier.is_some_and(|(priority, _)| state.retrying.remove(&(priority, id.clone())))
        });
    }

    /// Notes that the workload's reconcile has ended, with or without success.
    pub fn has_tried(&self, id: &TemplateId) {
        self.0.send_if_modified(|state| {
            state.waiting.get(id).is_some_and(|(priority, _)| state.retrying.remove(&(*priority, id.clone())))
        });
    }

    /// Returns every waiting workload, by priority and then by age. The caller must enqueue them all.
    pub fn move_all_to_active(&self) -> Vec<TemplateId> {
        let mut order = Vec::new();
        self.0.send_modify(|state| {
            order = state.waiting.iter().map(|(id, place)| (*place, id.clone())).collect();
            state.retrying = order.iter().map(|((priority, _), id)| (*priority, id.clone())).collect();
        });
        order.sort();
        order.into_iter().map(|(_, id)| id).collect()
    }

    /// Whether this workload waits, and so does one of a higher priority.
    pub fn is_behind_others(&self, id: &TemplateId) -> bool {
        let state = self.0.borrow();
        state.waiting.get(id).is_some_and(|(own, _)| state.waiting.values().any(|(other, _)| other < own))
    }

    /// Returns the waiting workloads of a higher priority. The caller must enqueue them all.
    pub fn activate_ahead_of(&self, priority: i32) -> Vec<TemplateId> {
        let mut ahead = Vec::new();
        self.0.send_modify(|state| {
            for (id, (other, _)) in state.waiting.iter().filter(|(_, (Reverse(other), _))| *other > priority) {
                state.retrying.insert((*other, id.clone()));
                ahead.push(id.clone());
            }
        });
        ahead
    }

    /// Whether a workload of this priority or a higher one waits.
    pub fn has_any_from(&self, priority: i32) -> bool {
        self.0.borrow().waiting.values().any(|(Reverse(own), _)| *own >= priority)
    }

    /// Returns once every workload of a higher priority has had its attempt at the capacity that appeared.
    pub async fn wait_for_higher_priority(&self, priority: i32) {
        let is_next = |state: &State| state.retrying.first().is_none_or(|(Reverse(highest), _)| *highest <= priority);
        let _ = self.0.subscribe().wait_for(is_next).await;
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_lower_priority_waits_until_the_higher_has_tried() {
        let (waiting, id) = (UnschedulableQueue::default(), |name| TemplateId::new("v1", "Pod", "shop", name));
        waiting.set(&id("low"), Some(1));
        waiting.set(&id("high"), Some(9));
        assert!(waiting.wait_for_higher_priority(1).now_or_never().is_some());
        assert_eq!(waiting.move_all_to_active(), [id("high"), id("low")]);
        assert!(waiting.wait_for_higher_priority(1).now_or_never().is_none());
        assert!(waiting.wait_for_higher_priority(9).now_or_never().is_some());
        waiting.has_tried(&id("high"));
        assert!(waiting.wait_for_higher_priority(1).now_or_never().is_some());

        assert!(waiting.is_behind_others(&id("low")) && !waiting.is_behind_others(&id("high")));
        assert_eq!(waiting.activate_ahead_of(1), [id("high")]);
        assert!(waiting.wait_for_higher_priority(1).now_or_never().is_none());
    }
}
