//! The hub's node-by-node estimates, for the decisions of a preview.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;

use convoy_api::{Cluster, Metadata};
use convoy_scheduler::{Assumed, Demand, Estimate, Estimator};

use crate::HubSnapshot;

/// Gives each cluster's estimate for a demand, beside the pods that the preview has placed so far. It may block. A cluster
/// for which it has none is judged by the general estimate.
pub type AskHub = Box<dyn Fn(&Demand, &Assumed) -> HashMap<String, Estimate> + Send + Sync>;

/// The estimator of one binding. It asks once for all clusters, and only if the decision needs that.
pub(crate) struct HubEstimator<'a> {
    snapshot: &'a HubSnapshot,
    planned: &'a Assumed,
    answers: OnceCell<HashMap<String, Estimate>>,
    has_gaps: Cell<bool>,
}

impl<'a> HubEstimator<'a> {
    pub fn new(snapshot: &'a HubSnapshot, planned: &'a Assumed) -> Self {
        Self { snapshot, planned, answers: OnceCell::new(), has_gaps: Cell::new(false) }
    }

    /// Whether every estimate so far was counted node by node.
    pub fn is_accurate(&self) -> bool {
        self.answers.get().is_some() && !self.has_gaps.get()
    }
}

impl Estimator for HubEstimator<'_> {
    fn estimate(&self, cluster: &Cluster, demand: &Demand, _: &[Demand]) -> Option<Estimate> {
        // What a cluster can grow to is judged from its totals.
        let ask = self.snapshot.ask_hub.as_ref().filter(|_| demand.detail().is_none())?;
        let answer = self.answers.get_or_init(|| ask(demand, self.planned)).get(cluster.metadata.name()).cloned();
        self.has_gaps.set(self.has_gaps.get() || answer.is_none());
        answer
    }
}
