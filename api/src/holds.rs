//! Copies that are kept beyond a binding's clusters, until it is safe to remove them.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Cluster, Condition, Conditions, Metadata, ObjectMeta, REMOVABLE, Work, keys};

/// The reason of a Cluster's `Removable` condition, if the member did not answer when the Cluster was deleted.
pub const LEFT_UNREACHABLE: &str = "Unreachable";

/// A copy, or some of its replicas, that the placement no longer wants and that still runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HeldCopy {
    pub cluster_name: String,
    /// How many replicas the cluster keeps for now, its own share included.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub since: Timestamp,
    /// What it waits for, in one word.
    pub reason: String,
    pub message: String,
}

/// What a Work remembers while it runs more than its binding asks for. Stored as JSON in [`keys::HELD`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HoldMark {
    pub since: Timestamp,
    /// Its replicas have been cut to those that were ready, which happens only once.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub trimmed: bool,
    /// Its pods must be gone before it counts as removed, so it is deleted in the foreground.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub stop_first: bool,
    /// The hub had no Work for this copy and found it in the member, as it does after a restore from a backup.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub found: bool,
}

impl HoldMark {
    pub fn new(since: Timestamp) -> Self {
        Self { since, trimmed: false, stop_first: false, found: false }
    }
}

impl Work {
    pub fn hold_mark(&self) -> Option<HoldMark> {
        serde_json::from_str(self.metadata.annotation(keys::HELD)?).ok()
    }

    pub fn set_hold_mark(&mut self, mark: Option<HoldMark>) {
        let text = mark.and_then(|mark| serde_json::to_string(&mark).ok());
        self.metadata.set_annotation(keys::HELD, text.as_deref());
    }

    /// If the Work is being deleted but its objects are being kept in the member, returns the condition that says why.
    pub fn withheld_removal(&self) -> Option<&Condition> {
        let removable = self.status.as_ref()?.conditions.find(REMOVABLE);
        removable.filter(|removable| !removable.is_true() && self.metadata.is_terminating())
    }
}

impl Cluster {
    /// Whether `convoyctl pause` has stopped the writes to this one member.
    pub fn is_paused(&self) -> bool {
        self.metadata.annotation(keys::PAUSED).is_some()
    }

    /// Whether the Cluster is being deleted and Convoy may now remove its objects from the member. Until that is
    /// allowed, a Cluster that is being deleted takes no new workloads, and its copies are held as in any other move.
    pub fn is_leaving(&self) -> bool {
        self.metadata.is_terminating() && self.condition(REMOVABLE).is_some_and(Condition::is_true)
    }

    /// Whether the Cluster is being deleted without removing anything from its member, because the member was
    /// unreachable.
    pub fn is_abandoned(&self) -> bool {
        self.is_leaving() && self.condition(REMOVABLE).is_some_and(|removable| removable.reason == LEFT_UNREACHABLE)
    }
}

/// Whether a Cluster, a template or a member's object has the hold label, which forbids removals whatever its value.
pub fn has_hold_label(meta: &ObjectMeta) -> bool {
    meta.label(keys::HOLD).is_some()
}

/// What follows the word "paused" for a Cluster or the system Namespace with these annotations.
pub fn pause_details<'a>(annotation: impl Fn(&str) -> Option<&'a str>) -> String {
    let until = annotation(keys::PAUSED_UNTIL).map(|time| format!(" until {time}"));
    until.into_iter().chain(annotation(keys::PAUSE_REASON).map(|reason| format!(": {reason}"))).collect()
}
