//! Turns a cluster and its Works into the observation from which a rollout decides its next step.

use std::collections::BTreeMap;
use std::sync::Arc;

use convoy_api::{
    APPLIED, Cluster, ClusterProgress, Conditions, DISPATCHING, Metadata, READY, ResourceBinding, RolloutStage, Work,
};
use convoy_rollout::ClusterObservation;
use convoy_scheduler::{Fleet, is_in_affinity};
use convoy_selector::matches_cluster;
use jiff::Timestamp;

use crate::failback::is_sound;
use crate::failed_revisions::is_marked;
use crate::observed_state::Evidence;
use crate::revision_pins::Ingredients;
use crate::rollout::question;
use crate::{ObservedState, Part, Planner, Snapshot, Staging};

/// Ends the message of a cluster that waits for a dependency.
const HELD_BACK: &str = "is still at another revision there";

/// Whether another workload's rollout keeps a shared dependency out of the cluster, and will not get there by itself: the
/// dependency has failed for it, or it waits for a dependency in turn. Of two rollouts that wait for each other only one
/// goes on, so that the change is still tried in the first stage of the other.
fn is_waiting_futile(part: &Part, works: &[Arc<Work>], cluster: &str, staging: &Staging<'_>) -> bool {
    (staging.sharers_of)(&part.id()).iter().any(|(other, status)| {
        let has_yet_to_come = status.clusters().any(|it| it.name == cluster && it.revision != status.revision);
        let waits = status.clusters().any(|it| it.message.ends_with(HELD_BACK)) && !status.phase.has_ended();
        status.has_failed_changes() && is_marked(works, &part.digest)
            || has_yet_to_come && waits && *other < staging.live.workload.id()
    })
}

impl Planner {
    pub(crate) fn observe_cluster(
        &self,
        progress: &ClusterProgress,
        snapshots: &BTreeMap<i64, Snapshot>,
        good: i64,
        staging: &Staging<'_>,
        observed: &ObservedState<'_>,
    ) -> ClusterObservation {
        let (name, binding) = (progress.name.as_str(), staging.binding);
        let cluster = match observed.fleet.get(name).filter(|cluster| cluster.is_ready()) {
            None => return ClusterObservation::OutOfReach("the cluster is not Ready".into()),
            Some(cluster) if cluster.is_paused() || binding.spec.suspends_dispatching_in(name) => {
                return ClusterObservation::OutOfReach("writes to the cluster are paused or suspended".into());
            }
            Some(cluster) => cluster,
        };
        let work = observed.work_in(name).filter(|work| !work.metadata.is_terminating());
        let Some(snapshot) = snapshots.get(&progress.revision) else {
            return ClusterObservation::Unsent(format!("revision {} is no longer kept", progress.revision));
        };
        let Some(work) = work.filter(|work| snapshot.workload.is_in(work) && work.status.is_some()) else {
            return match self.render(
                Ingredients::of_part(&snapshot.workload, observed.template, binding),
                cluster,
                None,
                work,
                String::new,
            ) {
                Err(error) => {
                    ClusterObservation::Unhealthy { why: error.to_string(), not_before: None, is_fresh: true }
                }
                Ok(_) if work.is_none_or(|work| work.status.is_none()) => ClusterObservation::New,
                Ok(_) => ClusterObservation::Unsent(String::new()),
            };
        };
        match work.current_condition(DISPATCHING) {
            None => return ClusterObservation::Unreported,
            Some(paused) if !paused.is_true() => return ClusterObservation::OutOfReach(paused.message.clone()),
            Some(_) => {}
        }
        let is_fresh = progress.asked.is_some_and(|asked| work.spec.confirm.ends_with(&question(asked)));
        let unhealthy = |why| ClusterObservation::Unhealthy { why, not_before: last_break(cluster, work), is_fresh };
        for part in &snapshot.dependencies {
            let (id, works) = (part.id(), (staging.works_of)(&part.id()));
            let Some(theirs) = works.iter().find(|work| work.cluster() == name) else { continue };
            // A dependency that this revision did not change is not waited for. It may never have been applied, for
            // example because the member has its own.
            let is_changed =
                snapshots.get(&good).and_then(|good| good.part(&id)).is_some_and(|it| it.digest != part.digest);
            match theirs.current_condition(APPLIED) {
                _ if !part.is_in(theirs) && is_waiting_futile(part, &works, name, staging) => {}
                _ if !part.is_in(theirs) => return ClusterObservation::Unsent(format!("{id} {HELD_BACK}")),
                None if is_changed => return ClusterObservation::Unreported,
                Some(failed) if is_changed && !failed.is_true() => return unhealthy(failed.message.clone()),
                _ => {}
            }
        }
        if !snapshot.workload.is_sent_in(work) {
            return ClusterObservation::Unsent("its pods restart once its configuration is applied".into());
        }
        if let Some(failed) = work.current_condition(APPLIED).filter(|applied| !applied.is_true()) {
            return unhealthy(failed.message.clone());
        }
        let replicas = if binding.spec.is_counted() { self.replicas_in(work).unwrap_or(0) } else { 1 };
        // The cluster's Work is about to grow, or waits for another copy to stop.
        if self.present_targets(binding, observed).get(name).is_some_and(|share| *share > Some(replicas)) {
            return ClusterObservation::Unreported;
        }
        let expected = Evidence::expected(observed.works.iter().map(AsRef::as_ref));
        self.ailment(binding, work, expected).map_or(ClusterObservation::Healthy { is_fresh }, unhealthy)
    }

    /// Why the copy of a Work that is applied is not healthy, if it is not. `works` are all of the object's.
    pub(crate) fn ailment(&self, binding: &ResourceBinding, work: &Work, expected: Evidence) -> Option<String> {
        let replicas = if binding.spec.is_counted() { self.replicas_in(work).unwrap_or(0) } else { 1 };
        match self.report_on(binding, work, replicas, expected) {
            Some(report) if report.is_healthy && report.proven >= replicas => None,
            Some(report) if report.ready.is_some() => {
                Some(format!("{} of {replicas} pods are available at this revision", report.proven))
            }
            _ => Some("it is not healthy".into()),
        }
    }
}

/// When the cluster last came back, or last began or ceased to accept the manifest.
pub(crate) fn last_break(cluster: &Cluster, work: &Work) -> Option<Timestamp> {
    let applied = work.status.as_ref().and_then(|status| status.conditions.find(APPLIED));
    cluster.condition(READY).into_iter().chain(applied).map(|condition| condition.last_transition_time).max()
}

pub(crate) fn absence_from(stage: &RolloutStage, binding: &ResourceBinding, fleet: &Fleet) -> Option<String> {
    let target = stage.target_cluster.as_ref()?;
    let mut selected = fleet.clusters().filter(|cluster| matches_cluster(target, cluster)).peekable();
    if selected.peek().is_none() {
        return Some("its targetCluster selects no cluster".to_owned());
    }
    let lost = selected.find(|cluster| is_in_affinity(&binding.spec, cluster) && !is_sound(binding, cluster))?;
    Some(format!("{} is not Ready, or is tainted", lost.metadata.name()))
}
