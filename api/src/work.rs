//! Work: what one member is to run.

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{APPLIED, Condition, Conditions, Metadata, RawJson, names};

/// The objects to keep in the member that this namespace stands for.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "work.karmada.io", version = "v1alpha1", category = "karmada-io")]
#[kube(kind = "Work", shortname = "wk", namespaced, status = "WorkStatus")]
#[kube(doc = "Holds the manifests that one member cluster is to run.")]
#[kube(printcolumn = r#"{"name":"Workload-Kind","type":"string","jsonPath":".spec.workload.manifests[*].kind"}"#)]
#[kube(
    printcolumn = r#"{"name":"Applied","type":"string","jsonPath":".status.conditions[?(@.type==\"Applied\")].status"}"#
)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[kube(derive = "Default", derive = "PartialEq")]
#[serde(rename_all = "camelCase")]
pub struct WorkSpec {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub workload: Workload,
    /// Create, update and repair nothing in the member.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub suspend_dispatching: Option<bool>,
    /// Leave the objects in the member when this Work is deleted.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub preserve_resources_on_deletion: Option<bool>,
    /// Set for a move or a rollout. While it is set, the first status of each generation comes from a fresh read of the member.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub confirm: String,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(transform = crate::crds::without_default)]
    pub on_drift: crate::OnDrift,
    /// The fields that an update leaves as the member has them.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub ignore_fields: Vec<String>,
    /// Asks whether the member would accept the manifest. The condition Accepted has the answer.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub dry_run: Option<crate::DryRun>,
    /// The token of the pendingRestart that the hub has allowed.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub allowed_restart: String,
}

/// Whether a field manager in a member is Convoy's, or that of the Karmada which it has taken over from.
pub fn is_hubs_manager(name: &str) -> bool {
    name.starts_with("convoy") || name.starts_with("karmada")
}

impl Work {
    /// Whether the member's object has run to its end, for the template with this uid.
    pub fn has_finished(&self, template_uid: &str) -> bool {
        self.reported().is_some_and(|reported| reported.finished_for.as_deref() == Some(template_uid))
    }

    pub fn is_suspended(&self) -> bool {
        self.spec.suspend_dispatching == Some(true)
            || self.metadata.label(crate::keys::INSTRUCTION) == Some("suppressed")
    }

    /// The Work's first manifest. A Work that is rendered from a binding has only one.
    pub fn manifest(&self) -> Option<serde_json::Value> {
        self.spec.workload.manifests.first()?.parse().ok()
    }

    /// The member that the Work is for. Empty if it is not in an execution namespace.
    pub fn cluster(&self) -> &str {
        names::cluster_of(self.metadata.namespace()).unwrap_or_default()
    }

    /// The condition of this type, if it was observed at the Work's current generation. Karmada's agents set no
    /// generation, so a condition without a generation also counts.
    pub fn current_condition(&self, kind: &str) -> Option<&Condition> {
        let condition = self.status.as_ref()?.conditions.find(kind);
        condition.filter(|condition| [0, self.metadata.generation()].contains(&condition.observed_generation))
    }

    pub fn is_applied(&self) -> bool {
        self.current_condition(APPLIED).is_some_and(Condition::is_true)
    }

    pub fn has_drifted(&self) -> bool {
        self.status.iter().flat_map(|status| &status.manifest_statuses).any(|status| !status.drift.is_empty())
    }

    /// The last reported status of the Work's first manifest. A Work that is rendered from a binding has only one
    /// manifest.
    pub fn reported(&self) -> Option<&ManifestStatus> {
        self.status.as_ref()?.manifest_statuses.first()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Workload {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub manifests: Vec<RawJson>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkStatus {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub conditions: Vec<Condition>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub manifest_statuses: Vec<ManifestStatus>,
    /// The latest times that a change in the member was undone, oldest first.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub repairs: Vec<crate::Repair>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ManifestStatus {
    pub identifier: ManifestIdentifier,
    /// The part of the member object's status that is reported.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub status: Option<RawJson>,
    #[serde(default)]
    #[schemars(transform = crate::crds::without_default)]
    pub health: Health,
    /// Since when the health has been Unhealthy without a break.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub unhealthy_since: Option<Timestamp>,
    /// The member's object has the label convoy.dev/hold.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub held: bool,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub receipt: Option<Receipt>,
    /// How the member's object differs from what was applied, as a unified diff with a Secret's values hidden.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub drift: String,
    /// The bound claims that the object uses or owns. Absent for an object that can have none.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub claims: Option<crate::BoundClaims>,
    /// Present while replicas that must not run twice are missing, and the hub has yet to allow their start.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub pending_restart: Option<crate::PendingRestart>,
    /// Once the object has run to its end, the uid of its template. It is not created again for that template.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub finished_for: Option<String>,
    /// The generation of the member's object, for a custom kind whose status is shown on the hub as it is.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub generation: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ManifestIdentifier {
    /// The manifest's position in the Work.
    pub ordinal: i64,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub group: String,
    pub version: String,
    pub kind: String,
    pub resource: String,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub namespace: String,
    pub name: String,
}

/// What the last apply sent and what came of it. While both hashes and the uid hold, nothing is written again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    pub manifest_hash: String,
    /// Of the member object.
    pub uid: String,
    /// Of the member object, apart from its status and the metadata that Convoy does not set.
    pub content_hash: String,
    /// The manifest's spec.replicas. While the hub sends the same number, a member's autoscaler keeps its own.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub replicas: Option<i64>,
    /// The Secrets that a ServiceAccount's manifest named, to tell them from those that the member added.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub secrets: Vec<String>,
}

// Ordered from best to least known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Health {
    Healthy,
    Unhealthy,
    #[default]
    Unknown,
}
