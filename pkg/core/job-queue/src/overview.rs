//! The queue as a user sees it, worked out from the stored bindings.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::sync::Arc;

use convoy_api::{
    Cluster, Conditions, Metadata, Quantity, RecallCause, ResourceBinding, ResourceList, SCHEDULED, TargetCluster,
    TemplateId, Tenant, keys,
};
use convoy_capacity::{Demand, Resource};
use convoy_interpreter::{has_finished, has_started};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use crate::job::{age_of, priority_of};
use crate::shares::{capacity_of, weighted_share};

#[derive(Debug, Serialize)]
pub struct Overview {
    /// Those that have room come first, and then the others in the order of their turns.
    pub jobs: Vec<JobRow>,
    pub devices: Vec<DeviceUse>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct JobRow {
    pub id: TemplateId,
    pub state: JobState,
    /// Counts from 1, among the waiting jobs.
    pub place: Option<usize>,
    pub priority: i32,
    pub preemptible: bool,
    pub submitted: Timestamp,
    /// The sum over its pods.
    pub requests: ResourceList,
    pub clusters: Vec<String>,
    pub waits_for: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum JobState {
    Waiting,
    /// It has been placed, and none of its pods has run yet.
    Starting,
    Running,
}

/// One extended resource, such as a kind of GPU, in one cluster.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DeviceUse {
    pub cluster: String,
    pub resource: String,
    pub used: i64,
    pub free: i64,
    pub grows_to: Option<i64>,
}

impl Overview {
    pub fn of(bindings: &[Arc<ResourceBinding>], clusters: &[Arc<Cluster>], tenants: &[Arc<Tenant>]) -> Self {
        let mut queued: Vec<_> =
            bindings.iter().filter(|it| it.spec.queue.is_some() && !it.metadata.is_terminating()).collect();
        queued.sort_by_cached_key(|binding| (Reverse(priority_of(&binding.spec)), age_of(&binding.spec)));
        let rows = queued.into_iter().filter_map(|binding| JobRow::of(binding));
        let (waiting, mut jobs): (Vec<_>, Vec<_>) = rows.partition(|row| row.state == JobState::Waiting);
        let mut weights = HashMap::new();
        for tenant in tenants {
            let namespaces = tenant.status.iter().flat_map(|status| &status.namespaces);
            weights.extend(namespaces.map(|namespace| (namespace.as_str(), tenant.spec.weight.unwrap_or(1))));
        }
        let capacity = capacity_of(clusters.iter().map(Arc::as_ref));
        let share = |namespace: &str, usage: Option<&ResourceList>| {
            weighted_share(usage, &capacity, weights.get(namespace).copied().unwrap_or(1))
        };
        jobs.extend(in_turns(waiting, &jobs, share));
        let mut devices: Vec<_> = clusters.iter().flat_map(|cluster| DeviceUse::all_in(cluster)).collect();
        devices.sort_by(|a, b| (&a.cluster, &a.resource).cmp(&(&b.cluster, &b.resource)));
        Self { jobs, devices }
    }
}

/// Orders the `waiting` jobs, which are sorted by priority and age, as they would go if each fitted in its turn.
fn in_turns(
    waiting: Vec<JobRow>,
    placed: &[JobRow],
    share: impl Fn(&str, Option<&ResourceList>) -> i128,
) -> Vec<JobRow> {
    let (mut usage, mut lanes) = (HashMap::<String, ResourceList>::new(), BTreeMap::<_, Vec<_>>::new());
    for row in placed {
        convoy_quota::add(usage.entry(row.id.namespace.clone()).or_default(), &row.requests, 1);
    }
    for (index, row) in waiting.into_iter().enumerate().rev() {
        lanes.entry(row.id.namespace.clone()).or_default().push((index, row));
    }
    let turn = |lane: &[(usize, JobRow)], usage: &HashMap<String, ResourceList>| {
        let (index, JobRow { id, priority, .. }) = lane.last()?;
        Some(Reverse((
            Reverse(*priority),
            share(&id.namespace, usage.get(&id.namespace)),
            *index,
            id.namespace.clone(),
        )))
    };
    let (mut turns, mut ordered): (BinaryHeap<_>, _) =
        (lanes.values().filter_map(|it| turn(it, &usage)).collect(), Vec::new());
    while let Some(Reverse((.., namespace))) = turns.pop()
        && let Some(lane) = lanes.get_mut(&namespace)
        && let Some((_, row)) = lane.pop()
    {
        convoy_quota::add(usage.entry(namespace).or_default(), &row.requests, 1);
        ordered.push(JobRow { place: Some(ordered.len() + 1), ..row });
        turns.extend(turn(lane, &usage));
    }
    ordered
}

impl JobRow {
    /// Returns `None` for a job that has finished.
    fn of(binding: &ResourceBinding) -> Option<Self> {
        let (spec, kind, status) = (&binding.spec, &binding.spec.resource, binding.status.as_ref());
        let queue = spec.queue.as_ref().filter(|_| binding.metadata.annotation(keys::FINISHED_FOR).is_none())?;
        let reported = |target: &TargetCluster| -> Value {
            let report = status.and_then(|it| it.aggregated_status.iter().find(|it| it.cluster_name == target.name));
            report.and_then(|report| report.status.as_ref()?.parse().ok()).unwrap_or_default()
        };
        let mut running: Vec<_> = spec.clusters.iter().map(|target| (target, reported(target))).collect();
        running.retain(|(_, status)| !has_finished(&kind.api_version, &kind.kind, status));
        let state = match running.iter().any(|(_, status)| has_started(&kind.api_version, &kind.kind, status)) {
            _ if spec.clusters.is_empty() => JobState::Waiting,
            _ if running.is_empty() => return None,
            true => JobState::Running,
            false => JobState::Starting,
        };
        let mut requests = ResourceList::new();
        let shares = running.iter().map(|(target, _)| target.replicas);
        for replicas in shares.chain(running.is_empty().then_some(spec.replicas)) {
            convoy_quota::add(&mut requests, &Demand::assumed(spec, replicas).requests(), 1);
        }
        let refusal = status.and_then(|status| status.conditions.find(SCHEDULED)).filter(|it| !it.is_true());
        let recalled = spec.recall().map(|recall| match recall.cause {
            RecallCause::Preempted => format!(" It was preempted at {}.", recall.time),
            RecallCause::Unschedulable => {
                format!(" It was taken back at {}, because no node took its pods.", recall.time)
            }
        });
        // The scheduler's own words come first in the message, and their numbers are from when the job arrived.
        let cause =
            refusal.map_or("It has yet to be tried.", |it| &it.message[it.message.find("It waits").unwrap_or(0)..]);
        Some(Self {
            id: TemplateId::from(kind),
            state,
            place: None,
            priority: priority_of(spec),
            preemptible: queue.preemptible,
            submitted: queue.submitted,
            requests,
            clusters: running.iter().map(|(target, _)| target.name.clone()).collect(),
            waits_for: (state == JobState::Waiting).then(|| format!("{cause}{}", recalled.unwrap_or_default())),
        })
    }
}

impl DeviceUse {
    fn all_in(cluster: &Cluster) -> Vec<Self> {
        let summary = cluster.status.as_ref().and_then(|status| status.resource_summary.clone()).unwrap_or_default();
        let most = &cluster.spec.max_capacity;
        let mut resources = summary.allocatable.clone();
        resources.extend(most.clone());
        let row = |resource: String| {
            let [all, used, grows_to] = [&summary.allocatable, &summary.allocated, most]
                .map(|it| it.get(&resource).copied().map(Quantity::units));
            let (cluster, used) = (cluster.metadata.name().to_owned(), used.unwrap_or(0));
            Self { cluster, resource, used, free: (all.unwrap_or(0) - used).max(0), grows_to }
        };
        resources.into_keys().filter(|resource| Resource::named(resource).is_extended()).map(row).collect()
    }
}
