//! Decides which clusters a binding must leave, because of a taint or because its workload fails there.

use convoy_api::{
    Cluster, ClusterPurgeMode, GracefulEvictionTask, Health, Labels, Metadata, PurgeMode, READY, ResourceBinding,
    StatePreservation, Work, keys, whole_seconds_up,
};
use convoy_features::Gate;
use convoy_policy::Claim;
use convoy_scheduler::Fleet;
use convoy_selector::render_json_path;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::observed_state::{purge_of, reflected};
use crate::{ObservedState, Planner, confirmation, has_run_to_end};

pub(crate) const TAINT_UNTOLERATED: &str = "TaintUntolerated";
pub(crate) const APPLICATION_FAILURE: &str = "ApplicationFailure";
pub(crate) const DRAIN: &str = "Drain";
const DEFAULT_TOLERATION: i32 = 300;
/// The taints of an outage are lifted a moment after the cluster is Ready again, and must not be acted on meanwhile.
const SETTLING: SignedDuration = SignedDuration::from_secs(10);

#[derive(Clone, Debug)]
pub struct EvictionSettings {
    /// Whether `NoExecute` taints evict.
    pub by_taint: bool,
    /// The purge mode of a binding that has no `failover.cluster`.
    pub purge_mode: ClusterPurgeMode,
    /// The grace period of an eviction task that has none of its own.
    pub grace: SignedDuration,
    /// How long a copy may be held before its move counts as stalled, and how long the new copy of a stop-first move
    /// has to become healthy.
    pub stall_after: SignedDuration,
}

impl Default for EvictionSettings {
    fn default() -> Self {
        let (grace, stall_after) = (SignedDuration::from_mins(10), SignedDuration::from_mins(10));
        Self { by_taint: false, purge_mode: ClusterPurgeMode::Gracefully, grace, stall_after }
    }
}

impl EvictionSettings {
    pub(crate) fn end_of_grace(&self, task: &GracefulEvictionTask) -> Option<Timestamp> {
        let grace = task.grace_period_seconds.map_or(self.grace, |seconds| SignedDuration::from_secs(seconds.into()));
        task.creation_timestamp?.checked_add(grace).ok()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Taint,
    Application,
}

/// An eviction that is due at some time, if nothing changes.
#[derive(Clone, Debug, PartialEq)]
pub struct PendingEviction {
    pub cluster: String,
    pub cause: Cause,
    pub due: Timestamp,
}

/// Whether so much of the fleet looks down that the fault is more likely the hub's own.
pub fn is_mostly_down(fleet: &Fleet) -> bool {
    let lasting = || fleet.clusters().filter(|cluster| !cluster.metadata.is_terminating());
    let down = lasting().filter(|cluster| !cluster.is_ready()).count();
    down >= 2 && down * 2 > lasting().count()
}

fn ready_since(cluster: &Cluster) -> Option<Timestamp> {
    let ready = cluster.condition(READY).filter(|ready| ready.is_true());
    ready.map(|ready| ready.last_transition_time)
}

/// Until when a cluster that has returned may still carry a taint from its outage.
pub(crate) fn settles_at(cluster: &Cluster) -> Option<Timestamp> {
    let since = ready_since(cluster)?;
    let mut evicting = cluster.spec.taints.iter().filter(|taint| taint.effect == "NoExecute");
    evicting.any(|taint| taint.time_added < Some(since)).then(|| since.checked_add(SETTLING).ok())?
}

fn taint_deadline(binding: &ResourceBinding, cluster: &Cluster) -> Option<Timestamp> {
    let tolerations = &binding.spec.placement.as_ref()?.cluster_tolerations;
    cluster.spec.taints.iter().filter_map(|taint| taint.evicts_at(tolerations)).min()
}

fn failure_deadline(binding: &ResourceBinding, cluster: &Cluster, work: &Work) -> Option<Timestamp> {
    let applies = binding.spec.propagate_deps || binding.metadata.namespace.is_none();
    let rules = binding.spec.failover.as_ref()?.application.as_ref().filter(|_| applies)?;
    let toleration = rules.decision_conditions.toleration_seconds.unwrap_or(DEFAULT_TOLERATION);
    // While a cluster is not Ready its health is unknown, which resets the clock.
    let since =
        work.reported()?.unhealthy_since.filter(|_| !work.metadata.is_terminating())?.max(ready_since(cluster)?);
    since.checked_add(SignedDuration::from_secs(toleration.into())).ok()
}

/// Takes the cluster out of the binding, with a task that `convoyctl uncordon` calls off.
pub fn drain(binding: &mut ResourceBinding, cluster: &str) {
    let task =
        GracefulEvictionTask { reason: DRAIN.into(), producer: "convoyctl".into(), ..GracefulEvictionTask::default() };
    leave(binding, cluster, task);
}

fn leave(binding: &mut ResourceBinding, cluster: &str, task: GracefulEvictionTask) {
    let spec = &mut binding.spec;
    let clusters_before_failover = spec.clusters.iter().map(|target| target.name.clone()).collect();
    let Some(position) = spec.clusters.iter().position(|target| target.name == cluster) else { return };
    let replicas = Some(spec.clusters.remove(position).replicas).filter(|replicas| *replicas > 0);
    spec.graceful_eviction_tasks.retain(|earlier| earlier.from_cluster != cluster);
    let from_cluster = cluster.to_owned();
    spec.graceful_eviction_tasks.push(GracefulEvictionTask {
        from_cluster,
        replicas,
        clusters_before_failover,
        ..task
    });
}

impl Planner {
    /// Returns the evictions by taint first. A binding that no policy claims is never evicted, because nothing would
    /// place it again.
    pub fn pending_evictions(&self, binding: &ResourceBinding, observed: &ObservedState<'_>) -> Vec<PendingEviction> {
        let spec = &binding.spec;
        if !self.evictions.by_taint && spec.failover.is_none() || Claim::on(&binding.metadata).is_none() {
            return Vec::new();
        }
        let mut pending_evictions = Vec::new();
        for cluster in spec.clusters.iter().filter_map(|target| observed.fleet.get(&target.name)) {
            let (name, work) = (cluster.metadata.name(), observed.work_in(cluster.metadata.name()));
            let by_taint = taint_deadline(binding, cluster).filter(|_| self.evictions.by_taint);
            let by_taint = by_taint.map(|due| (Cause::Taint, due.max(settles_at(cluster).unwrap_or(due))));
            let by_failure =
                work.and_then(|work| Some((Cause::Application, failure_deadline(binding, cluster, work)?)));
            let found = by_taint.into_iter().chain(by_failure).filter(|_| {
                let has_task = spec.graceful_eviction_tasks.iter().any(|task| task.from_cluster == name);
                !has_task && !work.is_some_and(|work| has_run_to_end(work, &spec.resource))
            });
            pending_evictions.extend(found.map(|(cause, due)| PendingEviction {
                cluster: name.to_owned(),
                cause,
                due,
            }));
        }
        pending_evictions.sort_by_key(|eviction| eviction.cause != Cause::Taint);
        pending_evictions
    }

    pub(crate) fn has_failed_somewhere(&self, binding: &ResourceBinding, observed: &ObservedState<'_>) -> bool {
        binding.spec.failover.is_some()
            && self
                .pending_evictions(binding, observed)
                .iter()
                .any(|eviction| eviction.cause == Cause::Application && eviction.due <= observed.now)
    }

    /// Starts an eviction that is due, and returns whether it did. The member must first confirm an application's
    /// failure, because the stored status may date from before a restart of the hub.
    pub(crate) fn evict(
        &self,
        binding: &mut ResourceBinding,
        eviction: &PendingEviction,
        observed: &ObservedState<'_>,
    ) -> Result<bool, String> {
        let (failover, work) = (binding.spec.failover.clone().unwrap_or_default(), observed.work_in(&eviction.cluster));
        let is_confirmed = |work: &Work| work.spec.confirm.starts_with(&confirmation(binding)) && work.is_applied();
        let (mut task, preservation) = match (eviction.cause, failover.application) {
            _ if !binding.spec.clusters.iter().any(|target| target.name == eviction.cluster) => return Ok(false),
            (Cause::Taint, _) => {
                let mode = failover.cluster.as_ref().map_or(self.evictions.purge_mode, |rules| rules.purge_mode);
                let mode = if mode == ClusterPurgeMode::Directly { PurgeMode::Directly } else { PurgeMode::Gracefully };
                let (reason, producer) = (TAINT_UNTOLERATED.into(), "TaintManager".into());
                let task = GracefulEvictionTask {
                    reason,
                    producer,
                    purge_mode: Some(mode),
                    ..GracefulEvictionTask::default()
                };
                (task, failover.cluster.and_then(|rules| rules.state_preservation))
            }
            (Cause::Application, Some(rules)) if work.is_some_and(is_confirmed) => {
                let is_graceful = matches!(rules.purge_mode, PurgeMode::Gracefully | PurgeMode::Graciously);
                if is_graceful && !self.gates.is_on(Gate::GracefulEviction) {
                    return Err("a graceful purgeMode needs feature gate GracefulEviction".into());
                }
                let scope = if binding.metadata.namespace.is_some() { "" } else { "cluster-" };
                let task = GracefulEvictionTask {
                    reason: APPLICATION_FAILURE.into(),
                    producer: format!("{scope}resource-binding-application-failover-controller"),
                    purge_mode: Some(rules.purge_mode),
                    grace_period_seconds: rules.grace_period_seconds.filter(|_| is_graceful),
                    suppress_deletion: (rules.purge_mode == PurgeMode::Never).then_some(true),
                    ..GracefulEvictionTask::default()
                };
                (task, rules.state_preservation)
            }
            (Cause::Application, _) => return Ok(false),
        };
        if let Some(preservation) = preservation.filter(|_| self.gates.is_on(Gate::StatefulFailoverInjection)) {
            task.preserved_label_state = preserve(&preservation, &work.map(reflected).unwrap_or_default())?;
        }
        task.creation_timestamp = Some(whole_seconds_up(observed.now));
        leave(binding, &eviction.cluster, task);
        Ok(true)
    }

    /// False for a task that someone else made, whose cause is unknown.
    pub(crate) fn cause_has_cleared(
        &self,
        binding: &ResourceBinding,
        task: &GracefulEvictionTask,
        observed: &ObservedState<'_>,
    ) -> bool {
        let Some(cluster) = observed.fleet.get(&task.from_cluster) else { return false };
        let is_healthy =
            |work: &Work| work.is_applied() && work.reported().is_some_and(|it| it.health == Health::Healthy);
        match task.reason.as_str() {
            TAINT_UNTOLERATED => {
                !self.evictions.by_taint || taint_deadline(binding, cluster).is_none_or(|due| due > observed.now)
            }
            APPLICATION_FAILURE => cluster.is_ready() && observed.work_in(&task.from_cluster).is_some_and(is_healthy),
            DRAIN => !cluster.spec.taints.iter().any(|taint| taint.key == keys::TAINT_UNSCHEDULABLE),
            _ => false,
        }
    }

    /// The template with the labels that the last eviction saved, if they are for this cluster.
    pub(crate) fn with_preserved_state(
        &self,
        binding: &ResourceBinding,
        template: &Value,
        cluster: &str,
    ) -> Option<Value> {
        let task = binding.spec.graceful_eviction_tasks.last().filter(|task| !task.preserved_label_state.is_empty())?;
        let ran_there =
            task.reason == APPLICATION_FAILURE && task.clusters_before_failover.iter().any(|it| it == cluster);
        let is_only_target = matches!(&binding.spec.clusters[..], [only] if only.name == cluster);
        let applies =
            self.gates.is_on(Gate::StatefulFailoverInjection) && purge_of(task) == convoy_safe_removal::Purge::Directly;
        (applies && is_only_target && !ran_there).then(|| {
            let mut object = template.clone();
            let state = task.preserved_label_state.iter().map(|(key, value)| (key.clone(), value.as_str().into()));
            convoy_work::render::metadata_map(&mut object, "labels").extend(state);
            object
        })
    }
}

fn preserve(preservation: &StatePreservation, status: &Value) -> Result<Labels, String> {
    let label = |rule: &convoy_api::StatePreservationRule| {
        let value = render_json_path(&rule.json_path, status);
        let explain = |error| format!("statePreservation: {} cannot be read from the status: {error}", rule.json_path);
        Ok((rule.alias_label_name.clone(), value.map_err(explain)?))
    };
    preservation.rules.iter().map(label).collect()
}
