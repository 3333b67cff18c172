//! The pods that an estimate is asked about.

use convoy_api::{BindingSpec, Component, ReplicaRequirements, ResourceList};

use crate::amounts::{Amounts, Needs};

/// Pods that are placed together: one replica, one set of components, or all the assumed pods of a workload.
#[derive(Clone, Debug, PartialEq)]
pub struct Demand {
    pub(crate) namespace: String,
    pub(crate) parts: Vec<Part>,
    pub(crate) total: Amounts,
    pub(crate) needs: Needs,
}

/// Some pods of one template.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Part {
    pub count: i64,
    pub requirements: Option<ReplicaRequirements>,
    pub each: Amounts,
    pub needs: Needs,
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

    fn new<'a>(namespace: &str, pods: impl IntoIterator<Item = (i32, Option<&'a ReplicaRequirements>)>) -> Self {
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
        Self { namespace: namespace.to_owned(), parts, needs: Needs::of(&total), total }
    }
}
