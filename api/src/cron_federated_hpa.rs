//! CronFederatedHPA.

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CrossVersionObjectReference, split_api_version};

/// What to scale, and when.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "autoscaling.karmada.io", version = "v1alpha1", category = "karmada-io")]
#[kube(kind = "CronFederatedHPA", shortname = "cronfhpa", namespaced, status = "CronFederatedHpaStatus")]
#[kube(doc = "Sets the replicas of a template, or the bounds of a FederatedHPA, at fixed times.")]
#[kube(printcolumn = r#"{"name":"Reference-Kind","type":"string","jsonPath":".spec.scaleTargetRef.kind"}"#)]
#[kube(printcolumn = r#"{"name":"Reference-Name","type":"string","jsonPath":".spec.scaleTargetRef.name"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[kube(derive = "Default", derive = "PartialEq")]
#[serde(rename_all = "camelCase")]
pub struct CronFederatedHpaSpec {
    /// A FederatedHPA, or any object with a scale subresource.
    pub scale_target_ref: CrossVersionObjectReference,
    pub rules: Vec<CronFederatedHpaRule>,
}

impl CronFederatedHpaSpec {
    pub fn targets_autoscaler(&self) -> bool {
        split_api_version(&self.scale_target_ref.api_version).0 == "autoscaling.karmada.io"
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CronFederatedHpaRule {
    #[schemars(length(min = 1, max = 32))]
    pub name: String,
    /// A cron expression, such as `30 8 * * 1-5`.
    pub schedule: String,
    /// An IANA name, such as Europe/Zurich. By default, the zone of the hub process.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub time_zone: Option<String>,
    /// For a workload.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub target_replicas: Option<i32>,
    /// For a FederatedHPA.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub target_min_replicas: Option<i32>,
    /// For a FederatedHPA.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub target_max_replicas: Option<i32>,
    /// Runs that fall due meanwhile are not made up.
    #[serde(default)]
    pub suspend: bool,
    #[serde(default = "history_limit")]
    #[schemars(range(min = 1, max = 32))]
    pub successful_history_limit: i32,
    #[serde(default = "history_limit")]
    #[schemars(range(min = 0, max = 32))]
    pub failed_history_limit: i32,
}

fn history_limit() -> i32 {
    3
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CronFederatedHpaStatus {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub execution_histories: Vec<RuleHistory>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuleHistory {
    pub rule_name: String,
    /// Absent while the rule is suspended.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub next_execution_time: Option<Timestamp>,
    /// Newest first.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub successful_executions: Vec<Execution>,
    /// Newest first.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub failed_executions: Vec<Execution>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Execution {
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub schedule_time: Timestamp,
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub execution_time: Timestamp,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub applied_replicas: Option<i32>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub applied_min_replicas: Option<i32>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub applied_max_replicas: Option<i32>,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub message: String,
}
