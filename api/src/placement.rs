//! Where a workload may run, and how its replicas are shared out.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{LabelSelector, Requirement, Toleration};

/// Which clusters get the workload, and how many replicas each gets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    /// The clusters to choose from. Absent means all.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub cluster_affinity: Option<ClusterAffinity>,
    /// Groups of clusters, tried in order until one fits.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub cluster_affinities: Vec<AffinityTerm>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub cluster_tolerations: Vec<Toleration>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub spread_constraints: Vec<SpreadConstraint>,
    /// Absent means a full copy in each cluster.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub replica_scheduling: Option<ReplicaScheduling>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub workload_affinity: Option<WorkloadAffinity>,
}

/// Selects clusters. Every part that is set must hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterAffinity {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub label_selector: Option<LabelSelector>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub field_selector: Option<FieldSelector>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub cluster_names: Vec<String>,
    /// Names of clusters that are never selected.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub exclude: Vec<String>,
}

/// Tests a cluster's provider, region or zone with In or NotIn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FieldSelector {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub match_expressions: Vec<Requirement>,
}

/// A named group of clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AffinityTerm {
    #[schemars(length(min = 1, max = 32))]
    pub affinity_name: String,
    #[serde(flatten)]
    pub affinity: ClusterAffinity,
    /// Further groups that take, in order, the replicas that do not fit.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub overflow_affinities: Vec<OverflowAffinity>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OverflowAffinity {
    #[schemars(length(min = 1, max = 32))]
    pub affinity_name: String,
    #[serde(flatten)]
    pub affinity: ClusterAffinity,
}

/// Bounds the number of groups of clusters that a workload is spread over.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SpreadConstraint {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub spread_by_field: Option<SpreadField>,
    /// Groups clusters by their value of this label.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub spread_by_label: String,
    /// Zero means no upper bound.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub max_groups: i64,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub min_groups: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SpreadField {
    #[default]
    Cluster,
    Region,
    Zone,
    Provider,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReplicaScheduling {
    #[serde(default)]
    pub replica_scheduling_type: SchedulingType,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub replica_division_preference: Option<DivisionPreference>,
    /// Absent means equal weights.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub weight_preference: Option<WeightPreference>,
}

/// Duplicated gives each cluster every replica; Divided shares them out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum SchedulingType {
    Duplicated,
    #[default]
    Divided,
}

/// Aggregated uses as few clusters as have room; Weighted follows weightPreference.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum DivisionPreference {
    Aggregated,
    #[default]
    Weighted,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WeightPreference {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub static_weight_list: Vec<StaticWeight>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub dynamic_weight: Option<DynamicWeight>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StaticWeight {
    pub target_cluster: ClusterAffinity,
    #[schemars(range(min = 1))]
    pub weight: i64,
}

/// Weighs each cluster by the replicas that it has room for, in place of the static list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum DynamicWeight {
    #[default]
    AvailableReplicas,
}

/// Keeps workloads that share a label's value together, or apart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadAffinity {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub affinity: Option<GroupByLabel>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub anti_affinity: Option<GroupByLabel>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupByLabel {
    pub group_by_label_key: String,
}

impl Placement {
    /// Every affinity that chooses clusters, in the order in which they are tried.
    pub fn affinities(&self) -> impl Iterator<Item = &ClusterAffinity> {
        let terms = self.cluster_affinities.iter().flat_map(|term| {
            std::iter::once(&term.affinity).chain(term.overflow_affinities.iter().map(|overflow| &overflow.affinity))
        });
        self.cluster_affinity.iter().chain(terms)
    }

    /// Excluded names are left out, because a user may deliberately exclude a cluster that has not joined yet.
    pub fn named_clusters(&self) -> std::collections::BTreeSet<&str> {
        let preferences = self.replica_scheduling.iter().filter_map(|scheduling| scheduling.weight_preference.as_ref());
        let weights = preferences.flat_map(|it| &it.static_weight_list).map(|weight| &weight.target_cluster);
        self.affinities().chain(weights).flat_map(|affinity| &affinity.cluster_names).map(String::as_str).collect()
    }
}
