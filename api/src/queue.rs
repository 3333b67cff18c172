//! What a binding stores for the job queue, so that the queue is the same after a restart.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{BindingSpec, TargetCluster};

/// A resource of this prefix and a DeviceClass's name stands for one device of that class, as it does in a pod.
pub const DEVICE_CLASS_PREFIX: &str = "deviceclass.resource.kubernetes.io/";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QueuedJob {
    /// When the job was created.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub submitted: Timestamp,
    /// Orders the jobs that were created in the same second.
    #[serde(default)]
    pub sequence: i64,
    /// A job of a higher priority may displace this one.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub preemptible: bool,
    /// The job's PriorityClass lets it displace others.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub may_preempt: bool,
    /// The job came from an export of a hub, so a member may have a copy of it already.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub imported: bool,
    /// Why the job has returned to the queue. It is removed when the job is placed again.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub recall: Option<Recall>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Recall {
    pub cause: RecallCause,
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub time: Timestamp,
    /// Where the job was.
    pub clusters: Vec<TargetCluster>,
    /// The job has volumes in those clusters, so it goes to no other.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub must_return: bool,
}

/// Preempted: a job of a higher priority needed its room. Unschedulable: no node took its pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RecallCause {
    Preempted,
    Unschedulable,
}

impl Recall {
    /// Whether the job must not go to the cluster.
    pub fn rules_out(&self, cluster: &str) -> bool {
        let was_there = self.clusters.iter().any(|target| target.name == cluster);
        if was_there { self.cause == RecallCause::Unschedulable } else { self.must_return }
    }
}

impl BindingSpec {
    /// The recall of a job that has not been placed again.
    pub fn recall(&self) -> Option<&Recall> {
        self.queue.as_ref()?.recall.as_ref().filter(|_| self.clusters.is_empty())
    }
}
