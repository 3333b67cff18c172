//! The inputs of one scheduling decision, and the estimates that it turns out to need.

use std::collections::HashMap;
use std::sync::Arc;

use convoy_api::{Cluster, Metadata, TargetCluster};
use convoy_cluster_controller::Estimators;
use convoy_planner::{ScheduleInputs, ScheduleResult};
use convoy_runtime::release_worker_while;
use convoy_scheduler::{Assumed, Demand, Estimate, Estimator, Fleet, Peers, Withheld};
use futures::FutureExt;
use futures::future::join_all;
use jiff::Timestamp;
use parking_lot::Mutex;

pub(super) struct SchedulingCycle<'a> {
    fleet: &'a Fleet,
    pub earlier: Option<ScheduleResult>,
    pub assumed: Option<Arc<Assumed>>,
    /// The clusters of each other workload in the binding's affinity group.
    pub affinity_peers: Vec<Vec<TargetCluster>>,
    pub anti_affinity_peers: Vec<Vec<TargetCluster>>,
}

impl<'a> SchedulingCycle<'a> {
    pub fn new(fleet: &'a Fleet, earlier: Option<ScheduleResult>) -> Self {
        Self { fleet, earlier, assumed: None, affinity_peers: Vec::new(), anti_affinity_peers: Vec::new() }
    }

    pub fn with<T>(&self, estimator: Option<&dyn Estimator>, decide: impl FnOnce(&ScheduleInputs<'_>) -> T) -> T {
        let [affinity, anti_affinity] = [&self.affinity_peers, &self.anti_affinity_peers]
            .map(|peers| peers.iter().map(Vec::as_slice).collect::<Vec<_>>());
        decide(&ScheduleInputs {
            earlier: self.earlier.as_ref(),
            estimator,
            assumed: self.assumed.as_deref(),
            peers: Peers { affinity: &affinity, anti_affinity: &anti_affinity },
            ..ScheduleInputs::new(self.fleet, Timestamp::now())
        })
    }
}

/// A cluster's name, and whether the question counts what it can grow to.
type Question = (String, bool);

/// The scheduling decision is synchronous, and shows which estimates it needs only as it runs. So it is run on trial, and
/// the estimates that it asked for are fetched together, until a trial asks for no new one.
pub(super) struct Answers<F> {
    /// Says why a cluster offers no room, so that it need not be asked.
    withheld: F,
    known: HashMap<Question, Option<Estimate>>,
    asked: Mutex<HashMap<Question, (Demand, Vec<Demand>)>>,
}

impl<F: Fn(&Cluster) -> Option<Withheld>> Answers<F> {
    pub fn withholding(withheld: F) -> Self {
        Self { withheld, known: HashMap::new(), asked: Mutex::default() }
    }

    /// Returns whether the last trial asked for anything new.
    pub async fn fetch(&mut self, estimators: Option<&Estimators>) -> bool {
        let questions = Vec::from_iter(std::mem::take(self.asked.get_mut()));
        let Some(estimators) = estimators.filter(|_| !questions.is_empty()) else { return false };
        let asking = questions.iter().map(|((name, _), (demand, assumed))| estimators.estimate(name, demand, assumed));
        // Answers from memory need no wait, and the worker must not be given up while the capacity lock is held for them.
        let mut asking = std::pin::pin!(join_all(asking));
        let answered = match asking.as_mut().now_or_never() {
            Some(answered) => answered,
            None => release_worker_while(asking).await,
        };
        self.known.extend(questions.iter().map(|(question, _)| question.clone()).zip(answered));
        true
    }

    /// Shows each answer to `withhold`, which may put a reason in its place.
    pub fn fill_gaps(&mut self, withhold: impl Fn(&str, Option<&Estimate>) -> Option<Withheld>) {
        for ((cluster, _), answer) in &mut self.known {
            if answer.as_ref() != Some(&Withheld::Unanswered.into())
                && let Some(why) = withhold(cluster, answer.as_ref())
            {
                *answer = Some(why.into());
            }
        }
    }
}

impl<F: Fn(&Cluster) -> Option<Withheld>> Estimator for Answers<F> {
    fn estimate(&self, cluster: &Cluster, demand: &Demand, assumed: &[Demand]) -> Option<Estimate> {
        if let Some(why) = (self.withheld)(cluster) {
            return Some(why.into());
        }
        let question = (cluster.metadata.name().to_owned(), demand.detail().is_some());
        let known = self.known.get(&question);
        if known.is_none() {
            self.asked.lock().insert(question, (demand.clone(), assumed.to_vec()));
        }
        known?.clone()
    }
}
