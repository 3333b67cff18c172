//! What estimation and descheduling need of a Pod.

use convoy_api::ResourceList;
use jiff::Timestamp;
use serde::Deserialize;

use crate::amounts::Amounts;
use crate::requests::{Container, PodSpec, Resources, raise};

/// The parts of a Pod that affect capacity and descheduling. Becoming Ready changes none of them, so the value stays
/// equal.
#[derive(Clone, Debug, PartialEq)]
pub struct PodFacts {
    pub(crate) node: Option<String>,
    /// The resources that the pod uses. Empty once the pod has finished.
    pub(crate) takes: Amounts,
    /// The [`pod_owner`] of a job's pod, and otherwise the uid of the pod's controller.
    owner: Option<String>,
    is_of_job: bool,
    unschedulable_since: Option<Timestamp>,
}

/// Names the controller of a job's pods. The hub knows its name in a member, but not its uid.
pub fn pod_owner(namespace: &str, kind: &str, name: &str) -> String {
    [namespace, kind, name].join("/")
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pod {
    metadata: Metadata,
    spec: PodSpec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    namespace: String,
    owner_references: Vec<OwnerReference>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OwnerReference {
    api_version: String,
    kind: String,
    name: String,
    uid: String,
    controller: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    conditions: Vec<Condition>,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    last_transition_time: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: Option<String>,
    resources: Option<Resources>,
    allocated_resources: ResourceList,
}

impl PodFacts {
    pub fn from_json(text: &str) -> serde_json::Result<Self> {
        let Pod { metadata, spec, status } = serde_json::from_str(text)?;
        let finished = matches!(status.phase.as_str(), "Succeeded" | "Failed");
        let takes = if finished {
            Amounts::default()
        } else {
            Amounts::of_pod(&spec.requests(|container| status.requests_of(container)))
        };
        let stuck = status.condition("PodScheduled", "Unschedulable").filter(|it| it.status == "False" && !finished);
        let controller = metadata.owner_references.into_iter().find(|owner| owner.controller);
        let is_of_job = controller.as_ref().is_some_and(|it| !matches!(it.api_version.as_str(), "apps/v1" | "v1" | ""));
        let owner =
            controller.map(|it| if is_of_job { pod_owner(&metadata.namespace, &it.kind, &it.name) } else { it.uid });
        Ok(Self {
            node: spec.node_name.filter(|name| !name.is_empty()),
            takes,
            owner,
            is_of_job,
            unschedulable_since: stuck.and_then(|condition| condition.last_transition_time),
        })
    }

    /// Whether the pod is bound to a node.
    pub fn is_bound(&self) -> bool {
        self.node.is_some()
    }

    pub(crate) fn owner(&self) -> Option<&str> {
        self.owner.as_deref()
    }

    pub(crate) fn job(&self) -> Option<&str> {
        self.owner().filter(|_| self.is_of_job)
    }

    /// When kube-scheduler first found no node for the pod, if it still has none.
    pub fn unschedulable_since(&self) -> Option<Timestamp> {
        self.unschedulable_since
    }
}

impl Status {
    fn condition(&self, kind: &str, reason: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == kind && condition.reason == reason)
    }

    /// A container's effective requests. During an in-place resize it holds the greater of its old and new requests,
    /// unless the node has rejected the new requests as infeasible.
    fn requests_of(&self, container: &Container) -> ResourceList {
        let mut statuses = self.container_statuses.iter().chain(&self.init_container_statuses);
        let status = statuses.find(|status| status.name == container.name);
        let Some(ContainerStatus { resources: Some(actual), allocated_resources, .. }) = status else {
            return container.requests();
        };
        let mut held = actual.requests.clone().unwrap_or_default();
        raise(&mut held, allocated_resources);
        if self.condition("PodResizePending", "Infeasible").is_none() {
            raise(&mut held, &container.requests());
        }
        held
    }
}
