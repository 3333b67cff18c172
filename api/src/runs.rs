//! The state that is stored so that work which runs once is neither repeated nor lost when its clusters change.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Metadata, ResourceBinding, keys};

/// Which cluster runs how much of the work. Stored as JSON in [`keys::RUN_RECORD`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RunRecord {
    /// Of the template.
    pub uid: String,
    /// The numbers are completions of a divided Job. Otherwise they are whole copies.
    pub counts_completions: bool,
    pub total: i32,
    /// What each cluster was given.
    pub shares: BTreeMap<String, i32>,
    /// For each copy that is on its way out, how much of its share it has done.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub leaving: BTreeMap<String, i32>,
    /// What the copies that are gone had done.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub done: i32,
}

impl RunRecord {
    /// What is neither done nor given to a cluster.
    pub fn unassigned(&self) -> i32 {
        let accounted = self.shares.iter().map(|(cluster, share)| self.leaving.get(cluster).unwrap_or(share));
        accounted.chain([&self.done]).fold(self.total, |left, count| left.saturating_sub(*count)).max(0)
    }
}

impl ResourceBinding {
    pub fn run_record(&self) -> Option<RunRecord> {
        serde_json::from_str(self.metadata.annotation(keys::RUN_RECORD)?).ok()
    }

    pub fn set_run_record(&mut self, record: Option<&RunRecord>) {
        let text = record.and_then(|record| serde_json::to_string(record).ok());
        self.metadata.set_annotation(keys::RUN_RECORD, text.as_deref());
    }
}
