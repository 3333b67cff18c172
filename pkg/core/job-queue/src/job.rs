//! A job as the queue sees it.

use std::sync::Arc;

use convoy_api::{
    BindingSpec, Metadata, ResourceBinding, ResourceList, TargetCluster, TemplateId, Work, fingerprint, keys,
};
use convoy_capacity::{Demand, Detail, pod_owner};
use convoy_interpreter::{has_started, is_queued_by_kueue, pod_controller};
use convoy_planner::{has_run_to_end, is_waiting};
use convoy_work::render::belongs_to_binding;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

/// A job that has made no pod for this long, as when its member refuses it, stops keeping others from its room.
const LONGEST_HOLD: SignedDuration = SignedDuration::from_mins(15);

/// Sorts the oldest job first.
pub(crate) type Age = (Timestamp, i64, TemplateId);

#[derive(Clone, Debug)]
pub struct Job {
    pub id: TemplateId,
    pub binding: Arc<ResourceBinding>,
    /// See [`shape_of`].
    pub shape: Arc<str>,
    pub phase: Phase,
    /// The clusters in which it has not finished.
    pub shares: Vec<Share>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Waiting,
    Placed,
    /// It has been recalled, and its copies have yet to go.
    Leaving,
}

/// What a job has in one cluster.
#[derive(Clone, Debug)]
pub struct Share {
    pub cluster: String,
    /// The kind and name of the object that controls its pods there.
    pub controller: (String, String),
    pub has_started: bool,
    pub(crate) pods: Demand,
    /// What must be counted against the cluster beside the pods on its nodes.
    pub(crate) hold: Option<Demand>,
}

/// Two jobs of the same shape get the same answer from the scheduler, so only the older need be tried.
pub fn shape_of(binding: &ResourceBinding) -> String {
    let (spec, kind) = (&binding.spec, &binding.spec.resource);
    let groups = spec.workload_affinity_groups.as_ref().map(|groups| (groups, &kind.namespace));
    // Requirements name the namespace where a member's ResourceQuotas count, but components never do.
    let quotas = spec.replica_requirements.as_ref().is_none().then_some(&kind.namespace);
    fingerprint(&json!([
        [&kind.api_version, &kind.kind],
        [json!(spec.placement), json!(spec.tenancy), json!(groups), json!(spec.graceful_eviction_tasks)],
        [json!(spec.replicas), json!(spec.replica_requirements), json!(spec.components), json!(spec.indivisible)],
        [json!(spec.schedule_priority), json!(spec.queue.as_ref().map(|it| it.may_preempt)), json!(spec.recall())],
        quotas,
    ]))
}

pub(crate) fn priority_of(spec: &BindingSpec) -> i32 {
    spec.schedule_priority.as_ref().map_or(0, |given| given.priority)
}

pub(crate) fn age_of(spec: &BindingSpec) -> Age {
    let (submitted, sequence) = spec.queue.as_ref().map(|it| (it.submitted, it.sequence)).unwrap_or_default();
    (submitted, sequence, TemplateId::from(&spec.resource))
}

impl Job {
    /// Returns `None` for anything that neither waits in the queue nor has room from it.
    pub fn of(
        binding: Arc<ResourceBinding>,
        works: &[Arc<Work>],
        scheduler_name: &str,
        now: Timestamp,
    ) -> Option<Self> {
        binding.spec.queue.as_ref().filter(|_| !binding.metadata.is_terminating())?;
        if is_waiting(&binding, works, scheduler_name) {
            return Some(Self::waiting(binding));
        }
        let spec = &binding.spec;
        let (phase, targets) =
            spec.recall().map_or((Phase::Placed, &spec.clusters), |it| (Phase::Leaving, &it.clusters));
        let placed =
            binding.status.as_ref().filter(|it| it.scheduler_observed_generation == binding.metadata.generation());
        let placed = placed.and_then(|status| status.last_scheduled_time);
        let is_late = placed.is_some_and(|time| now.duration_since(time) > LONGEST_HOLD);
        let share = |target: &TargetCluster| {
            let work = works.iter().find(|work| work.cluster() == target.name && belongs_to_binding(work));
            let is_over = work.map_or(phase == Phase::Leaving, |work| has_run_to_end(work, &spec.resource));
            (!is_over).then(|| Share::new(spec, target, work.map(Arc::as_ref), is_late && phase == Phase::Placed))
        };
        let shares: Vec<_> = targets.iter().filter_map(share).collect();
        let is_over = shares.is_empty() || binding.metadata.annotation(keys::FINISHED_FOR).is_some();
        (!is_over).then(|| Self { phase, shares, ..Self::waiting(binding) })
    }

    pub(crate) fn waiting(binding: Arc<ResourceBinding>) -> Self {
        let (id, shape) = (TemplateId::from(&binding.spec.resource), shape_of(&binding).into());
        Self { id, shape, binding, phase: Phase::Waiting, shares: Vec::new() }
    }

    /// The job as it will be once its binding has these clusters.
    pub(crate) fn placed_in(&self, targets: &[TargetCluster]) -> Self {
        let shares = targets.iter().map(|target| Share::new(&self.binding.spec, target, None, false)).collect();
        Self { phase: Phase::Placed, shares, ..self.clone() }
    }

    pub fn priority(&self) -> i32 {
        priority_of(&self.binding.spec)
    }

    pub(crate) fn age(&self) -> Age {
        age_of(&self.binding.spec)
    }

    pub(crate) fn is_preemptible(&self) -> bool {
        self.phase == Phase::Placed && self.binding.spec.queue.as_ref().is_some_and(|it| it.preemptible)
    }

    pub(crate) fn may_preempt(&self) -> bool {
        self.binding.spec.queue.as_ref().is_some_and(|it| it.may_preempt)
    }

    /// The requests of all its pods, if it were in one cluster.
    pub(crate) fn needs(&self) -> ResourceList {
        Demand::assumed(&self.binding.spec, self.binding.spec.replicas).requests()
    }

    /// The requests of the pods that it has room for.
    pub(crate) fn usage(&self) -> ResourceList {
        let mut total = ResourceList::new();
        for share in &self.shares {
            convoy_quota::add(&mut total, &share.pods.requests(), 1);
        }
        total
    }
}

impl Share {
    fn new(spec: &BindingSpec, target: &TargetCluster, work: Option<&Work>, is_late: bool) -> Self {
        let kind = &spec.resource;
        let manifest = work.and_then(convoy_api::Work::manifest).unwrap_or_default();
        let status = work.and_then(|work| work.reported()?.status.as_ref()?.parse().ok()).unwrap_or_default();
        let (controller_kind, name) = pod_controller(&kind.kind, &kind.name, &status);
        let has_started = has_started(&kind.api_version, &kind.kind, &status);
        let (wanted, unheard) = if kind.api_version == "batch/v1" {
            pods_of_job(target.replicas, &manifest, &status)
        } else {
            (target.replicas, (!has_started).then_some(target.replicas))
        };
        // Kueue suspends a job until it has admitted it, and the room must still be there then.
        let is_idle = !is_queued_by_kueue(&manifest)
            && (manifest["spec"]["suspend"] == true || is_late && !has_started && !status["active"].is_number());
        let (owner, pods) = (pod_owner(&kind.namespace, controller_kind, name), Demand::assumed(spec, wanted));
        let hold = unheard.filter(|_| !is_idle);
        Self {
            cluster: target.name.clone(),
            controller: (controller_kind.to_owned(), name.to_owned()),
            has_started,
            hold: hold.map(|count| {
                Demand::assumed(spec, count).with(Some(Detail::Placed { owner, pods: pods.clone(), is_sent: true }))
            }),
            pods: if is_idle { pods.emptied() } else { pods },
        }
    }

    /// The assumption that the job has ended here.
    pub(crate) fn ended(&self) -> Demand {
        let owner = pod_owner(self.pods.namespace(), &self.controller.0, &self.controller.1);
        self.pods.emptied().with(Some(Detail::Ended { owner, pods: self.pods.clone() }))
    }
}

/// How many pods a Job is to run at once from now on, and how many of them are not ready. The second is `None` once every
/// pod that it will ever need is ready. Until then, the room that one pod leaves is kept for the next.
fn pods_of_job(share: i32, manifest: &Value, status: &Value) -> (i32, Option<i32>) {
    let count = |value: &Value| value.as_i64().and_then(|count| i32::try_from(count).ok());
    let [active, ready, succeeded] = ["active", "ready", "succeeded"].map(|field| count(&status[field]).unwrap_or(0));
    let left = match count(&manifest["spec"]["completions"]) {
        Some(completions) => completions - succeeded,
        // Without completions, no pod is started once one has succeeded.
        None if succeeded > 0 => active,
        None => share,
    };
    let wanted = share.min(left).max(0);
    (wanted, (left > ready).then_some((wanted - ready).max(0)))
}
