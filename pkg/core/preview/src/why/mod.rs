//! Follows one stored object from its policy into the members, and picks the root cause of what holds it up.

mod clusters;
mod finding;
mod members;
mod moves;
mod placement;
mod pods;
mod policy;
mod refusals;
mod rollouts;

use std::sync::Arc;

use convoy_api::{Metadata, ResourceBinding, TemplateId};
use convoy_planner::{Planner, Template};
use convoy_policy::Claim;
use convoy_scheduler::Fleet;
use jiff::Timestamp;
use serde::Serialize;

pub use self::clusters::cluster_concerns;
pub use self::finding::{Finding, Next, Stage, State, shell_words};
use self::finding::{PROGRAM, command, command_on, id_of};
pub use self::members::clusters_to_look_into;
pub(crate) use self::members::job_trouble;
pub(crate) use self::placement::not_scheduled_here;
pub use self::pods::MemberView;
pub(crate) use self::refusals::wants_every_named_cluster;
use crate::index::Index;
use crate::snapshot::is_namespace;
use crate::{ClusterReason, HubSnapshot};

const MOST_CLUSTERS_NAMED: usize = 3;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// Nothing blocks it, and every copy is applied and healthy.
    pub healthy: bool,
    /// The finding that explains the others. For a healthy object, a likely mistake that holds nothing up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Finding>,
    /// The findings, in the order hub, policy, placement, rollout, members.
    pub findings: Vec<Finding>,
    /// How each cluster stands if the object were scheduled now. Those that its policy does not ask for come last.
    pub clusters: Vec<ClusterReason>,
    /// The shares in `clusters` count replicas.
    pub has_replicas: bool,
    /// How the free replicas in `clusters` were counted: `accurate` if node by node, and `general` if some come from a
    /// cluster's totals.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimate: Option<&'static str>,
}

impl Diagnosis {
    fn of(api_version: &str, id: &TemplateId) -> Self {
        let TemplateId { kind, namespace, name, .. } = id.clone();
        Self { api_version: api_version.to_owned(), kind, namespace, name, ..Self::default() }
    }

    /// For a user who can read nothing more of the object while no hub process runs.
    pub fn without_hub(api_version: &str, id: &TemplateId) -> Self {
        let mut diagnosis = Self { findings: vec![no_hub()], ..Self::of(api_version, id) };
        diagnosis.conclude();
        diagnosis
    }

    pub fn id(&self) -> TemplateId {
        TemplateId::new(&self.api_version, &self.kind, &self.namespace, &self.name)
    }

    fn add(&mut self, stage: Stage, finding: Finding) {
        self.findings.push(finding.at(stage));
    }

    fn conclude(&mut self) {
        self.healthy = self.findings.iter().all(|finding| finding.state <= State::Note);
        let troubles = self.findings.iter().filter(|finding| !finding.reason.is_empty());
        let root = troubles.min_by_key(|it| (it.stage != Stage::Hub, std::cmp::Reverse(it.state), it.is_symptom));
        self.cause = root.map(|root| {
            let alike = self.findings.iter().filter(|other| other.message == root.message);
            let mut clusters: Vec<_> = alike.filter_map(|it| it.cluster.clone()).collect();
            if let Some(rest) = clusters.len().checked_sub(MOST_CLUSTERS_NAMED).filter(|rest| *rest > 0) {
                clusters.splice(MOST_CLUSTERS_NAMED.., [format!("{rest} more")]);
            }
            let message = match &clusters[..] {
                [] => root.message.clone(),
                [only] => format!("in {only}, {}", root.message),
                [most @ .., last] => format!("in {} and {last}, {}", most.join(", "), root.message),
            };
            Finding { message, ..root.clone() }
        });
    }

    /// Makes each command start with `invocation`, which is the program and the flags that name the hub.
    pub fn invoke_as(&mut self, invocation: &str) {
        for finding in self.findings.iter_mut().chain(&mut self.cause) {
            finding.invoke_as(invocation);
        }
    }
}

impl Finding {
    pub(crate) fn invoke_as(&mut self, invocation: &str) {
        if let Some(command) = self.next.as_mut().and_then(|next| next.command.as_mut()) {
            command.replace_range(..PROGRAM.len(), invocation);
        }
    }
}

pub(crate) fn no_hub() -> Finding {
    let message = "no hub process is running, so nothing is delivered and all that the hub shows may be out of date";
    let advice = "start `convoy hub`, or find out why its pods are down. This checks the rest";
    Finding::blocked("HubDown", message).next(advice, command(&["doctor"])).at(Stage::Hub)
}

/// What is known of the object.
struct Case<'a> {
    planner: &'a Planner,
    snapshot: &'a HubSnapshot,
    id: &'a TemplateId,
    template: &'a Template,
    binding: Option<&'a ResourceBinding>,
    parents: Vec<Arc<ResourceBinding>>,
    goes_everywhere: bool,
    fleet: Fleet,
    now: Timestamp,
}

impl Case<'_> {
    fn policy(&self) -> Option<TemplateId> {
        Claim::on(&self.binding?.metadata).as_ref().map(id_of)
    }

    fn edit_policy(&self) -> Option<String> {
        Some(command_on("edit", &self.policy()?, &[]))
    }

    fn patch_policy(&self, spec: &serde_json::Value) -> Option<String> {
        let patch = serde_json::json!({"spec": spec}).to_string();
        Some(command_on("patch", &self.policy()?, &["--type", "merge", "-p", &patch]))
    }

    /// The hub's events about the object say what it has tried.
    fn describe(&self) -> String {
        command_on("describe", self.id, &[])
    }

    /// For a step that the hub takes by itself within moments.
    fn under_way(&self, message: impl Into<String>) -> Finding {
        let advice = "wait a moment. If it lasts, see the object's events";
        Finding::waiting("UnderWay", message).symptom().next(advice, self.describe())
    }
}

/// Returns `None` if the snapshot has no such template.
pub fn diagnose(planner: &Planner, snapshot: &HubSnapshot, id: &TemplateId, now: Timestamp) -> Option<Diagnosis> {
    let template = &snapshot.templates.get(id)?.template;
    let case = Case {
        planner,
        snapshot,
        id,
        template,
        binding: snapshot.bindings.get(id).map(Arc::as_ref),
        parents: Index::by_dependency(&snapshot.bindings).parents_of(id, template.meta.labels()),
        goes_everywhere: is_namespace(id) && planner.scope.copies_namespace(&template.meta),
        fleet: snapshot.clusters.values().cloned().collect(),
        now,
    };
    let mut diagnosis = Diagnosis::of(&template.reference.api_version, id);
    diagnosis.has_replicas = case.binding.is_some_and(crate::has_replicas);
    diagnosis.findings.extend(snapshot.is_hub_down.then(no_hub));
    case.examine_policy(&mut diagnosis);
    case.examine_placement(&mut diagnosis);
    case.examine_evictions(&mut diagnosis);
    case.examine_rollouts(&mut diagnosis);
    case.examine_members(&mut diagnosis);
    diagnosis.conclude();
    Some(diagnosis)
}
