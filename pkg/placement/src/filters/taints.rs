//! Refuses a new cluster with a taint that is not tolerated. Leaving a tainted cluster is eviction's job.

use convoy_api::Toleration;

use super::{Filter, Prospect, Refusal, Request};

pub(super) struct Tolerated<'a>(&'a [Toleration]);

impl<'a> Tolerated<'a> {
    pub fn new(request: &Request<'a>) -> Self {
        Self(&request.placement().cluster_tolerations)
    }
}

impl Filter for Tolerated<'_> {
    fn refusal(&self, prospect: &Prospect<'_>) -> Option<Refusal> {
        if prospect.is_current {
            return None;
        }
        let taints = prospect.cluster.spec.taints.iter();
        let mut barring = taints.filter(|taint| matches!(taint.effect.as_str(), "NoSchedule" | "NoExecute"));
        let taint = barring.find(|taint| !self.0.iter().any(|toleration| toleration.tolerates(taint)))?;
        Some(Refusal::Taint(Box::new(taint.clone())))
    }
}
