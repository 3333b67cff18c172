//! Follows one stored object from its policy to the members.

mod members;
mod moves;
mod placement;
mod policy;
mod rollouts;

use std::sync::Arc;

use convoy_api::{Metadata, ResourceBinding, TemplateId};
use convoy_planner::{Planner, Template};
use convoy_scheduler::Fleet;
use jiff::Timestamp;
use serde::Serialize;

pub(crate) use self::placement::not_scheduled_here;
use crate::index::Index;
use crate::snapshot::is_namespace;
use crate::{ClusterReason, HubSnapshot};

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// Nothing blocks it, and every copy is applied and healthy.
    pub healthy: bool,
    /// The findings, in the order policy, placement, rollout, members.
    pub findings: Vec<Finding>,
    /// How each cluster stands if the object were scheduled now.
    pub clusters: Vec<ClusterReason>,
    /// How the free replicas in `clusters` were counted: `accurate` if node by node, and `general` if some come from a
    /// cluster's totals.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimate: Option<&'static str>,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub stage: Stage,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    pub state: State,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Stage {
    Policy,
    Placement,
    Rollout,
    Member,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum State {
    Ok,
    /// Worth knowing, but no obstacle.
    Note,
    /// The object is waiting for something that should happen with no help.
    Waiting,
    Blocked,
}

impl Diagnosis {
    fn add(&mut self, step: Stage, state: State, message: impl Into<String>) {
        self.findings.push(Finding { stage: step, cluster: None, state, message: message.into() });
    }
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
    let mut diagnosis = Diagnosis {
        api_version: template.reference.api_version.clone(),
        kind: id.kind.clone(),
        namespace: id.namespace.clone(),
        name: id.name.clone(),
        ..Diagnosis::default()
    };
    case.examine_policy(&mut diagnosis);
    case.examine_placement(&mut diagnosis);
    case.examine_evictions(&mut diagnosis);
    case.examine_rollouts(&mut diagnosis);
    case.examine_members(&mut diagnosis);
    diagnosis.healthy = diagnosis.findings.iter().all(|finding| matches!(finding.state, State::Ok | State::Note));
    Some(diagnosis)
}
