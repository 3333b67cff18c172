//! The free capacity of each cluster: the accurate estimate where there is one, and otherwise the general one.

use std::borrow::Cow;

use convoy_capacity::{Demand, Detail, Estimate, Withheld};

use crate::Request;
use crate::spread::Constraints;

/// Caches the estimates of one decision, because several affinity terms may match the same cluster.
pub(crate) struct FreeCapacity<'a> {
    request: &'a Request<'a>,
    /// The unit in which capacity is counted: one replica, or one set of components. `None` if capacity is ignored.
    unit: Option<Demand>,
    known: Vec<Option<Known>>,
    /// Count what the clusters can grow to.
    grows: bool,
}

#[derive(Clone)]
struct Known {
    estimate: Estimate,
    refined: bool,
}

impl<'a> FreeCapacity<'a> {
    pub fn new(request: &'a Request<'a>, constraints: &Constraints<'_>, grows: bool) -> Self {
        let (spec, namespace) = (request.spec, &request.spec.resource.namespace);
        let unit = if spec.components.is_empty() {
            (spec.replicas > 0).then(|| Demand::replica(namespace, spec.replica_requirements.as_ref()))
        } else {
            let counted =
                spec.queue.is_some() || request.settings.multiple_pod_templates && constraints.clusters.max == 1;
            counted.then(|| Demand::components(namespace, &spec.components))
        };
        Self { request, unit, known: vec![None; request.fleet.members.len()], grows }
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
        let Request { spec, fleet, settings, estimator, assumed, .. } = self.request;
        let (mut unit, member) = (Cow::Borrowed(self.unit.as_ref()?), &fleet.members[position]);
        if spec.recall().is_some_and(|recall| recall.rules_out(&member.name)) {
            return Some(Withheld::Recalled.into());
        }
        let most = &member.cluster.spec.max_capacity;
        if self.grows && !most.is_empty() {
            unit = Cow::Owned(unit.into_owned().with(Some(Detail::Growing(most.clone()))));
        }
        let (unit, assumed) = (&*unit, assumed.filter(|_| settings.overcommit_protection || spec.queue.is_some()));
        let assumed = assumed.and_then(|all| all.get(&*member.name)).map_or(&[][..], Vec::as_slice);
        let (known, asked) = (&mut self.known[position], estimator.filter(|_| decisive));
        if known.as_ref().is_none_or(|known| asked.is_some() && !known.refined) {
            // The general estimate does not cap this one. Its figures are older, its grades round each node down, and its
            // sums count pending pods that fit on no node.
            let accurate = asked.and_then(|it| it.estimate(&member.cluster, unit, assumed)).filter(|it| it.count >= 0);
            let estimate =
                accurate.unwrap_or_else(|| member.summary.estimate(unit, assumed, settings.resource_modeling));
            *known = Some(Known { estimate, refined: asked.is_some() });
        }
        known.as_ref().map(|known| known.estimate.clone())
    }
}
