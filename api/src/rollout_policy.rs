//! RolloutPolicy and ClusterRolloutPolicy.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ClusterAffinity, Condition, Metadata, ResourceSelector, RolloutPhase, TemplateId};

const GROUP: &str = "rollout.convoy.dev";
const DEFAULT_SETTLE_SECONDS: i32 = 10;

/// Which objects change stage by stage, and in what order.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "rollout.convoy.dev", version = "v1alpha1", category = "convoy")]
#[kube(kind = "RolloutPolicy", namespaced, status = "RolloutPolicyStatus")]
#[kube(doc = "Sends changes to objects of its namespace to a few clusters at a time.")]
#[kube(printcolumn = r#"{"name":"On-Failure","type":"string","jsonPath":".spec.onFailure"}"#)]
#[kube(printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#)]
#[kube(printcolumn = r#"{"name":"Revision","type":"integer","jsonPath":".status.revision"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[kube(derive = "Default", derive = "PartialEq")]
#[serde(rename_all = "camelCase")]
pub struct RolloutPolicySpec {
    /// An object is selected if any entry matches it.
    #[schemars(length(min = 1))]
    pub resource_selectors: Vec<ResourceSelector>,
    /// In order. A cluster is in the first stage that selects it. Those that are left over come last.
    #[schemars(length(min = 1, max = 32))]
    pub stages: Vec<RolloutStage>,
    /// How long a cluster may be unhealthy at a new revision.
    #[serde(default = "default_deadline")]
    #[schemars(range(min = 1))]
    pub progress_deadline_seconds: i32,
    #[serde(default)]
    pub on_failure: OnFailure,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(transform = crate::crds::without_default)]
    pub unit: RolloutUnit,
    /// For a Release: how long nothing must have changed before a revision is cut. Absent means 10.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(range(min = 0, max = 3600))]
    pub settle_seconds: Option<i32>,
    /// When a cluster may start a revision. Absent means at any time.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(length(max = 32))]
    pub windows: Vec<RolloutWindow>,
    /// Restart a workload's pods, stage by stage, when a ConfigMap or a Secret that it uses changes.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub restart_on_config_change: bool,
}

/// With Object, each selected object has revisions of its own. With Release, they have one revision together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RolloutUnit {
    #[default]
    Object,
    Release,
}

/// Written only for a Release. Its StagedRollout has the details.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutPolicyStatus {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub observed_generation: i64,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub phase: Option<RolloutPhase>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub message: String,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub revision: i64,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub good_revision: i64,
    /// Ready is true while every cluster runs what the hub has.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub conditions: Vec<Condition>,
}

impl RolloutPolicy {
    /// The id under which the policy's release is recorded, if it has the unit Release.
    pub fn release(&self) -> Option<TemplateId> {
        let (namespace, name) = (self.metadata.namespace(), self.metadata.name());
        (self.spec.unit == RolloutUnit::Release).then(|| TemplateId::of_release(namespace, name))
    }

    pub fn settle_seconds(&self) -> i32 {
        self.spec.settle_seconds.unwrap_or(DEFAULT_SETTLE_SECONDS)
    }
}

impl crate::ResourceBinding {
    /// The release that its template belongs to.
    pub fn release(&self) -> Option<TemplateId> {
        let (kind, name) = self.metadata.annotation(crate::keys::RELEASE)?.split_once(' ')?;
        Some(TemplateId::of_release(if kind.starts_with("Cluster") { "" } else { self.metadata.namespace() }, name))
    }
}

impl TemplateId {
    /// A release is named as its policy is, which is never a template.
    pub fn of_release(namespace: &str, name: &str) -> Self {
        let kind = if namespace.is_empty() { "ClusterRolloutPolicy" } else { "RolloutPolicy" };
        Self { group: GROUP.to_owned(), kind: kind.to_owned(), namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn is_release(&self) -> bool {
        self.group == GROUP && self.kind.ends_with("RolloutPolicy")
    }
}

/// A time that recurs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutWindow {
    pub kind: WindowKind,
    /// When it opens, in cron format.
    pub schedule: String,
    #[schemars(range(min = 1))]
    pub duration_seconds: i32,
    /// An IANA name, such as Europe/Zurich. Absent means UTC.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub time_zone: String,
}

/// If there are Allow windows, a cluster starts a revision only inside one. It never does inside a Deny window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WindowKind {
    #[default]
    Allow,
    Deny,
}

/// A query whose result must stay within bounds in each cluster of a stage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    pub name: String,
    /// The name of a MetricProvider.
    pub provider: String,
    /// PromQL, with the variables of overrides, such as `${cluster.name}`.
    #[schemars(length(max = 4096))]
    pub query: String,
    /// The lowest value that passes, as a decimal number.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub min: String,
    /// The highest value that passes, as a decimal number.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub max: String,
    /// The time between two queries.
    #[serde(default = "default_interval")]
    #[schemars(range(min = 1))]
    pub interval_seconds: i32,
}

fn default_interval() -> i32 {
    30
}

fn default_deadline() -> i32 {
    600
}

/// Which objects change stage by stage, and in what order.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "rollout.convoy.dev", version = "v1alpha1", category = "convoy")]
#[kube(kind = "ClusterRolloutPolicy", status = "RolloutPolicyStatus")]
#[kube(doc = "Sends changes to cluster-scoped objects, and objects of any namespace, to a few clusters at a time.")]
#[kube(printcolumn = r#"{"name":"On-Failure","type":"string","jsonPath":".spec.onFailure"}"#)]
#[kube(printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#)]
#[kube(printcolumn = r#"{"name":"Revision","type":"integer","jsonPath":".status.revision"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[serde(transparent)]
pub struct ClusterRolloutPolicySpec(pub RolloutPolicySpec);

/// Clusters that get a change together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutStage {
    pub name: String,
    /// Absent means the clusters that no other stage selects.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub target_cluster: Option<ClusterAffinity>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub max_concurrency: Option<Concurrency>,
    /// How long all its clusters must stay healthy before the next stage.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(range(min = 0))]
    pub soak_seconds: i32,
    /// Start only once a person has approved the revision.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub approval: bool,
    /// Evaluated for each cluster through the soak, and at least once.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(length(max = 16))]
    pub checks: Vec<Check>,
    /// Its Allow windows replace the policy's. The policy's Deny windows hold in every stage.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(length(max = 32))]
    pub windows: Vec<RolloutWindow>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a number or a percentage")]
pub enum Concurrency {
    Count(i32),
    Percentage(String),
}

impl Concurrency {
    /// How many of a stage's `clusters` may change at once. A percentage rounds up. Returns `None` unless the value is
    /// a positive number, or 1% to 100%.
    pub fn of(&self, clusters: usize) -> Option<usize> {
        match self {
            Self::Count(count) => usize::try_from(*count).ok().filter(|count| *count > 0),
            Self::Percentage(text) => {
                let percent = text.strip_suffix('%')?.parse::<usize>().ok().filter(|it| (1..=100).contains(it))?;
                Some((clusters * percent).div_ceil(100))
            }
        }
    }
}

impl JsonSchema for Concurrency {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Concurrency".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "description": "How many of its clusters change at once: a number, or a percentage. Absent means all.",
            "x-kubernetes-int-or-string": true,
        })
    }
}

/// Pause leaves the clusters as they are. Rollback returns those that were changed to the last good revision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    #[default]
    Pause,
    Rollback,
}
