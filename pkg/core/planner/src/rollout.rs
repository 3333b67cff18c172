//! The step between a binding and its Works, for an object that a RolloutPolicy selects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use convoy_api::{
    Metadata, ResourceBinding, Revision, RolloutPhase, RolloutPolicy, RolloutPolicySpec, RolloutSpec, RolloutStatus,
    TemplateId, Work, keys, whole_seconds,
};
use convoy_rollout::{Measure, RolloutInputs, RolloutTarget};
use jiff::Timestamp;

use crate::config_restarts::Restart;
use crate::observations::absence_from;
use crate::revision_pins::Ingredients;
use crate::{ObservedState, Part, Planner, RolloutState, Snapshot};

pub struct Staging<'a> {
    /// `None` if the policy has gone, and the rollout stays only to withhold a revision that failed.
    pub policy: Option<&'a RolloutPolicy>,
    pub spec: &'a RolloutSpec,
    pub binding: &'a ResourceBinding,
    /// The object, its overrides and its dependencies as they now are.
    pub live: &'a Snapshot,
    /// The Works of a dependency.
    pub works_of: &'a dyn Fn(&TemplateId) -> Vec<Arc<Work>>,
    /// The rollouts of the other workloads that have a dependency.
    pub sharers_of: &'a dyn Fn(&TemplateId) -> Vec<(TemplateId, RolloutStatus)>,
    /// Reads a stored revision.
    pub read: &'a dyn Fn(&Revision) -> Option<Snapshot>,
    pub measure: Measure<'a>,
    /// The name under which to store the live snapshot, should it be new.
    pub new_name: &'a str,
}

pub struct Staged {
    /// If the latest revision has the new name, its snapshot must be stored before this status.
    pub rollout_state: RolloutState,
    pub recheck_at: Option<Timestamp>,
}

/// What a Work's `confirm` ends with, once the rollout has asked for a fresh report.
pub(crate) fn question(asked: Timestamp) -> String {
    format!("/{}", asked.as_second())
}

impl Planner {
    pub fn stage(&self, stored: Option<RolloutState>, staging: &Staging<'_>, observed: &ObservedState<'_>) -> Staged {
        let RolloutState { mut status, mut snapshots } = self.record(stored, staging, observed);
        if !status.phase.has_ended() && !staging.knows_of_failure(&status) && staging.is_marked_as_failed(observed) {
            convoy_rollout::give_up(&mut status, observed.now);
        }
        let wanted = self.present_targets(staging.binding, observed);
        let copies: BTreeSet<_> =
            observed.copies().filter(|work| !work.metadata.is_terminating()).map(Work::cluster).collect();
        let names: BTreeSet<_> = wanted.keys().chain(&copies).copied().collect();
        let place = |name: &str| {
            // With nowhere to go, held copies are all that runs, and the fix for a failure must be able to reach them.
            let is_stranded = || {
                (observed.is_refused || wanted.is_empty())
                    && observed.work_in(name).is_some_and(|work| work.hold_mark().is_some())
            };
            let stays =
                wanted.get(name).map_or_else(|| copies.contains(name) && is_stranded(), |share| *share != Some(0));
            Some(RolloutTarget {
                cluster: observed.fleet.get(name)?,
                stays,
                has_copy: copies.contains(name),
                replicas: wanted.get(name).copied().flatten(),
            })
        };
        let good = status.good_revision;
        // The target of an undo is not in use yet.
        let target = staging.spec.request.as_ref().filter(|it| it.attempt == status.attempt).and_then(|it| it.undo_to);
        snapshots.extend(target.and_then(|number| Some((number, (staging.read)(status.numbered(number)?)?))));
        let all_at_once = RolloutPolicySpec { progress_deadline_seconds: i32::MAX, ..RolloutPolicySpec::default() };
        let inputs = RolloutInputs {
            policy: staging.policy.map_or(&all_at_once, |policy| &policy.spec),
            spec: staging.spec,
            targets: &names.into_iter().filter_map(place).collect::<Vec<_>>(),
            observe: &|cluster| self.observe_cluster(cluster, &snapshots, good, staging, observed),
            absence_from: &|stage| absence_from(stage, staging.binding, observed.fleet),
            measure: staging.measure,
            first_step: None,
            is_kept: &|number| snapshots.contains_key(&number),
            now: observed.now,
        };
        let recheck_at = convoy_rollout::advance(&mut status, &inputs);
        if let Some(policy) = staging.policy {
            status.policy = convoy_rollout::title(policy.metadata.namespace(), policy.metadata.name());
        }
        status.template_generation = observed.template.meta.generation();
        snapshots.retain(|number, _| status.in_use().any(|revision| revision.number == *number));
        Staged { rollout_state: RolloutState { status, snapshots }, recheck_at }
    }

    /// Makes the live snapshot the latest revision.
    fn record(
        &self,
        stored: Option<RolloutState>,
        staging: &Staging<'_>,
        observed: &ObservedState<'_>,
    ) -> RolloutState {
        let partial =
            stored.as_ref().filter(|it| withholds(&it.status, staging)).and_then(|it| it.without_failed(staging.live));
        let (live, created) = (partial.as_ref().unwrap_or(staging.live), whole_seconds(observed.now));
        let to_store = |status: &RolloutStatus, snapshots: &BTreeMap<i64, Snapshot>| {
            let mut new = live.clone();
            new.workload.restart = Restart::as_sent(observed.works);
            let [latest, good] = [status.revision, status.good_revision]
                .map(|number| move |id: &TemplateId| snapshots.get(&number)?.part(id));
            let restarts = staging.policy.is_some_and(|policy| policy.spec.restart_on_config_change);
            let used: Vec<_> = live.dependencies.iter().collect();
            new.workload.restart =
                new.workload.next_restart(&used, [&latest, &good], restarts.then_some(staging.new_name));
            new
        };
        let revision = |earlier: Option<&Snapshot>| Revision {
            created,
            change: live.change_from(earlier),
            snapshot: staging.new_name.to_owned(),
            dependencies: live.dependencies.iter().map(|part| part.object.clone()).collect(),
            ..Revision::default()
        };
        let RolloutState { mut status, mut snapshots } = match stored {
            Some(rollout_state) => rollout_state,
            None if self.members_differ(&staging.live.workload, staging.binding, observed)
                || staging.is_marked_as_failed(observed) =>
            {
                let found = Revision { created, change: "what the clusters ran before".into(), ..Revision::default() };
                RolloutState { status: convoy_rollout::first(found, observed.now), snapshots: BTreeMap::new() }
            }
            None => {
                let status = convoy_rollout::first(revision(None), observed.now);
                return RolloutState { snapshots: [(1, to_store(&status, &BTreeMap::new()))].into(), status };
            }
        };
        status.withheld_revision = match status.withheld_revision {
            _ if partial.is_none() => 0,
            0 => status.revision,
            earlier => earlier,
        };
        let latest = snapshots.get(&status.revision);
        let good =
            snapshots.get(&status.good_revision).filter(|good| partial.is_none() || good.withheld == live.withheld);
        if latest.is_some_and(|latest| live.includes(latest) && latest.includes(live)) {
            return RolloutState { status, snapshots };
        }
        let new = to_store(&status, &snapshots);
        if partial.is_none() && latest.is_some_and(|latest| live.includes(latest)) {
            // A dependency that was missing has appeared. That is its first placement, and no change.
            let Revision { snapshot, dependencies, .. } = revision(latest);
            if let Some(stored) = status.revisions.iter_mut().find(|it| it.number == status.revision) {
                (stored.snapshot, stored.dependencies) = (snapshot, dependencies);
            }
        } else if good.is_some_and(|good| live.includes(good) && good.includes(live)) {
            convoy_rollout::return_to_good(&mut status, observed.now);
            return RolloutState { status, snapshots };
        } else {
            convoy_rollout::begin(&mut status, revision(latest), observed.now);
        }
        snapshots.insert(status.revision, new);
        RolloutState { status, snapshots }
    }

    /// Whether the object has been edited since its Works were written, as when a policy and an edit arrive together.
    pub(crate) fn members_differ(&self, part: &Part, binding: &ResourceBinding, observed: &ObservedState<'_>) -> bool {
        let content = |work: &Work| {
            let mut manifest = work.manifest()?;
            convoy_work::render::metadata_map(&mut manifest, "annotations").remove(keys::LAST_APPLIED);
            if self.interpreter.replicas(&manifest).ok()?.is_some() {
                self.interpreter.revise_replicas(&mut manifest, 1).ok()?;
            }
            convoy_work::render::remove_bookkeeping(&mut manifest);
            Some(manifest)
        };
        let mut placed = observed.copies().filter(|work| !work.metadata.is_terminating() && work.hold_mark().is_none());
        placed.any(|work| {
            let Some(cluster) = observed.fleet.get(work.cluster()) else { return false };
            let rendered = self.render(
                Ingredients::of_part(part, observed.template, binding),
                cluster,
                self.replicas_in(work),
                Some(work),
                String::new,
            );
            rendered.ok().is_none_or(|new| content(&new) != content(work))
        })
    }
}

/// Whether a new revision is to leave out the changes that failed. A rollout that has paused on its failure still runs
/// them somewhere, so its next revision tries them again, in stages.
fn withholds(status: &RolloutStatus, staging: &Staging<'_>) -> bool {
    let request = staging.spec.request.as_ref().filter(|request| request.attempt == status.attempt);
    match status.phase {
        RolloutPhase::Failed => status.withheld_revision > 0 || staging.policy.is_none(),
        RolloutPhase::RollingBack | RolloutPhase::RolledBack => true,
        _ => status.withheld_revision > 0 && request.is_none_or(|request| request.undo_to.is_some()),
    }
}
