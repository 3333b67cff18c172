//! ResourceRegistry.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ClusterAffinity, Condition, SecretReference};

/// Names the member that an object in a search result is from.
pub const CACHED_FROM_CLUSTER: &str = "resource.karmada.io/cached-from-cluster";
/// Present on a ResourceRegistry that has a back end.
pub const INDEXED: &str = "Indexed";

/// Which kinds can be searched, in which clusters.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "search.karmada.io", version = "v1alpha1", kind = "ResourceRegistry", status = "RegistryStatus")]
#[kube(doc = "Opens some kinds of some members to search.", plural = "resourceregistries")]
#[kube(
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#
)]
#[kube(
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#
)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[kube(derive = "Default", derive = "PartialEq")]
#[serde(rename_all = "camelCase")]
pub struct RegistrySpec {
    /// Empty means every cluster.
    pub target_cluster: ClusterAffinity,
    pub resource_selectors: Vec<RegisteredKind>,
    /// Where the objects are copied to, besides the hub's memory.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub backend_store: Option<BackendStore>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RegisteredKind {
    pub api_version: String,
    pub kind: String,
    /// Absent means every namespace.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub namespace: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackendStore {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub open_search: Option<OpenSearch>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OpenSearch {
    /// URLs of the nodes of one OpenSearch cluster. The first that answers is used.
    pub addresses: Vec<String>,
    /// Holds the keys username and password, and ca.crt for a private authority. Absent means no login.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub secret_ref: Option<SecretReference>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RegistryStatus {
    /// Ready tells of the cache, and Indexed of the back end.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub conditions: Vec<Condition>,
}

impl RegistrySpec {
    pub fn open_search(&self) -> Option<&OpenSearch> {
        self.backend_store.as_ref()?.open_search.as_ref()
    }
}
