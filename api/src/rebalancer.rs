//! WorkloadRebalancer.

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The workloads to place afresh.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "apps.karmada.io", version = "v1alpha1", kind = "WorkloadRebalancer", status = "RebalancerStatus")]
#[kube(doc = "Asks, once, for workloads to be scheduled as if they were new.")]
#[kube(derive = "Default", derive = "PartialEq")]
#[serde(rename_all = "camelCase")]
pub struct RebalancerSpec {
    #[schemars(length(min = 1))]
    pub workloads: Vec<WorkloadReference>,
    /// Delete this object so long after it has finished. Absent means never.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub ttl_seconds_after_finished: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadReference {
    pub api_version: String,
    pub kind: String,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RebalancerStatus {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub observed_workloads: Vec<ObservedWorkload>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub observed_generation: i64,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub finish_time: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObservedWorkload {
    pub workload: WorkloadReference,
    /// Successful once its binding has been asked, or Failed. Empty while it is being tried.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub result: String,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub reason: String,
}
