//! RolloutPolicy and ClusterRolloutPolicy.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ClusterAffinity, ResourceSelector};

/// Which objects change stage by stage, and in what order.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "rollout.convoy.dev", version = "v1alpha1", category = "convoy")]
#[kube(kind = "RolloutPolicy", namespaced)]
#[kube(doc = "Sends changes to objects of its namespace to a few clusters at a time.")]
#[kube(printcolumn = r#"{"name":"On-Failure","type":"string","jsonPath":".spec.onFailure"}"#)]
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
}

fn default_deadline() -> i32 {
    600
}

/// Which objects change stage by stage, and in what order.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "rollout.convoy.dev", version = "v1alpha1", category = "convoy")]
#[kube(kind = "ClusterRolloutPolicy")]
#[kube(doc = "Sends changes to cluster-scoped objects, and objects of any namespace, to a few clusters at a time.")]
#[kube(printcolumn = r#"{"name":"On-Failure","type":"string","jsonPath":".spec.onFailure"}"#)]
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
