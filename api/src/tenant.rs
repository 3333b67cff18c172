//! Tenant, and the record of who wrote a policy.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ClusterAffinity, Condition, LabelSelector, Metadata, ObjectMeta, keys};

/// Which namespaces a team has, which clusters they reach, and who is in the team.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "tenancy.convoy.dev", version = "v1alpha1", category = "convoy")]
#[kube(kind = "Tenant", status = "TenantStatus")]
#[kube(doc = "Gives a team namespaces on the hub, and limits them to some clusters.")]
#[kube(
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#
)]
#[kube(printcolumn = r#"{"name":"Namespaces","type":"string","jsonPath":".status.namespaces"}"#)]
#[kube(printcolumn = r#"{"name":"Clusters","type":"string","jsonPath":".status.clusters"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[kube(derive = "Default", derive = "PartialEq")]
#[serde(rename_all = "camelCase")]
pub struct TenantSpec {
    /// The team's namespaces, by name. Those that do not exist are created.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub namespaces: Vec<String>,
    /// Further namespaces, by their labels.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub namespace_selector: Option<LabelSelector>,
    /// The only clusters that the namespaces and their objects reach. Absent means all.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub clusters: Option<ClusterAffinity>,
    /// Who administers the namespaces, as in a RoleBinding.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub subjects: Vec<TenantSubject>,
    /// Let the team take over objects that a member already has.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub allow_overwrite: bool,
    /// Let the team into a namespace that a member had before the hub sent it.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub allow_existing_namespaces: bool,
    /// While jobs wait, each of the namespaces gets this many times the share of a namespace with the default, which is 1.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(range(min = 1))]
    pub weight: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TenantSubject {
    /// User, Group or ServiceAccount.
    pub kind: String,
    pub name: String,
    /// The namespace of a ServiceAccount.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub namespace: String,
    /// Defaults to rbac.authorization.k8s.io for a User or a Group.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub api_group: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TenantStatus {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub observed_generation: i64,
    /// The namespaces that the subjects administer.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub namespaces: Vec<String>,
    /// The clusters that spec.clusters selects.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub clusters: Vec<String>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub conditions: Vec<Condition>,
}

/// What the Tenants that claim a namespace allow it. If there are several, only what all of them allow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tenancy {
    /// A cluster must match all of these.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub clusters: Vec<ClusterAffinity>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub allow_overwrite: bool,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub allow_existing_namespaces: bool,
}

/// The user who last changed a policy's spec, as admission recorded them in the annotation [`keys::AUTHOR`].
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Author {
    pub username: String,
    #[serde(skip_serializing_if = "crate::is_default")]
    pub groups: Vec<String>,
    #[serde(skip_serializing_if = "crate::is_default")]
    pub extra: BTreeMap<String, Vec<String>>,
    /// The user could create ClusterPropagationPolicies, so what the policy sends is not checked.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub is_fleet_administrator: bool,
}

impl Author {
    /// The author of a policy, or of a binding's policy, if their permissions limit what it may send. An annotation that
    /// cannot be read gives an author with no name, who may send nothing.
    pub fn restricted(meta: &ObjectMeta) -> Option<Self> {
        let author: Self = serde_json::from_str(meta.annotation(keys::AUTHOR)?).unwrap_or_default();
        (!author.is_fleet_administrator).then_some(author)
    }

    pub fn to_annotation(&self) -> String {
        serde_json::json!(self).to_string()
    }
}
