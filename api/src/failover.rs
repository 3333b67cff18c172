//! What happens when an application or a cluster fails.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Labels;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Failover {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub application: Option<ApplicationFailover>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub cluster: Option<ClusterFailover>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub failback: Option<Failback>,
}

/// Returns a workload to the clusters that its placement prefers, once they have recovered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Failback {
    /// How long such a cluster must have been Ready, with no taint that keeps the workload out.
    #[serde(default = "default_recovery")]
    #[schemars(range(min = 1))]
    pub healthy_seconds: i32,
}

fn default_recovery() -> i32 {
    600
}

/// Moves a workload out of a cluster where it stays unhealthy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationFailover {
    pub decision_conditions: DecisionConditions,
    #[serde(default)]
    pub purge_mode: PurgeMode,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub grace_period_seconds: Option<i32>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub state_preservation: Option<StatePreservation>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DecisionConditions {
    /// How long the workload may be unhealthy.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(extend("default" = 300))]
    pub toleration_seconds: Option<i32>,
}

/// How a workload leaves a cluster that has a NoExecute taint.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterFailover {
    #[serde(default)]
    pub purge_mode: ClusterPurgeMode,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub state_preservation: Option<StatePreservation>,
}

/// When the old copy goes. Immediately and Graciously are older names for Directly and Gracefully.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum PurgeMode {
    Directly,
    #[default]
    Gracefully,
    Never,
    Immediately,
    Graciously,
}

/// Whether the old copy goes at once, or after the new one is healthy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ClusterPurgeMode {
    Directly,
    #[default]
    Gracefully,
}

/// Carries values from the old copy's status to labels on the new copy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StatePreservation {
    pub rules: Vec<StatePreservationRule>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StatePreservationRule {
    pub alias_label_name: String,
    pub json_path: String,
}

/// A move out of one cluster that has not finished.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GracefulEvictionTask {
    pub from_cluster: String,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub purge_mode: Option<PurgeMode>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub replicas: Option<i32>,
    #[schemars(length(min = 1, max = 32), pattern("^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$"))]
    pub reason: String,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(length(max = 1024))]
    pub message: String,
    pub producer: String,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub grace_period_seconds: Option<i32>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub suppress_deletion: Option<bool>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub preserved_label_state: Labels,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub creation_timestamp: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub clusters_before_failover: Vec<String>,
}
