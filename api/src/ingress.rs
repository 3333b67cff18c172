//! MultiClusterIngress.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::LoadBalancerStatus;

/// The same as the spec of an Ingress.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "networking.karmada.io", version = "v1alpha1", category = "karmada-io")]
#[kube(kind = "MultiClusterIngress", plural = "multiclusteringresses", shortname = "mci", namespaced)]
#[kube(doc = "Routes to Services in several clusters. Convoy stores it for an ingress controller to serve.")]
#[kube(status = "IngressStatus")]
#[kube(derive = "Default", derive = "PartialEq")]
#[serde(rename_all = "camelCase")]
pub struct IngressSpec {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub ingress_class_name: Option<String>,
    /// Takes the requests that no rule matches.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub default_backend: Option<IngressBackend>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub tls: Vec<IngressTls>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub rules: Vec<IngressRule>,
}

/// Exactly one of the two.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IngressBackend {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub service: Option<BackendService>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub resource: Option<BackendResource>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackendService {
    pub name: String,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub port: BackendPort,
}

/// Exactly one of the two.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackendPort {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub name: String,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub number: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackendResource {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub api_group: Option<String>,
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IngressTls {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub hosts: Vec<String>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub secret_name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IngressRule {
    /// A DNS name, which may start with `*.`. Absent means any.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub host: String,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub http: Option<IngressPaths>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IngressPaths {
    pub paths: Vec<IngressPath>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IngressPath {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub path: String,
    /// Exact, Prefix or ImplementationSpecific.
    pub path_type: String,
    pub backend: IngressBackend,
}

/// Written by the ingress controller.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IngressStatus {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub load_balancer: LoadBalancerStatus,
    /// The clusters that get no traffic.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub traffic_block_clusters: Vec<String>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub service_locations: Vec<ServiceLocation>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceLocation {
    pub name: String,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub clusters: Vec<String>,
}
