//! The free capacity of each cluster: the accurate estimate where there is one, and otherwise the general one.

use convoy_capacity::{Demand, Estimate};

use crate::Request;
use crate::spread::Constraints;

/// Caches the estimates of one decision, because several affinity terms may match the same cluster.
pub(crate) struct FreeCapacity<'a> {
    request: &'a Request<'a>,
    /// The unit in which capacity is counted: one replica, or one set of components. `None` if capacity is ignored.
    unit: Option<Demand>,
    known: Vec<Option<Known>>,
}

#[derive(Clone)]
struct Known {
    estimate: Estimate,
    refined: bool,
}

impl<'a> FreeCapacity<'a> {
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

    /// Estimates how many more units fit in the cluster. The accurate estimator is called only if `decisive` is set,
    /// which means that the estimate can change the result.
    pub fn free(&mut self, position: usize, decisive: bool) -> Option<Estimate> {
        let Request { fleet, settings, estimator, assumed, .. } = self.request;
        let unit = self.unit.as_ref()?;
        let member = &fleet.members[position];
        let assumed =
            if settings.overcommit_protection { assumed.and_then(|all| all.get(&*member.name)) } else { None };
        let assumed = assumed.map_or(&[][..], Vec::as_slice);
        let known = self.known[position].get_or_insert_with(|| Known {
            estimate: member.summary.estimate(unit, assumed, settings.resource_modeling),
            refined: false,
        });
        if let Some(estimator) = estimator
            && decisive
            && !known.refined
        {
            // The general estimate does not cap this one. Its figures are older, its grades round each node down, and its
            // sums count pending pods that fit on no node.
            let accurate = estimator.estimate(&member.cluster, unit, assumed).filter(|answer| answer.count >= 0);
            if let Some(accurate) = accurate {
                known.estimate = accurate;
            }
            known.refined = true;
        }
        Some(known.estimate.clone())
    }
}
