//! The state that is stored while a cluster's whole share of a workload moves with its claims or its ordinals.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Metadata, ResourceBinding, keys};

/// Stored as JSON in [`keys::DATA_MOVE`]. A workload has one such move at a time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DataMove {
    /// Names this one attempt in the marks on the destination's claims.
    pub id: String,
    pub from: String,
    pub to: String,
    pub replicas: i32,
    /// How many replicas were ready before the stop.
    pub served: i32,
    /// A hash of what asked for the move. A move that failed is tried again when this changes.
    pub request: String,
    /// `None` if only ordinals move.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claims: Option<CarriedClaims>,
    pub phase: DataMovePhase,
    /// When the phase began.
    pub since: Timestamp,
    /// Why the move was given up. Empty if it goes on, or was called off.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub failure: String,
    /// The destination has no unfinished copy any more.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub is_discarded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DataMovePhase {
    /// The old copy serves while the destination is checked and gets a first copy of the data.
    Preparing,
    Stopping,
    /// Nothing runs while the last changes are copied and checksums are compared.
    Copying,
    Starting,
    /// The new copy's time is up, and the hub has asked its member for a fresh report before it gives up.
    Overdue,
    /// The workload is on its way back to its old claims.
    Returning,
    /// The move was given up. The record stays until the destination is clean, and while a failure is to be shown.
    Abandoned,
}

/// The claims that the old copy has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CarriedClaims {
    /// Each claim that its pods mount by name, with the name of that volume.
    pub named: BTreeMap<String, String>,
    /// For each claim template, the start of its claims' names. The pod's ordinal follows.
    pub prefixes: Vec<String>,
    pub first_ordinal: i64,
    /// How many ordinals may have claims. Those of replicas that were scaled down count.
    pub ordinals: i32,
}

/// What a move needs to have done in its two clusters now. Any task may be run again.
#[derive(Clone, Debug, PartialEq)]
pub struct CopyTask {
    pub id: String,
    pub step: CopyStep,
    pub from: String,
    pub to: String,
    pub claims: CarriedClaims,
    /// The workload as the destination is to run it.
    pub manifest: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyStep {
    /// Make and check the destination's claims, and copy what can be read while the workload serves.
    Prepare,
    /// Do nothing, but keep this move's place among the copies that may run at once.
    Wait,
    /// Copy the stopped workload's claims, and compare checksums.
    Transfer,
    /// Remove the helper pods from the source, so that the workload can mount its claims again.
    Withdraw,
    /// Remove the unfinished copy from the destination.
    Discard,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CopyReport {
    Running(String),
    /// The last attempt failed for a reason that may pass by itself.
    Retrying(String),
    /// Someone must act. A transfer is not tried again, because the workload is stopped meanwhile.
    Blocked(String),
    Done,
}

impl DataMove {
    /// Returns `None` if there are no claims to copy.
    pub fn task(&self, step: CopyStep, manifest: Value) -> Option<CopyTask> {
        let (id, from, to) = (self.id.clone(), self.from.clone(), self.to.clone());
        Some(CopyTask { id, step, from, to, claims: self.claims.clone()?, manifest })
    }
}

impl ResourceBinding {
    pub fn data_move(&self) -> Option<DataMove> {
        serde_json::from_str(self.metadata.annotation(keys::DATA_MOVE)?).ok()
    }

    pub fn set_data_move(&mut self, record: Option<&DataMove>) {
        let text = record.and_then(|record| serde_json::to_string(record).ok());
        self.metadata.set_annotation(keys::DATA_MOVE, text.as_deref());
    }

    /// The cluster whose data or ordinals are on their way to another.
    pub fn data_origin(&self) -> Option<String> {
        self.data_move().filter(|record| record.phase != DataMovePhase::Abandoned).map(|record| record.from)
    }

    /// The clusters that a move has left or is leaving, and may yet return to.
    pub fn origins(&self) -> Vec<String> {
        let stopped = self.move_record().into_iter().flat_map(|record| record.from);
        stopped.map(|origin| origin.name).chain(self.data_origin()).collect()
    }

    /// By cluster: the first ordinal of a StatefulSet whose ordinals are unique in the fleet.
    pub fn ordinal_ranges(&self) -> Option<BTreeMap<String, i64>> {
        serde_json::from_str(self.metadata.annotation(keys::ORDINAL_RANGES)?).ok()
    }

    pub fn set_ordinal_ranges(&mut self, ranges: Option<&BTreeMap<String, i64>>) {
        let text = ranges.and_then(|ranges| serde_json::to_string(ranges).ok());
        self.metadata.set_annotation(keys::ORDINAL_RANGES, text.as_deref());
    }
}

/// Whether the annotation of a template or a manifest asks for its claims to move with it.
pub fn copies_data(object: &Value) -> bool {
    object["metadata"]["annotations"][keys::DATA] == "copy"
}

/// Whether a template or a manifest is a StatefulSet that asks for a range of ordinals in each cluster.
pub fn has_unique_ordinals(object: &Value) -> bool {
    object["metadata"]["annotations"][keys::ORDINALS] == "unique"
        && object["apiVersion"] == "apps/v1"
        && object["kind"] == "StatefulSet"
}
