//! The room in each cluster: the lower of the general and the accurate estimate.

use convoy_capacity::{Demand, Estimate};

use crate::Request;
use crate::spread::Constraints;

/// Estimates are remembered, as several affinity terms may match one cluster.
pub(crate) struct Room<'a> {
    request: &'a Request<'a>,
    /// What is counted, unless capacity plays no part.
    unit: Option<Demand>,
    known: Vec<Option<Known>>,
}

#[derive(Clone)]
struct Known {
    estimate: Estimate,
    refined: bool,
}

impl<'a> Room<'a> {
    pub fn new(request: &'a Request<'a>, constraints: &Constraints<'_>) -> Self {
        let (spec, namespace) = (request.spec, &request.spec.resource.namespace);
        let unit = if spec.components.is_empty() {
            (spec.replicas > 0).then(|| Demand::replica(namespace, spec.replica_requirements.as_ref()))
        } else {
            let counted = request.settings.multiple_pod_templates && constraints.clusters.max == 1;
            counted.then(|| Demand::components(namespace, &spec.components))
        };
        Self { request, unit, known: vec![None; request.fleet.members.len()] }
    }

    /// How many units the binding wants: its replicas, or one set of its components.
    pub fn wanted(&self) -> i64 {
        match &self.unit {
            None => 0,
            Some(_) if self.request.spec.components.is_empty() => self.request.spec.replicas.into(),
            Some(_) => 1,
        }
    }

    /// The accurate estimator is asked only if the number is `decisive`.
    pub fn free(&mut self, position: usize, decisive: bool) -> Option<Estimate> {
        let Request { fleet, settings, estimator, assumed, .. } = self.request;
        let (unit, member) = (self.unit.as_ref()?, &fleet.members[position]);
        let assumed = assumed.filter(|_| settings.overcommit_protection).and_then(|all| all.get(&*member.name));
        let assumed = assumed.map_or(&[][..], Vec::as_slice);
        let known = self.known[position].get_or_insert_with(|| Known {
            estimate: member.summary.estimate(unit, assumed, settings.resource_modeling),
            refined: false,
        });
        if let Some(estimator) = estimator.filter(|_| decisive && !known.refined && known.estimate.count > 0) {
            let accurate = estimator.estimate(&member.cluster, unit, assumed).filter(|answer| answer.count >= 0);
            *known = Known { estimate: known.estimate.clone().capped_by(accurate), refined: true };
        }
        Some(known.estimate.clone())
    }
}
