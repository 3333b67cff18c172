//! PropagationPolicy and ClusterPropagationPolicy.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, Failover, LabelSelector, Placement};

pub const DEFAULT_SCHEDULER: &str = "default-scheduler";

/// Which objects to propagate, and where to.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "policy.karmada.io", version = "v1alpha1", category = "karmada-io")]
#[kube(kind = "PropagationPolicy", shortname = "pp", namespaced, status = "PolicyStatus")]
#[kube(doc = "Sends objects of its namespace to member clusters.")]
#[kube(printcolumn = r#"{"name":"Matched","type":"integer","jsonPath":".status.matched"}"#)]
#[kube(printcolumn = r#"{"name":"Claimed","type":"integer","jsonPath":".status.claimed"}"#)]
#[kube(printcolumn = r#"{"name":"Applied","type":"integer","jsonPath":".status.applied"}"#)]
#[kube(printcolumn = r#"{"name":"Healthy","type":"integer","jsonPath":".status.healthy"}"#)]
#[kube(printcolumn = r#"{"name":"Conflict-Resolution","type":"string","jsonPath":".spec.conflictResolution"}"#)]
#[kube(printcolumn = r#"{"name":"Priority","type":"string","jsonPath":".spec.priority"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[kube(derive = "Default", derive = "PartialEq")]
#[serde(rename_all = "camelCase")]
pub struct PropagationSpec {
    /// An object is selected if any entry matches it.
    #[schemars(length(min = 1))]
    pub resource_selectors: Vec<ResourceSelector>,
    /// Has no effect; use propagateDeps.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub association: bool,
    /// Also send what the object needs, such as the ConfigMaps that its pods mount.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub propagate_deps: bool,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub placement: Placement,
    /// Of several policies that select an unclaimed object, the highest takes it.
    #[serde(default)]
    pub priority: i32,
    #[serde(default)]
    pub preemption: Preemption,
    /// Override policies that must exist before this policy is applied.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub dependent_overrides: Vec<String>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(extend("default" = DEFAULT_SCHEDULER))]
    pub scheduler_name: String,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub failover: Option<Failover>,
    #[serde(default)]
    pub conflict_resolution: ConflictResolution,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub activation_preference: Option<ActivationPreference>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub suspension: Option<Suspension>,
    /// Leave the copies in the members when the object is deleted or moved.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub preserve_resources_on_deletion: Option<bool>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub schedule_priority: Option<SchedulePriority>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(transform = crate::crds::without_default)]
    pub on_drift: OnDrift,
    /// JSON pointers to fields that are set when a copy is created, and belong to the member from then on. `*` stands for
    /// every item of a list.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub ignore_fields: Vec<String>,
}

/// Which objects to propagate, and where to.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "policy.karmada.io", version = "v1alpha1", category = "karmada-io")]
#[kube(kind = "ClusterPropagationPolicy", shortname = "cpp", status = "PolicyStatus")]
#[kube(doc = "Sends cluster-scoped objects, and objects of any namespace, to member clusters.")]
#[kube(printcolumn = r#"{"name":"Matched","type":"integer","jsonPath":".status.matched"}"#)]
#[kube(printcolumn = r#"{"name":"Claimed","type":"integer","jsonPath":".status.claimed"}"#)]
#[kube(printcolumn = r#"{"name":"Applied","type":"integer","jsonPath":".status.applied"}"#)]
#[kube(printcolumn = r#"{"name":"Healthy","type":"integer","jsonPath":".status.healthy"}"#)]
#[kube(printcolumn = r#"{"name":"Conflict-Resolution","type":"string","jsonPath":".spec.conflictResolution"}"#)]
#[kube(printcolumn = r#"{"name":"Priority","type":"string","jsonPath":".spec.priority"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[serde(transparent)]
pub struct ClusterPropagationSpec(pub PropagationSpec);

/// Selects objects of one kind: by name, else by label, else all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceSelector {
    pub api_version: String,
    pub kind: String,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub namespace: String,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub name: String,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub label_selector: Option<LabelSelector>,
}

impl ResourceSelector {
    /// As both `apiVersion` and `kind`, this selects objects of every kind.
    pub const ANY: &str = "*";

    pub fn is_wildcard(&self) -> bool {
        self.api_version == Self::ANY && self.kind == Self::ANY
    }

    /// Whether the selector asks for a name or for some label.
    pub fn is_narrowed(&self) -> bool {
        !self.name.is_empty() || self.label_selector.as_ref().is_some_and(|labels| *labels != LabelSelector::default())
    }

    /// What the selector may match, as an id in which an empty namespace, name or kind stands for any. A namespaced
    /// `policy` never reaches outside its namespace.
    pub fn pattern(&self, policy: &crate::ObjectMeta) -> crate::TemplateId {
        let namespace = policy.namespace.as_deref().filter(|it| !it.is_empty()).unwrap_or(&self.namespace);
        if self.is_wildcard() {
            return crate::TemplateId::new("", "", namespace, "");
        }
        crate::TemplateId::new(&self.api_version, &self.kind, namespace, &self.name)
    }
}

/// Whether to take objects that a policy of lower priority has claimed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Preemption {
    Always,
    #[default]
    Never,
}

/// What to do where a member already has an object of the same name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ConflictResolution {
    #[default]
    Abort,
    Overwrite,
}

/// What to do when an object is changed or deleted in a member. Absent means Repair.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnDrift {
    #[default]
    Repair,
    Report,
}

/// With Lazy, a change of policy reaches an object only when that object is next edited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ActivationPreference {
    #[default]
    Lazy,
}

/// Stops creates and updates in members. Status and deletion carry on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Suspension {
    /// Suspend in every cluster.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub dispatching: Option<bool>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub dispatching_on_clusters: Option<SuspendedClusters>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SuspendedClusters {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub cluster_names: Vec<String>,
}

/// Names the class whose value orders the workloads that wait to be scheduled.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SchedulePriority {
    pub priority_class_source: PriorityClassSource,
    pub priority_class_name: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum PriorityClassSource {
    #[default]
    KubePriorityClass,
}

/// What the policy has achieved.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyStatus {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub observed_generation: i64,
    /// The policy's resource version when that generation was first seen. Lazy activation compares objects with it.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub spec_resource_version: String,
    /// Objects that the selectors match.
    #[serde(default)]
    pub matched: i64,
    /// Objects that this policy holds.
    #[serde(default)]
    pub claimed: i64,
    /// Claimed objects that are applied in all their clusters.
    #[serde(default)]
    pub applied: i64,
    /// Claimed objects that are healthy in all their clusters.
    #[serde(default)]
    pub healthy: i64,
    /// The kinds of the claimed objects.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub claimed_kinds: Vec<GroupVersionKind>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub conditions: Vec<Condition>,
}

/// A kind, at one version.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupVersionKind {
    pub api_version: String,
    pub kind: String,
}

impl GroupVersionKind {
    pub fn new(api_version: &str, kind: &str) -> Self {
        Self { api_version: api_version.to_owned(), kind: kind.to_owned() }
    }
}

impl std::fmt::Display for GroupVersionKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.api_version, self.kind)
    }
}
