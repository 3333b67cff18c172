//! The state that is stored in order to move a workload safely when it must not run twice.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{DISPATCHING, Metadata, ResourceBinding, TargetCluster, Work, keys};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DryRun {
    /// For a cluster that has a copy already: the replicas to try in place of the manifest's.
    /// Without it, the Work is only a question, and nothing is written to the member.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PendingRestart {
    /// Names this one restart, for spec.allowedRestart.
    pub token: String,
    /// The replicas that the member still has. Zero if the object is gone.
    #[serde(default)]
    pub replicas: i32,
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub since: Timestamp,
}

/// Where a workload ran before a stop-first move, so that it can return there.
/// Stored as JSON in [`keys::MOVE_RECORD`] until the new copy is healthy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MoveRecord {
    pub from: Vec<TargetCluster>,
    /// How many replicas were ready there.
    pub served: i32,
    /// A hash of what asked for the move. A move that failed is tried again when this changes.
    pub request: String,
    pub phase: MovePhase,
    /// When the phase began.
    pub since: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MovePhase {
    /// The old copy still runs, or is stopping.
    Stopping,
    /// The new copy has been started.
    Starting,
    /// Its time is up, and the hub has asked the member for a fresh report before it gives up.
    Overdue,
    /// The workload runs where it ran before.
    Returned,
}

impl ResourceBinding {
    pub fn move_record(&self) -> Option<MoveRecord> {
        serde_json::from_str(self.metadata.annotation(keys::MOVE_RECORD)?).ok()
    }

    pub fn set_move_record(&mut self, record: Option<&MoveRecord>) {
        let text = record.and_then(|record| serde_json::to_string(record).ok());
        self.metadata.set_annotation(keys::MOVE_RECORD, text.as_deref());
    }
}

impl Work {
    /// Whether the Work exists only to request a dry run, so that its cluster has no copy of the object.
    pub fn is_only_dry_run(&self) -> bool {
        self.spec.dry_run.is_some_and(|dry_run| dry_run.replicas.is_none())
    }

    /// The restart that the member has asked for, and that the hub has not allowed yet.
    pub fn pending_restart(&self) -> Option<&PendingRestart> {
        let pending = self.reported()?.pending_restart.as_ref()?;
        let is_open = pending.token != self.spec.allowed_restart
            && !self.metadata.is_terminating()
            && self.current_condition(DISPATCHING).is_some();
        is_open.then_some(pending)
    }
}

/// Whether a template or a manifest is of a workload whose old copy must stop before a new one starts.
/// `None` if neither its kind nor its annotation says.
pub fn stops_first(object: &serde_json::Value) -> Option<bool> {
    if crate::copies_data(object) || crate::has_unique_ordinals(object) {
        return Some(true);
    }
    let by_kind = match (object["apiVersion"].as_str()?, object["kind"].as_str()?) {
        ("apps/v1", "StatefulSet") | ("batch/v1", "Job" | "CronJob") => true,
        ("apps/v1", "Deployment") => object["spec"]["strategy"]["type"] == "Recreate",
        _ => false,
    };
    // A misspelt value counts as stop-first, which is the safe choice because the workload never runs twice.
    let by_annotation = object["metadata"]["annotations"][keys::MOVE].as_str().map(|order| order != "start-first");
    by_annotation.or(by_kind.then_some(true))
}
