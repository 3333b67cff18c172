//! The general estimate, from the resource summary and models in a Cluster object.

use std::borrow::Cow;

use convoy_api::{Cluster, ResourceSummary};

use crate::amounts::{Amounts, times};
use crate::models::{self, Grade};
use crate::packing::{self, Bin};
use crate::{Demand, Estimate, Limit, Resource, growth, job_pods};

/// Grades do not include pod slots, so a modelled node is given the kubelet's default `maxPods`.
const PODS_PER_NODE: i128 = 110;

/// The free capacity that a Cluster reports, parsed once for use in many estimates.
#[derive(Clone, Debug)]
pub struct Summary {
    allocatable: Amounts,
    left: Option<Amounts>,
    model: Option<Model>,
}

#[derive(Clone, Debug)]
struct Model {
    /// For each grade, in ascending order: the free resources of one node, and the number of such nodes.
    nodes: Vec<(Amounts, usize)>,
    covered: Vec<Resource>,
}

impl Summary {
    pub fn of(cluster: &Cluster) -> Self {
        let Some(summary) = cluster.status.as_ref().and_then(|status| status.resource_summary.as_ref()) else {
            return Self { allocatable: Amounts::default(), left: None, model: None };
        };
        let allocatable = Amounts::of(&summary.allocatable);
        let mut left = allocatable.clone();
        left.add(&Amounts::of(&summary.allocated), -1);
        left.add(&Amounts::of(&summary.allocating), -1);
        let grades = models::grades(&cluster.spec.resource_models);
        let is_modelled = !grades.is_empty() && !summary.allocatable_modelings.is_empty();
        Self { model: is_modelled.then(|| Model::new(&grades, summary, &left)), left: Some(left), allocatable }
    }

    /// How many times the demand fits. Selectors and tolerations play no part.
    pub fn estimate(&self, demand: &Demand, assumed: &[Demand], use_models: bool) -> Estimate {
        let Some(left) = &self.left else { return Estimate::new(0, Limit::NoSummary) };
        let mut left = Cow::Borrowed(left);
        for other in assumed {
            left.to_mut().add(&other.total, -1);
        }
        let mut is_modelled = use_models && demand.parts.iter().any(|part| part.requirements.is_some());
        // The grades do not say which nodes an ended job would leave.
        for (_, pods) in job_pods::ended(assumed) {
            left.to_mut().add(&pods.total, 1);
            is_modelled = false;
        }
        // A cluster reports its devices only once its own estimator has been asked for some.
        let is_unreported = |resource: &Resource| resource.is_device_class() && self.allocatable.get(resource) == 0;
        let model = self.model.as_ref().filter(|_| is_modelled && !demand.needs.iter().any(|it| is_unreported(&it.0)));

        // For a single pod the grades replace the sums of the resources that they cover.
        let is_one_pod = demand.total.get(&Resource::Pods) == 1;
        let replaced: &[Resource] = match model {
            Some(model) if is_one_pod => &model.covered,
            _ => &[],
        };
        let summed =
            demand.needs.iter().filter(|(resource, _)| !replaced.contains(resource) && !is_unreported(resource));
        let scarcest = summed.map(|(resource, need)| (times(left.get(resource), *need), resource)).min();
        let by_sums = scarcest.map_or(Estimate::new(i64::MAX, Limit::Unstated), |(count, resource)| {
            Estimate::new(count, Limit::Resource(resource.clone()))
        });
        let estimate = match model {
            Some(model) => packing::estimate(model.bins(), demand, assumed).capped_by(Some(by_sums)),
            None => by_sums,
        };
        growth::grown(estimate, demand, || {
            let mut taken = self.allocatable.clone();
            taken.add(&left, -1);
            [self.allocatable.clone(), taken]
        })
    }
}

impl Model {
    fn new(grades: &[Grade], summary: &ResourceSummary, left: &Amounts) -> Self {
        let nodes = grades.iter().filter_map(|grade| {
            let counted = summary.allocatable_modelings.iter().find(|counted| counted.grade == grade.number)?;
            let copies = usize::try_from(counted.count).ok().filter(|copies| *copies > 0)?;
            // A resource that the grades leave out, such as a GPU, is bounded by the cluster's sum alone.
            let mut offer = left.clone();
            for (resource, least) in &grade.minimums {
                offer.set(resource, *least);
            }
            offer.set(&Resource::Pods, PODS_PER_NODE);
            Some((offer, copies))
        });
        let covered = grades.iter().take(1).flat_map(|grade| &grade.minimums).map(|(resource, _)| resource.clone());
        Self { nodes: nodes.collect(), covered: covered.filter(|resource| *resource != Resource::Pods).collect() }
    }

    fn bins(&self) -> impl Iterator<Item = Bin<'_>> {
        self.nodes.iter().map(|(offer, copies)| Bin { free: Cow::Borrowed(offer), copies: *copies, node: None })
    }
}
