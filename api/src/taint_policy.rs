//! ClusterTaintPolicy.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ClusterAffinity;

/// Which taints to add and remove, on which clusters, and when.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "policy.karmada.io", version = "v1alpha1", kind = "ClusterTaintPolicy", category = "karmada-io")]
#[kube(doc = "Taints clusters according to their conditions.")]
#[kube(derive = "Default", derive = "PartialEq")]
#[serde(rename_all = "camelCase")]
pub struct TaintPolicySpec {
    /// Absent means every cluster.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub target_clusters: Option<ClusterAffinity>,
    /// The taints are added while all of these hold. An empty list never does.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub add_on_conditions: Vec<ConditionTest>,
    /// The taints are removed while all of these hold, whoever added them.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub remove_on_conditions: Vec<ConditionTest>,
    #[schemars(length(min = 1))]
    pub taints: Vec<PolicyTaint>,
}

/// It never holds for a cluster that lacks the condition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConditionTest {
    pub condition_type: String,
    /// In or NotIn.
    pub operator: String,
    pub status_values: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyTaint {
    pub key: String,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub value: String,
    /// NoSchedule or NoExecute.
    pub effect: String,
}
