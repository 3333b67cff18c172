//! Moves a cluster's whole share of a workload with its claims, or with its range of ordinals.
//!
//! The binding records the phase, and is stored before anything is done for that phase. The copying itself is a
//! [`CopyTask`], which the hub runs in the background and starts again after a restart.

mod candidates;
mod holds;
mod phases;

use std::collections::BTreeSet;

use convoy_api::{
    ACCEPTED, Conditions, CopyReport, CopyStep, CopyTask, DataMove, DataMovePhase, Metadata, ResourceBinding,
    fingerprint,
};
use convoy_features::Gate;
use jiff::SignedDuration;
use serde_json::{Value, json};

pub use self::candidates::WHOLE_SHARES_ONLY;
pub(crate) use self::holds::add_report;
use self::phases::{Move, Next};
use crate::fallback::request_of;
use crate::{MoveProgress, ObservedState, Planner, ordinals};

/// No event announces a change in a cluster where the workload has no Work, so a move looks again this often.
const RECHECK: SignedDuration = SignedDuration::from_secs(5);

/// The parts of a manifest that a copy depends on. A task starts again when they change.
fn essence(manifest: &Value) -> Value {
    let mut spec = manifest["spec"].clone();
    spec.as_object_mut().map(|fields| fields.remove("replicas"));
    let metadata = json!({"namespace": manifest["metadata"]["namespace"], "name": manifest["metadata"]["name"]});
    json!({"apiVersion": manifest["apiVersion"], "metadata": metadata, "spec": spec})
}

impl Planner {
    /// What the binding's move needs to have done in its clusters now, if anything.
    pub(crate) fn copy_task(&self, binding: &ResourceBinding, observed: &ObservedState<'_>) -> Option<CopyTask> {
        let record = binding.data_move()?;
        let asking = observed.works.iter().find(|work| work.cluster() == record.to && work.is_only_dry_run());
        let manifest = || Some(essence(&asking?.manifest()?));
        match record.phase {
            DataMovePhase::Preparing => {
                // An answer for an earlier generation counts, so that asking again does not interrupt a long copy.
                asking?.status.as_ref()?.conditions.find(ACCEPTED).filter(|answer| answer.is_true())?;
                let removal = self.removal_inputs(binding, observed, &BTreeSet::new());
                let source = removal.members.iter().find(|member| member.cluster == record.from)?;
                record.task(CopyStep::Prepare, manifest()?).filter(|_| source.protection().is_none())
            }
            DataMovePhase::Stopping => record.task(CopyStep::Wait, Value::Null),
            DataMovePhase::Copying => record.task(CopyStep::Transfer, manifest()?),
            DataMovePhase::Returning => record.task(CopyStep::Withdraw, Value::Null),
            DataMovePhase::Abandoned if !record.is_discarded => {
                record.task(CopyStep::Discard, essence(&observed.template.object))
            }
            DataMovePhase::Starting | DataMovePhase::Overdue | DataMovePhase::Abandoned => None,
        }
    }

    /// Brings the binding's record up to date. To be called after scheduling, with the report on [`Self::copy_task`].
    pub(crate) fn track_data_move(
        &self,
        binding: &mut ResourceBinding,
        observed: &ObservedState<'_>,
        report: Option<&CopyReport>,
    ) -> MoveProgress {
        let stored = binding.data_move();
        if let Some(record) = &stored {
            let removal = self.removal_inputs(binding, observed, &BTreeSet::new());
            let next = Move { planner: self, record, binding, observed, removal: &removal, report }.next();
            match next {
                Next::GoesOn(record) => binding.set_data_move(Some(&record)),
                Next::Arrived => {
                    ordinals::hand_over(binding, &record.from, &record.to);
                    binding.set_data_move(None);
                }
                Next::Forgotten => binding.set_data_move(None),
            }
        }
        if binding.data_move().is_none() {
            binding.set_data_move(self.begin_data_move(binding, observed).as_ref());
        }
        let Some(record) = binding.data_move() else { return MoveProgress::default() };
        let is_waiting = [DataMovePhase::Preparing, DataMovePhase::Abandoned].contains(&record.phase);
        MoveProgress {
            has_failed: !record.failure.is_empty() && stored.is_some_and(|stored| stored.failure.is_empty()),
            recheck_at: observed.now.checked_add(RECHECK).ok().filter(|_| !is_waiting),
        }
    }

    fn begin_data_move(&self, binding: &ResourceBinding, observed: &ObservedState<'_>) -> Option<DataMove> {
        let may_begin = candidates::may_apply(binding, observed) && binding.move_record().is_none();
        if !may_begin || !self.gates.is_on(Gate::SafeRemoval) {
            return None;
        }
        let removal = self.removal_inputs(binding, observed, &BTreeSet::new());
        removal.members.iter().find_map(|source| {
            source.anchor.as_ref().filter(|anchor| !anchor.is_unconfirmed)?;
            let found = candidates::examine(source, None, &removal, binding, observed)?.ok()?;
            Some(DataMove {
                id: fingerprint(&json!([binding.metadata.uid(), source.cluster, found.to, observed.now])),
                from: source.cluster.to_owned(),
                to: found.to.to_owned(),
                replicas: found.replicas,
                served: 0,
                request: request_of(binding),
                claims: found.claims,
                phase: DataMovePhase::Preparing,
                since: observed.now,
                failure: String::new(),
                is_discarded: false,
            })
        })
    }
}
