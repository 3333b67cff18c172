//! Remedy.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Which actions to list in the status of which clusters, and when.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "remedy.karmada.io", version = "v1alpha1", kind = "Remedy", category = "karmada-io")]
#[kube(doc = "Lists actions in a cluster's status.remedyActions, for another controller to take.")]
#[kube(derive = "Default", derive = "PartialEq")]
#[serde(rename_all = "camelCase")]
pub struct RemedySpec {
    /// Absent means every cluster.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub cluster_affinity: Option<RemedyClusters>,
    /// Any one is enough. With none, the actions always apply.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub decision_matches: Vec<DecisionMatch>,
    /// For example TrafficControl.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub actions: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RemedyClusters {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub cluster_names: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DecisionMatch {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub cluster_condition_match: Option<ConditionMatch>,
}

/// It never holds for a cluster that lacks the condition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConditionMatch {
    pub condition_type: String,
    pub operator: Comparison,
    pub condition_status: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Comparison {
    #[default]
    Equal,
    NotEqual,
}
