//! Tells from bindings alone which objects need attention, and groups their diagnoses by cause.

use std::collections::BTreeMap;

use convoy_api::{
    AUTHORIZED, AggregatedStatusItem, CONTESTED, Conditions, DRIFTED, Health, INTERPRETED, KIND_SERVED, MOVE_STALLED,
    Metadata, ORDINALS_APPLIED, ResourceBinding, RolloutPhase, RolloutStatus, SCHEDULED, TemplateId,
};
use convoy_interpreter::PodCounts;
use convoy_policy::Claim;
use serde::Serialize;
use serde_json::Value;

use crate::why::{job_trouble, no_hub, wants_every_named_cluster};
use crate::{Diagnosis, Finding, HubSnapshot, Next, State, cluster_concerns};

pub fn reports_of(binding: &ResourceBinding) -> &[AggregatedStatusItem] {
    binding.status.as_ref().map_or(&[], |status| &status.aggregated_status)
}

/// Whether the object counts replicas, although it may have none now.
pub fn has_replicas(binding: &ResourceBinding) -> bool {
    let kind = &binding.spec.resource;
    binding.spec.is_counted() || PodCounts::of(&kind.api_version, &kind.kind, &Value::Null).ready.is_some()
}

/// A problem with the object as a whole, as opposed to one in a single cluster.
pub fn problem_of(binding: &ResourceBinding) -> Option<&str> {
    if convoy_planner::is_released(binding) {
        return Some("It has lost its policy, so its copies get no edits");
    }
    let conditions = &binding.status.as_ref()?.conditions;
    if binding.spec.placement.is_some() && binding.spec.clusters.is_empty() && conditions.find(SCHEDULED).is_none() {
        return Some("No scheduler has placed it");
    }
    let bad = [
        (INTERPRETED, false),
        (AUTHORIZED, false),
        (SCHEDULED, false),
        (KIND_SERVED, false),
        (ORDINALS_APPLIED, false),
    ];
    let bad = bad.into_iter().chain([MOVE_STALLED, DRIFTED, CONTESTED].map(|kind| (kind, true)));
    let mut found = bad.filter_map(|(kind, holds)| conditions.find(kind).filter(|it| it.is_true() == holds));
    let is_harmless = |it: &convoy_api::Condition| {
        it.reason == "PolicyIgnored" || it.kind == KIND_SERVED && !wants_every_named_cluster(&binding.spec)
    };
    found.find(|it| !is_harmless(it)).map(|it| it.message.as_str())
}

/// What a report says against a Job, whose health says nothing.
pub fn trouble_of_job(binding: &ResourceBinding, report: &AggregatedStatusItem) -> Option<Finding> {
    let kind = Some(&binding.spec.resource).filter(|kind| kind.kind == "Job")?;
    let status = report.status.as_ref().and_then(|status| status.parse().ok()).unwrap_or_default();
    job_trouble(&kind.api_version, &kind.kind, &status)
}

fn is_well(binding: &ResourceBinding, report: &AggregatedStatusItem) -> bool {
    report.applied && report.health == Health::Healthy && trouble_of_job(binding, report).is_none()
}

pub fn is_troubled(binding: &ResourceBinding) -> bool {
    problem_of(binding).is_some() || reports_of(binding).iter().any(|report| !is_well(binding, report))
}

/// The first revision of an object passes no stage, so its rollout is complete whatever became of it.
pub fn has_never_started(rollout: &RolloutStatus, binding: &ResourceBinding) -> bool {
    let (kind, reports) = (&binding.spec.resource, reports_of(binding));
    let runs = |report: &AggregatedStatusItem| {
        let status = report.status.as_ref().and_then(|status| status.parse().ok()).unwrap_or_default();
        is_well(binding, report) || PodCounts::of(&kind.api_version, &kind.kind, &status).ready > Some(0)
    };
    rollout.phase == RolloutPhase::Complete
        && rollout.revisions.len() == 1
        && is_troubled(binding)
        && !reports.iter().any(runs)
}

impl HubSnapshot {
    /// The objects of a namespace, or of all, whose binding or rollout calls for a closer look.
    pub fn suspects(&self, namespace: &str) -> Vec<&TemplateId> {
        let is_suspect = |id: &TemplateId, binding: &ResourceBinding| {
            let is_under_way = |it: &RolloutStatus| it.phase != RolloutPhase::Complete || !it.pending.is_empty();
            let policy =
                Claim::on(&binding.metadata).and_then(|claim| self.policies.get(&(claim.namespace, claim.name)));
            let propagating = policy.and_then(|it| it.status.as_ref()?.conditions.find("Propagating"));
            is_troubled(binding)
                || propagating.is_some_and(|it| !it.is_true() && it.message.starts_with(&format!("{id}: ")))
                // Only its member knows whether the pods of its runs start.
                || id.kind == "CronJob"
                || binding.status.as_ref().is_none_or(|status| !status.held_copies.is_empty())
                || self.own_rollout(id).and_then(|rollout| rollout.status.as_ref()).is_some_and(is_under_way)
        };
        let within = self.bindings.iter().filter(|(id, _)| namespace.is_empty() || id.namespace == namespace);
        let live = within.filter(|(_, binding)| !binding.metadata.is_terminating());
        live.filter(|(id, binding)| is_suspect(id, binding)).map(|(id, _)| id).collect()
    }
}

/// All that needs attention, worst first.
#[derive(Default, Serialize)]
pub struct Attention {
    pub groups: Vec<CauseGroup>,
}

#[derive(Serialize)]
pub struct CauseGroup {
    pub reason: &'static str,
    pub state: State,
    pub items: Vec<Affected>,
}

#[derive(Serialize)]
pub struct Affected {
    pub object: TemplateId,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<Next>,
}

impl Attention {
    /// `unexamined` are the suspects that have no diagnosis. `invocation` is as for [`Diagnosis::invoke_as`].
    pub fn of(snapshot: &HubSnapshot, diagnoses: Vec<Diagnosis>, unexamined: &[TemplateId], invocation: &str) -> Self {
        let named = |kind: &str, name: &str| TemplateId::new("cluster.karmada.io/v1alpha1", kind, "", name);
        let mut found = Vec::from_iter(snapshot.is_hub_down.then(|| (named("Hub", "convoy"), no_hub())));
        for (name, cluster) in &snapshot.clusters {
            found.extend(cluster_concerns(cluster).into_iter().map(|concern| (named("Cluster", name), concern)));
        }
        found.extend(diagnoses.into_iter().filter(|it| !it.healthy).filter_map(|it| Some((it.id(), it.cause?))));
        found.extend(unexamined.iter().map(|id| {
            let problem = snapshot.bindings.get(id).and_then(|binding| problem_of(binding));
            (id.clone(), Finding::new(State::Waiting, "NotExamined", problem.unwrap_or("ask `convoyctl why` about it")))
        }));
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (object, mut finding) in found {
            finding.invoke_as(invocation);
            let order = (finding.reason != "HubDown", std::cmp::Reverse(finding.state), finding.reason);
            groups.entry(order).or_default().push(Affected { object, message: finding.message, next: finding.next });
        }
        let groups = groups.into_iter().map(|((_, state, reason), items)| CauseGroup { reason, state: state.0, items });
        Self { groups: groups.collect() }
    }
}
