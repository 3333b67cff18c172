//! What the hub and its members tell each other about stored data.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Cluster, Metadata, SyncMode, Work, keys};

/// The bound PersistentVolumeClaims of one object in a member.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BoundClaims {
    /// The first few, in order.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub names: Vec<String>,
    /// How many there are in all.
    #[serde(default)]
    pub count: i32,
    /// How many replicas they belong to, if every one of them comes from a claim template.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub replicas: Option<i32>,
    /// The capacity of their volumes in all, in bytes.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub capacity: i64,
}

/// The objects that Convoy kept in a member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Leftovers {
    #[serde(default)]
    pub count: i32,
    /// The first hundred. `convoyctl leftovers` lists all.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub objects: Vec<Leftover>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Leftover {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub namespace: String,
    pub kind: String,
    pub name: String,
    pub api_version: String,
    /// Why it was kept.
    pub reason: String,
}

impl std::fmt::Display for Leftover {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        crate::TemplateId::new(&self.api_version, &self.kind, &self.namespace, &self.name).fmt(f)
    }
}

/// What a user did to have a Work deleted. The hub stores it on the Work first, in [`keys::REMOVAL_CAUSE`].
///
/// A Work that is deleted with no cause keeps all stored data. So a Work that the garbage collector deletes, or that
/// goes with its execution namespace, loses none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RemovalCause {
    /// The user deleted the template itself, and not its namespace.
    TemplateDeleted,
    /// The user scaled the workload down, and the cluster's share fell to nothing.
    ScaledDown,
}

impl RemovalCause {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::TemplateDeleted => "TemplateDeleted",
            Self::ScaledDown => "ScaledDown",
        }
    }
}

/// Tells a user's scaling from a move, since both reach a member as a lower replica count.
/// Stored as JSON in [`keys::SCALING`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ScalingMark {
    /// The template's replicas when the Work was last written.
    pub total: i32,
    /// The replicas from this index up left by a move, so their claims stay whatever the retention policy says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep_from: Option<i32>,
}

impl Work {
    pub fn removal_cause(&self) -> Option<RemovalCause> {
        let stored = self.metadata.annotation(keys::REMOVAL_CAUSE)?;
        [RemovalCause::TemplateDeleted, RemovalCause::ScaledDown].into_iter().find(|cause| cause.as_str() == stored)
    }

    /// Whether the Work holds stored data that no workload uses any more. Such a Work exists only so that the hub can
    /// still delete that data.
    pub fn holds_leftover(&self) -> bool {
        let is_marked =
            |json: &crate::RawJson| json.parse().is_ok_and(|it| it["metadata"]["labels"][keys::LEFTOVER].is_string());
        self.spec.on_drift == crate::OnDrift::Report && self.spec.workload.manifests.iter().any(is_marked)
    }

    pub fn scaling_mark(&self) -> Option<ScalingMark> {
        serde_json::from_str(self.metadata.annotation(keys::SCALING)?).ok()
    }

    pub fn set_scaling_mark(&mut self, mark: Option<ScalingMark>) {
        let text = mark.and_then(|mark| serde_json::to_string(&mark).ok());
        self.metadata.set_annotation(keys::SCALING, text.as_deref());
    }
}

impl Cluster {
    /// Whether the member's agent deletes whatever a deleted Work holds: Karmada's agent, one of Convoy 0.1, or one
    /// that runs without the gate `SafeRemoval`. An agent that keeps stored data always reports its leftovers.
    pub fn has_unguarded_agent(&self) -> bool {
        let has_reported = |status: &crate::ClusterStatus| !status.kubernetes_version.is_empty();
        self.spec.sync_mode == SyncMode::Pull
            && self.status.as_ref().is_some_and(|status| has_reported(status) && status.leftovers.is_none())
    }
}
