//! Releases: all that a rollout policy selects has one revision, one place in the stages and one rollback.
//!
//! The reconcile of each object notes what it sees in [`Changes`], and writes its Works as the stored [`ReleaseState`] says.
//! The reconcile of the release, [`Planner::advance_release`], cuts revisions and moves clusters through stages and waves.
//! It writes no Work, so the hub may die between any two writes.

mod changes;
mod cut;
mod deleted;
mod placed;
mod snapshot;
mod state;
mod survey;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use convoy_api::{
    ClusterProgress, ClusterState, Metadata, ReleaseStep, ResourceBinding, RolloutPhase, RolloutPolicy, RolloutSpec,
    RolloutStatus, TemplateId, Work,
};
use convoy_rollout::{Measure, RolloutInputs, RolloutTarget};
use convoy_scheduler::Fleet;
use jiff::Timestamp;

pub use self::changes::{Changes, Sighting};
pub use self::snapshot::{ReleaseSnapshot, ReleasedObject, wave_of};
pub use self::state::ReleaseState;
use self::survey::{Survey, Surveyor};
use crate::observations::absence_from;
use crate::{Planner, ReconcileOutcome};

/// What the hub has of one object, apart from its template.
#[derive(Default)]
pub struct Copies {
    /// `None` if the template has been deleted.
    pub binding: Option<Arc<ResourceBinding>>,
    pub works: Vec<Arc<Work>>,
    pub outcome: Option<ReconcileOutcome>,
}

pub struct ReleaseInputs<'a> {
    pub policy: &'a RolloutPolicy,
    pub spec: &'a RolloutSpec,
    pub changes: &'a Changes,
    /// Whether every edit that the hub has seen is in `changes`.
    pub is_caught_up: &'a dyn Fn() -> bool,
    pub copies_of: &'a dyn Fn(&TemplateId) -> Copies,
    pub measure: Measure<'a>,
    pub fleet: &'a Fleet,
    /// The name under which to store a new snapshot.
    pub new_name: &'a str,
    pub now: Timestamp,
}

pub struct AdvancedRelease {
    pub status: RolloutStatus,
    /// A new revision's objects, which must be stored before the status.
    pub cut: Option<ReleaseSnapshot>,
    /// The objects whose Works are behind this status.
    pub due: BTreeSet<TemplateId>,
    pub recheck_at: Option<Timestamp>,
}

impl Planner {
    pub fn advance_release(&self, state: &ReleaseState, inputs: &ReleaseInputs<'_>) -> AdvancedRelease {
        let mut result =
            AdvancedRelease { status: state.status.clone(), cut: None, due: BTreeSet::new(), recheck_at: None };
        result.status.policy = convoy_rollout::title(inputs.policy.metadata.namespace(), inputs.policy.metadata.name());
        cut::cut_if_settled(state, inputs, &mut result);
        let status = &result.status;
        let is_asked = inputs.spec.request.as_ref().is_some_and(|request| request.attempt == status.attempt);
        let is_at_rest =
            status.revision == 0 || matches!(status.phase, RolloutPhase::Complete | RolloutPhase::RolledBack);
        if status.attempt == state.status.attempt && (is_asked || !is_at_rest) {
            self.advance_clusters(state, inputs, &mut result);
        }
        result
    }

    fn advance_clusters(&self, state: &ReleaseState, inputs: &ReleaseInputs<'_>, result: &mut AdvancedRelease) {
        let (surveyor, status) = (Surveyor::new(self, state, inputs), &mut result.status);
        // A cluster that has begun a revision finishes it even if another has been cut, so that it never rests halfway.
        let has_begun = |it: &ClusterProgress| {
            it.step.is_some() || it.state != ClusterState::Pending || it.revision != status.good_revision
        };
        let surveys: BTreeMap<String, (i64, Survey<'_>)> = status
            .clusters()
            .filter(|cluster| has_begun(cluster))
            .map(|cluster| (cluster.name.clone(), (cluster.revision, surveyor.survey(cluster))))
            .collect();
        let survey_of = |cluster: &ClusterProgress| {
            surveys.get(&cluster.name).filter(|(revision, _)| *revision == cluster.revision).map(|(_, survey)| survey)
        };
        if !status.phase.is_given_up() {
            for cluster in status.stages.iter_mut().flat_map(|stage| &mut stage.clusters) {
                cluster.step = survey_of(cluster).map_or(cluster.step, |survey| survey.step);
            }
        }
        let target = |name: &&str| {
            Some(RolloutTarget { cluster: inputs.fleet.get(name)?, stays: true, has_copy: true, replicas: None })
        };
        let rollout = RolloutInputs {
            policy: &inputs.policy.spec,
            spec: inputs.spec,
            targets: &surveyor.clusters().iter().filter_map(target).collect::<Vec<_>>(),
            observe: &|cluster| {
                survey_of(cluster).map_or_else(|| surveyor.before_its_turn(&cluster.name), |it| it.observation.clone())
            },
            absence_from: &|stage| surveyor.workloads().find_map(|binding| absence_from(stage, binding, inputs.fleet)),
            is_kept: &|number| state.snapshots.contains_key(&number),
            measure: inputs.measure,
            first_step: Some(ReleaseStep::START),
            now: inputs.now,
        };
        result.recheck_at = convoy_rollout::advance(status, &rollout).into_iter().chain(result.recheck_at).min();

        let is_under_way = !status.phase.has_ended();
        for cluster in status.stages.iter_mut().flat_map(|stage| &mut stage.clusters) {
            let Some(survey) = survey_of(cluster) else { continue };
            let is_awaited = survey.is_held_up || cluster.asked.is_some();
            cluster.waits_for = survey.subject.filter(|_| is_awaited).map(|object| object.part.object.clone());
            if is_under_way {
                result.due.extend(survey.behind.iter().map(|id| (*id).clone()));
                result.due.extend(
                    survey.subject.filter(|_| cluster.asked.is_some() && !survey.is_asked).map(|it| it.id.clone()),
                );
            }
        }
    }
}
