//! The pods that an estimate is asked about.

use std::sync::Arc;

use convoy_api::{BindingSpec, Component, ReplicaRequirements, ResourceList};
use serde::{Deserialize, Serialize};

use crate::amounts::{Amounts, Needs};

/// Pods that are placed together: one replica, one set of components, or all the assumed pods of a workload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Pods", into = "Pods")]
pub struct Demand {
    pub(crate) namespace: String,
    pub(crate) parts: Vec<Part>,
    pub(crate) total: Amounts,
    pub(crate) needs: Needs,
    detail: Option<Arc<Detail>>,
}

/// What the job queue adds to a demand. An estimator that does not know of it errs towards too little room.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Detail {
    /// On a question: count the room that the cluster would have if it grew to these totals.
    Growing(ResourceList),
    /// On an assumption: the job with this [`crate::pod_owner`] is to have all of `pods`, and some may be on nodes already.
    /// The assumption itself is those that the hub has not heard of. Unless it `is_sent`, the question is only whether
    /// there will be room later, and not whether pods can safely be sent beside it now.
    Placed { owner: String, pods: Demand, is_sent: bool },
    /// On an assumption with no pods: count as if that job had ended.
    Ended { owner: String, pods: Demand },
}

/// Some pods of one template.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Part {
    pub count: i64,
    pub requirements: Option<ReplicaRequirements>,
    pub each: Amounts,
    pub needs: Needs,
}

/// A demand as JSON: its namespace, and the count and requirements of each pod template.
type Pods = (String, Vec<(i32, Option<ReplicaRequirements>)>);

impl From<Pods> for Demand {
    fn from((namespace, pods): Pods) -> Self {
        Self::new(&namespace, pods.iter().map(|(count, requirements)| (*count, requirements.as_ref())))
    }
}

impl From<Demand> for Pods {
    fn from(demand: Demand) -> Self {
        (demand.namespace.clone(), demand.pods().map(|(count, requirements)| (count, requirements.cloned())).collect())
    }
}

impl Demand {
    /// One replica, so that an estimate counts replicas.
    pub fn replica(namespace: &str, requirements: Option<&ReplicaRequirements>) -> Self {
        Self::new(namespace, [(1, requirements)])
    }

    /// Every replica of every component, so that an estimate counts whole sets.
    pub fn components(namespace: &str, components: &[Component]) -> Self {
        Self::new(namespace, components.iter().map(|part| (part.replicas, part.replica_requirements.as_ref())))
    }

    /// The demand of a binding in a cluster that was assigned `replicas`. Components are not divided, so they always
    /// count in full.
    pub fn assumed(spec: &BindingSpec, replicas: i32) -> Self {
        if spec.components.is_empty() {
            Self::new(&spec.resource.namespace, [(replicas, spec.replica_requirements.as_ref())])
        } else {
            Self::components(&spec.resource.namespace, &spec.components)
        }
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// For each pod template, the number of pods and the requirements of each pod.
    pub fn pods(&self) -> impl Iterator<Item = (i32, Option<&ReplicaRequirements>)> {
        self.parts.iter().map(|part| (part.count.try_into().unwrap_or(i32::MAX), part.requirements.as_ref()))
    }

    #[must_use]
    pub fn with(self, detail: Option<Detail>) -> Self {
        Self { detail: detail.map(Arc::new), ..self }
    }

    pub fn detail(&self) -> Option<&Detail> {
        self.detail.as_deref()
    }

    /// The same assumption, for a question about the room that there will be later.
    #[must_use]
    pub fn supposed(&self) -> Self {
        let mut detail = self.detail().cloned();
        if let Some(Detail::Placed { is_sent, .. }) = &mut detail {
            *is_sent = false;
        }
        self.clone().with(detail)
    }

    /// The same namespace, with no pods.
    #[must_use]
    pub fn emptied(&self) -> Self {
        Self::new(&self.namespace, [])
    }

    /// The sum of the pods' requests.
    pub fn requests(&self) -> ResourceList {
        self.total.to_list()
    }

    /// Adds the pods to a list with one entry for each kind of pod, or with a `sign` of -1 takes them out. The cost of an
    /// estimate then follows the kinds of pods that are assumed, and not the number of workloads.
    pub fn add_to(&self, totals: &mut Vec<Self>, sign: i32) {
        for (count, requirements) in self.pods() {
            let is_alike = |it: &Self| it.namespace == self.namespace && it.pods().all(|pods| pods.1 == requirements);
            let alike = totals.iter().position(is_alike).map(|position| totals.swap_remove(position));
            let had: i32 = alike.iter().flat_map(Self::pods).map(|(count, _)| count).sum();
            let sum = Self::new(&self.namespace, [(had.saturating_add(count * sign), requirements)]);
            totals.extend((!sum.parts.is_empty()).then_some(sum));
        }
    }

    pub(crate) fn new<'a>(
        namespace: &str,
        pods: impl IntoIterator<Item = (i32, Option<&'a ReplicaRequirements>)>,
    ) -> Self {
        let mut total = Amounts::default();
        let mut parts = Vec::new();
        for (count, requirements) in pods.into_iter().filter(|(count, _)| *count > 0) {
            let each = Amounts::of_pod(requirements.map_or(&ResourceList::new(), |given| &given.resource_request));
            total.add(&each, count.into());
            parts.push(Part {
                count: count.into(),
                requirements: requirements.cloned(),
                needs: Needs::of(&each),
                each,
            });
        }
        Self { namespace: namespace.to_owned(), parts, needs: Needs::of(&total), total, detail: None }
    }
}
