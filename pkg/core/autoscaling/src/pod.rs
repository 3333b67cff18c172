//! What autoscaling reads of a pod.

use convoy_api::{Labels, Metadata, ObjectMeta, Quantity, ResourceList};
use jiff::Timestamp;
use serde::Deserialize;

use crate::Settings;
use crate::readings::Reading;

#[derive(Clone, Debug, Deserialize)]
pub struct Pod {
    metadata: ObjectMeta,
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    resources: Resources,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    restart_policy: String,
    resources: Resources,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Resources {
    requests: ResourceList,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    start_time: Option<Timestamp>,
    conditions: Vec<PodCondition>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodCondition {
    #[serde(rename = "type")]
    kind: String,
    status: String,
    last_transition_time: Option<Timestamp>,
}

impl Pod {
    pub fn labels(&self) -> &Labels {
        self.metadata.labels()
    }

    pub(crate) fn name(&self) -> &str {
        self.metadata.name()
    }

    pub(crate) fn counts(&self) -> bool {
        !self.metadata.is_terminating() && self.status.phase != "Failed"
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.status.phase == "Pending"
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.status.phase == "Running" && self.readiness().is_some_and(|ready| ready.status == "True")
    }

    fn readiness(&self) -> Option<&PodCondition> {
        self.status.conditions.iter().find(|condition| condition.kind == "Ready")
    }

    /// Whether this CPU reading may be inflated by the pod's start-up.
    pub(crate) fn is_warming_up(&self, reading: &Reading, settings: &Settings, now: Timestamp) -> bool {
        let Some((ready, started)) = self.readiness().zip(self.status.start_time) else { return true };
        let is_unready = ready.status == "False";
        let changed = ready.last_transition_time.unwrap_or(started);
        if now.duration_since(started) < settings.cpu_initialization {
            is_unready || reading.at.duration_since(changed) < reading.window
        } else {
            is_unready && changed.duration_since(started) < settings.initial_readiness_delay
        }
    }

    /// The request for a resource, in thousandths, of one container or of the whole pod.
    pub(crate) fn request(&self, resource: &str, container: Option<&str>) -> Result<i64, String> {
        if container.is_none()
            && let Some(whole_pod) = self.spec.resources.requests.get(resource)
        {
            return Ok(whole_pod.millis());
        }
        let sidecars = self.spec.init_containers.iter().filter(|it| it.restart_policy == "Always");
        let chosen =
            self.spec.containers.iter().chain(sidecars).filter(|it| container.is_none_or(|name| name == it.name));
        let mut requests = chosen.map(|it| {
            let missing = || format!("missing request for {resource} in container {} of Pod {}", it.name, self.name());
            it.resources.requests.get(resource).copied().ok_or_else(missing)
        });
        requests.try_fold(Quantity::default(), |sum, request| Ok(sum + request?)).map(Quantity::millis)
    }
}
