//! Rejects a new cluster that has a taint which the placement does not tolerate. A cluster that the binding already
//! uses passes, because moving off a tainted cluster is the job of eviction.

use convoy_api::Toleration;
use jiff::Timestamp;

use super::{Filter, FilterFailure, Prospect, Request};

pub(super) struct Tolerated<'a> {
    tolerations: &'a [Toleration],
    evicting_at: Option<Timestamp>,
}

impl<'a> Tolerated<'a> {
    pub fn new(request: &Request<'a>) -> Self {
        Self { tolerations: &request.placement().cluster_tolerations, evicting_at: request.evicting_at }
    }
}

impl Filter for Tolerated<'_> {
    fn refusal(&self, prospect: &Prospect<'_>) -> Option<FilterFailure> {
        if prospect.is_current {
            return None;
        }
        let taints = prospect.cluster.spec.taints.iter();
        let mut barring = taints.filter(|taint| matches!(taint.effect.as_str(), "NoSchedule" | "NoExecute"));
        let taint = barring.find(|taint| {
            !self.tolerations.iter().any(|toleration| toleration.tolerates(taint))
                || self.evicting_at.is_some_and(|now| taint.evicts_at(self.tolerations).is_some_and(|due| due <= now))
        })?;
        Some(FilterFailure::Taint(Box::new(taint.clone())))
    }
}
