//! FederatedResourceQuota.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ResourceList;

/// What one namespace may use, in all clusters together and in each.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "policy.karmada.io", version = "v1alpha1", category = "karmada-io")]
#[kube(
    kind = "FederatedResourceQuota",
    plural = "federatedresourcequotas",
    namespaced,
    status = "FederatedResourceQuotaStatus"
)]
#[kube(doc = "Limits what one namespace uses across clusters.")]
#[kube(printcolumn = r#"{"name":"Overall","type":"string","jsonPath":".status.overall"}"#)]
#[kube(printcolumn = r#"{"name":"Overall_Used","type":"string","jsonPath":".status.overallUsed"}"#)]
#[kube(derive = "Default", derive = "PartialEq")]
#[serde(rename_all = "camelCase")]
pub struct FederatedResourceQuotaSpec {
    /// The limit for all clusters together. It binds only with the gate FederatedQuotaEnforcement.
    pub overall: ResourceList,
    /// Each becomes a ResourceQuota in its cluster. Other clusters get none.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub static_assignments: Vec<QuotaAssignment>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QuotaAssignment {
    pub cluster_name: String,
    pub hard: ResourceList,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FederatedResourceQuotaStatus {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub overall: ResourceList,
    /// With enforcement, what the namespace's bindings were given. Without, the sum of what the clusters report.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub overall_used: ResourceList,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub aggregated_status: Vec<ClusterQuota>,
}

/// The status of the ResourceQuota in one cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterQuota {
    pub cluster_name: String,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub hard: ResourceList,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub used: ResourceList,
}
