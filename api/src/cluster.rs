//! Cluster: one member of the federation.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, Conditions, Labels, Quantity, ResourceList, Taint};

/// The version that the Cluster CRD serves directly. `v1alpha1` is the stored version, and requests for it go through
/// the hub's APIService to the aggregated Cluster endpoint.
pub const CLUSTER_DIRECT_VERSION: &str = "direct";

/// How to reach the member, and what is known of its place.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "cluster.karmada.io", version = "v1alpha1", kind = "Cluster", status = "ClusterStatus")]
#[kube(doc = "A member of the federation.")]
#[kube(printcolumn = r#"{"name":"Version","type":"string","jsonPath":".status.kubernetesVersion"}"#)]
#[kube(printcolumn = r#"{"name":"Mode","type":"string","jsonPath":".spec.syncMode"}"#)]
#[kube(
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#
)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[kube(printcolumn = r#"{"name":"Zones","type":"string","jsonPath":".spec.zones","priority":1}"#)]
#[kube(printcolumn = r#"{"name":"Region","type":"string","jsonPath":".spec.region","priority":1}"#)]
#[kube(printcolumn = r#"{"name":"Provider","type":"string","jsonPath":".spec.provider","priority":1}"#)]
#[kube(printcolumn = r#"{"name":"API-Endpoint","type":"string","jsonPath":".spec.apiEndpoint","priority":1}"#)]
#[kube(printcolumn = r#"{"name":"Proxy-URL","type":"string","jsonPath":".spec.proxyURL","priority":1}"#)]
#[kube(derive = "Default", derive = "PartialEq")]
#[serde(rename_all = "camelCase")]
pub struct ClusterSpec {
    /// The uid of the member's kube-system namespace.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub id: String,
    pub sync_mode: SyncMode,
    /// The HTTPS address of the member's API server.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub api_endpoint: String,
    /// Holds the keys token and caBundle, with which the hub manages the member.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub secret_ref: Option<SecretReference>,
    /// Holds the key token, with which the hub acts there for a user.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub impersonator_secret_ref: Option<SecretReference>,
    #[serde(rename = "insecureSkipTLSVerification", default, skip_serializing_if = "crate::is_default")]
    pub insecure_skip_tls_verification: bool,
    /// The name that the member's serving certificate must have, if that is not the host of apiEndpoint.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub tls_server_name: String,
    /// An http, https or socks5 proxy that leads to the member.
    #[serde(rename = "proxyURL", default, skip_serializing_if = "crate::is_default")]
    pub proxy_url: String,
    /// Headers for the proxy's CONNECT request. A comma separates several values.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub proxy_header: Labels,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub provider: String,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub region: String,
    /// Deprecated; it is moved into zones.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub zone: String,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub zones: Vec<String>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub taints: Vec<Taint>,
    /// Grades into which nodes are sorted by their free resources.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub resource_models: Vec<ResourceModel>,
    /// The totals that the member's autoscaler can grow it to. Jobs are sent up to these, although their pods have to
    /// wait for nodes.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub max_capacity: ResourceList,
}

/// Push: the hub dials the member. Pull: an agent in the member dials the hub.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum SyncMode {
    #[default]
    Push,
    Pull,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretReference {
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceModel {
    pub grade: i32,
    pub ranges: Vec<ResourceRange>,
}

/// From min, up to but not including max.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceRange {
    pub name: String,
    pub min: Quantity,
    pub max: Quantity,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub kubernetes_version: String,
    /// The APIs that the member serves.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub api_enablements: Vec<ApiEnablement>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub conditions: Vec<Condition>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub node_summary: Option<NodeSummary>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub resource_summary: Option<ResourceSummary>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub remedy_actions: Vec<String>,
    /// What Convoy kept in the member and no longer uses. Absent where the member's agent cannot keep anything.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub leftovers: Option<crate::Leftovers>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApiEnablement {
    pub group_version: String,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub resources: Vec<EnabledResource>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EnabledResource {
    pub name: String,
    pub kind: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeSummary {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub total_num: i32,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub ready_num: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceSummary {
    /// The sum over all nodes.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub allocatable: ResourceList,
    /// Requested by pods that have no node yet.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub allocating: ResourceList,
    /// Requested by unfinished pods on nodes.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub allocated: ResourceList,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub allocatable_modelings: Vec<GradeCount>,
}

/// How many nodes are in one grade of resourceModels.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GradeCount {
    pub grade: i32,
    pub count: i32,
}

impl Cluster {
    pub fn needs_work_labels(&self) -> bool {
        crate::Metadata::annotation(&self.metadata, crate::keys::WORK_LABELS).is_some()
    }

    pub fn agent_identity(&self) -> Option<&str> {
        crate::Metadata::annotation(&self.metadata, crate::keys::AGENT_IDENTITY)
    }

    pub fn is_agent_revoked(&self) -> bool {
        self.spec.sync_mode == SyncMode::Pull && self.agent_identity() == Some(crate::keys::REVOKED_AGENT)
    }

    pub fn is_ready(&self) -> bool {
        self.condition(crate::READY).is_some_and(Condition::is_true)
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.status.as_ref()?.conditions.find(kind)
    }

    pub fn serves(&self, api_version: &str, kind: &str) -> bool {
        let apis = self.status.iter().flat_map(|status| &status.api_enablements);
        apis.filter(|api| api.group_version == api_version).flat_map(|api| &api.resources).any(|r| r.kind == kind)
    }
}
