//! OverridePolicy and ClusterOverridePolicy.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ClusterAffinity, Labels, PatchValue, ResourceSelector};

/// Which objects to change, for which clusters, and how.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "policy.karmada.io", version = "v1alpha1", category = "karmada-io")]
#[kube(kind = "OverridePolicy", shortname = "op", namespaced)]
#[kube(doc = "Changes objects of its namespace on their way to particular clusters.")]
#[kube(derive = "Default", derive = "PartialEq")]
#[serde(rename_all = "camelCase")]
pub struct OverrideSpec {
    /// Empty selects every object.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub resource_selectors: Vec<ResourceSelector>,
    /// Every rule that targets the cluster applies, in order.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub override_rules: Vec<OverrideRule>,
    /// Deprecated; use overrideRules.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub target_cluster: Option<ClusterAffinity>,
    /// Deprecated; use overrideRules.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub overriders: Overriders,
}

/// Which objects to change, for which clusters, and how.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "policy.karmada.io", version = "v1alpha1", category = "karmada-io")]
#[kube(kind = "ClusterOverridePolicy", shortname = "cop")]
#[kube(doc = "Changes any object on its way to particular clusters.")]
#[serde(transparent)]
pub struct ClusterOverrideSpec(pub OverrideSpec);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OverrideRule {
    /// Absent means every cluster.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub target_cluster: Option<ClusterAffinity>,
    /// In the values of the overriders, `${...}` is a CEL expression over `cluster` and `replicas`, and `$${` is `${`.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub expand: bool,
    pub overriders: Overriders,
}

/// Changes, applied in this order: image, command, args, labels, annotations, field, plaintext.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Overriders {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub plaintext: Vec<PlaintextOverrider>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub image_overrider: Vec<ImageOverrider>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub command_overrider: Vec<ArgumentsOverrider>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub args_overrider: Vec<ArgumentsOverrider>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub labels_overrider: Vec<MetadataOverrider>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub annotations_overrider: Vec<MetadataOverrider>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub field_overrider: Vec<FieldOverrider>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Operator {
    #[default]
    Add,
    Remove,
    Replace,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ListOperator {
    #[default]
    Add,
    Remove,
}

/// One JSON patch operation on the object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlaintextOverrider {
    /// A JSON pointer.
    pub path: String,
    pub operator: Operator,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub value: PatchValue,
}

/// Changes one part of an image reference.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImageOverrider {
    /// Absent means every container of the pod template.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub predicate: Option<ImagePredicate>,
    pub component: ImageComponent,
    pub operator: Operator,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub value: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImagePredicate {
    /// A JSON pointer to the image.
    pub path: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ImageComponent {
    #[default]
    Registry,
    Repository,
    Tag,
}

/// Appends to, or removes from, a container's command or args.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ArgumentsOverrider {
    pub container_name: String,
    pub operator: ListOperator,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub value: Vec<String>,
}

/// Changes labels or annotations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MetadataOverrider {
    pub operator: Operator,
    pub value: Labels,
}

/// Patches a JSON or YAML document that a string field holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FieldOverrider {
    /// A JSON pointer to the string.
    pub field_path: String,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub json: Vec<EmbeddedPatch>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub yaml: Vec<EmbeddedPatch>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EmbeddedPatch {
    /// A JSON pointer into the embedded document.
    pub sub_path: String,
    pub operator: Operator,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub value: PatchValue,
}
