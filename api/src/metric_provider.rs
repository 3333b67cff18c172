//! MetricProvider: where the checks of a rollout get their values.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::SecretReference;

/// The server, and who may use it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "rollout.convoy.dev", version = "v1alpha1", category = "convoy", kind = "MetricProvider")]
#[kube(doc = "A server that answers the queries of rollout checks.")]
#[serde(rename_all = "camelCase")]
pub struct MetricProviderSpec {
    pub prometheus: PrometheusServer,
    /// The namespaces whose RolloutPolicies may use it. Absent means all. A ClusterRolloutPolicy always may.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub namespaces: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.url) != has(self.service)", "message": "set either url or service"},
    {"rule": "has(self.url) || !has(self.secretRef) && !has(self.caBundle)", "message": "secretRef and caBundle apply only to a url; remove them"},
]))]
pub struct PrometheusServer {
    /// One server for the whole fleet, which the hub dials, such as `https://prometheus.example/prefix`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^https?://[^/?#@ ]+(/[^?# ]*)?$"))]
    pub url: Option<String>,
    /// A Secret on the hub with the key token, or with the keys username and password.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub secret_ref: Option<SecretReference>,
    /// The authority of the server's certificate, as PEM in base64. Absent means the system's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "byte"))]
    pub ca_bundle: Option<String>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub service: Option<PrometheusService>,
}

/// A Service in each member, which is reached through the member's API server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PrometheusService {
    #[schemars(pattern(r"^[a-z0-9][-a-z0-9]*$"))]
    pub namespace: String,
    #[schemars(pattern(r"^[a-z0-9][-a-z0-9]*$"))]
    pub name: String,
    #[serde(default = "default_port")]
    #[schemars(range(min = 1, max = 65535))]
    pub port: i32,
    /// http or https. Absent means http.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^https?$"))]
    pub scheme: Option<String>,
    /// What comes before /api/v1/query.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^(/[-_A-Za-z0-9]+)*$"))]
    pub path: Option<String>,
}

fn default_port() -> i32 {
    9090
}
