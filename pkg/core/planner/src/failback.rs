//! Returns a binding to the preferred clusters that it left, or never got, while they were unavailable.
//!
//! Failback only changes the binding's clusters, and safe removal then makes the move. Each outage allows one return. A
//! cluster that fails again soon after a return must stay healthy for twice as long before the next.

use std::collections::BTreeMap;

use convoy_api::{Cluster, Metadata, READY, ResourceBinding, TargetCluster, keys, whole_seconds, whole_seconds_up};
use convoy_features::Gate;
use convoy_scheduler::{Fleet, Request, Scheduled, is_in_affinity};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Planner, ScheduleInputs};

/// The wait grows to 64 times `healthySeconds`.
const MOST_DOUBLINGS: u32 = 6;
/// A return counts as successful once it has lasted this long, and also four times as long as it was waited for.
const SHORTEST_STAY: SignedDuration = SignedDuration::from_hours(1);
/// No event announces that a cluster which was too full to return to has capacity again, so it is checked this often.
const RETRY: SignedDuration = SignedDuration::from_mins(1);

/// Stored in [`keys::FAILBACK`].
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record {
    /// The clusters to return to, each with the time since which it has been available again.
    awaited: BTreeMap<String, Option<Timestamp>>,
    relapses: u32,
    returned_at: Option<Timestamp>,
}

/// A cluster that a binding is to return to. Its time is unset while the cluster is unavailable.
pub struct FailbackCandidate {
    pub cluster: String,
    pub due: Option<Timestamp>,
}

/// A binding's placement at the start of a reconcile.
#[derive(PartialEq)]
pub(crate) struct Before {
    clusters: Vec<TargetCluster>,
    term: Option<String>,
}

impl Before {
    pub fn of(binding: &ResourceBinding) -> Self {
        Self {
            clusters: binding.spec.clusters.clone(),
            term: binding.metadata.annotation(keys::AFFINITY_IN_USE).map(str::to_owned),
        }
    }
}

/// Whether the cluster is Ready, and has no taint or other state that keeps the binding out.
pub(crate) fn is_sound(binding: &ResourceBinding, cluster: &Cluster) -> bool {
    let tolerations = binding.spec.placement.as_ref().map_or(&[][..], |it| &it.cluster_tolerations);
    let is_borne = |taint| tolerations.iter().any(|it| it.tolerates(taint) && it.toleration_seconds.is_none());
    cluster.is_ready()
        && cluster.spec.taints.iter().all(is_borne)
        && binding.spec.graceful_eviction_tasks.iter().all(|task| task.from_cluster != cluster.metadata.name())
}

fn record_of(binding: &ResourceBinding) -> Option<Record> {
    serde_json::from_str(binding.metadata.annotation(keys::FAILBACK)?).ok()
}

pub(crate) fn last_return(binding: &ResourceBinding) -> Option<Timestamp> {
    record_of(binding)?.returned_at
}

fn share(clusters: &[TargetCluster], name: &str) -> Option<i32> {
    clusters.iter().find(|target| target.name == name).map(|target| target.replicas)
}

impl Planner {
    /// Returns `None` if failback does not apply. It never applies to a Job, which would only start again.
    fn recovery_time(&self, binding: &ResourceBinding, relapses: u32) -> Option<SignedDuration> {
        let (failback, kind) = (binding.spec.failover.as_ref()?.failback.as_ref()?, &binding.spec.resource);
        let applies = self.gates.is_on(Gate::SafeRemoval)
            && (kind.api_version.as_str(), kind.kind.as_str()) != ("batch/v1", "Job");
        applies.then(|| SignedDuration::from_secs(i64::from(failback.healthy_seconds) << relapses.min(MOST_DOUBLINGS)))
    }

    pub fn awaited(&self, binding: &ResourceBinding, fleet: &Fleet) -> Vec<FailbackCandidate> {
        let Some(record) = record_of(binding) else { return Vec::new() };
        let Some(wait) = self.recovery_time(binding, record.relapses) else { return Vec::new() };
        let due = |name: &str, since: Option<Timestamp>| {
            let cluster = fleet.get(name).filter(|cluster| is_sound(binding, cluster))?;
            // The cluster may have failed and recovered while no hub was running.
            since?.max(cluster.condition(READY)?.last_transition_time).checked_add(wait).ok()
        };
        record
            .awaited
            .into_iter()
            .map(|(cluster, since)| FailbackCandidate { due: due(&cluster, since), cluster })
            .collect()
    }

    /// Returns when the binding must be reconciled again, even if nothing changes.
    pub fn next_failback(&self, binding: &ResourceBinding, fleet: &Fleet, now: Timestamp) -> Option<Timestamp> {
        let times = self.awaited(binding, fleet).into_iter().filter_map(|awaited| awaited.due);
        times.filter_map(|due| if due > now { Some(due) } else { now.checked_add(RETRY).ok() }).min()
    }

    pub(crate) fn due_clusters(&self, binding: &ResourceBinding, inputs: &ScheduleInputs<'_>) -> Vec<String> {
        let awaited = self.awaited(binding, inputs.fleet).into_iter();
        awaited.filter(|it| it.due.is_some_and(|due| due <= inputs.now)).map(|it| it.cluster).collect()
    }

    /// Returns a new placement from the first affinity term, if that gives more replicas to a cluster whose wait is
    /// over.
    pub(crate) fn homecoming(&self, binding: &ResourceBinding, inputs: &ScheduleInputs<'_>) -> Option<Scheduled> {
        let (due, had) = (self.due_clusters(binding, inputs), &binding.spec.clusters);
        let settled_by = inputs.now.checked_sub(self.recovery_time(binding, 0).filter(|_| !due.is_empty())?).ok()?;
        let awaited = record_of(binding)?.awaited;
        let may_gain = |cluster: &Cluster| {
            let (name, ready) = (cluster.metadata.name(), cluster.condition(READY));
            let is_steady = is_sound(binding, cluster) && ready.is_some_and(|it| it.last_transition_time <= settled_by);
            due.iter().any(|it| it == name) || is_steady && !awaited.contains_key(name)
        };
        let usable = inputs.fleet.clusters().filter(|it| may_gain(it) || share(had, it.metadata.name()).is_some());
        let fleet: Fleet = usable.cloned().collect();
        let request = Request { fleet: &fleet, affinity_in_use: "", fresh: true, ..self.request(binding, inputs) };
        let result = convoy_scheduler::outcome(&request).ok()?;
        let gainers = || result.clusters.iter().filter(|it| Some(it.replicas) > share(had, &it.name));
        let is_safe = gainers().all(|it| fleet.get(&it.name).is_some_and(|cluster| may_gain(cluster)));
        (is_safe && gainers().any(|it| due.contains(&it.name))).then_some(result)
    }

    /// Brings the record up to date, after the clusters were decided anew or left as they were `before`.
    pub(crate) fn note_for_failback(
        &self,
        binding: &mut ResourceBinding,
        before: &Before,
        has_returned: bool,
        inputs: &ScheduleInputs<'_>,
    ) {
        let stored = record_of(binding);
        let Some(wait) = self.recovery_time(binding, stored.as_ref().map_or(0, |record| record.relapses)) else {
            return binding.metadata.set_annotation(keys::FAILBACK, None);
        };
        // The binding may have failed over before failback was turned on.
        let is_late = stored.is_none() && (!before.clusters.is_empty() || before.term.is_some());
        let (mut record, spec, now) = (stored.unwrap_or_default(), &binding.spec, inputs.now);
        // An eviction that is called off takes its replicas back, perhaps from this very cluster.
        let is_final =
            |name: &&String| spec.graceful_eviction_tasks.is_empty() && share(&spec.clusters, name).is_some();
        for name in self.due_clusters(binding, inputs).iter().filter(is_final) {
            record.awaited.remove(name);
        }
        if has_returned {
            record.returned_at = Some(whole_seconds(now));
        }
        let is_decided = *before != Before::of(binding);
        let earlier = std::mem::take(&mut record.awaited);
        for cluster in inputs.fleet.clusters().filter(|cluster| is_in_affinity(spec, cluster)) {
            let (name, is_fit) = (cluster.metadata.name(), is_sound(binding, cluster));
            let is_evicted = spec.graceful_eviction_tasks.iter().any(|task| task.from_cluster == name);
            let is_missed = is_evicted || !is_fit && is_decided || is_late && share(&spec.clusters, name).is_none();
            if is_evicted && let Some(returned) = record.returned_at.take() {
                let has_held = now.duration_since(returned) > SHORTEST_STAY.max(wait * 4);
                record.relapses = if has_held { 0 } else { (record.relapses + 1).min(MOST_DOUBLINGS) };
            }
            if let Some(since) = earlier.get(name).copied().or(is_missed.then_some(None)) {
                record.awaited.insert(name.to_owned(), is_fit.then(|| since.unwrap_or(whole_seconds_up(now))));
            }
        }
        binding.metadata.set_annotation(keys::FAILBACK, serde_json::to_string(&record).ok().as_deref());
    }
}
