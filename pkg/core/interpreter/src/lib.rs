//! The resource interpreter. For an object of any kind, it finds the replicas, health, status and dependencies, and the
//! fields that a member owns.
//!
//! Objects are JSON with an `apiVersion` and a `kind`. A *template* is the object on the hub, *desired* is the manifest
//! for one member, and *observed* is the object as that member has it.
//!
//! Each operation on a kind is handled by the first of these sources that defines it: a customization, a webhook, a
//! bundled script, a native rule, and last the kind's `scale` subresource or the usual conventions. If that source fails,
//! the operation fails, and later sources are not tried.

mod answer;
mod configuration;
mod native;
mod pod_counts;
mod question;
mod scale;
mod script;
#[cfg(test)]
mod tests;
pub mod thirdparty;
mod webhook;

use std::sync::Arc;

use convoy_api::{
    AggregatedStatusItem, Component, DependentObjectReference, Health, InterpreterOperation as Operation,
    ReplicaRequirements, TemplateId, keys,
};
use jiff::Timestamp;
use parking_lot::{RwLock, RwLockUpgradableReadGuard};
use serde_json::Value;

use answer::Response;
pub use configuration::{Affected, Configuration};
use configuration::{Source, Sources};
pub use native::conventions::fault as convention_fault;
use native::{Reports, Rules};
pub use native::{
    expires, has_finished, has_started, is_batch, is_indexed_job, is_queued_by_kueue, other_manager, pod_controller,
    prune, reflect_rollout_in_status, runs_once, status_while_waiting,
};
pub use pod_counts::PodCounts;
use question::{Request, kind_of, status_items};
pub use scale::Scale;
pub use script::check_script;
pub use webhook::WebhookTransport;

/// The API groups with a dot in their name whose statuses Kubernetes or Convoy writes on the hub.
const HUB_GROUPS: [&str; 9] = [
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "certificates.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "multicluster.x-k8s.io",
    "networking.k8s.io",
    "resource.k8s.io",
    "storage.k8s.io",
];

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{object}: {field}: {problem}; correct that field")]
    Malformed { object: Box<TemplateId>, field: String, problem: String },
    #[error("the status from cluster {cluster} cannot be read: {source}")]
    UnreadableStatus { cluster: String, source: serde_json::Error },
    /// A script failed. `problem` starts with the line number, if it is known.
    #[error("{origin}: {}: {problem}", operation.function())]
    Script { origin: String, operation: Operation, problem: String },
    #[error("interpreter webhook {name}: {operation}: {problem}")]
    Webhook { name: String, operation: Operation, problem: String },
}

impl Error {
    /// Whether the object itself is at fault, so that trying again is pointless until it is edited. A script or a
    /// webhook may only have timed out.
    pub fn needs_edit(&self) -> bool {
        matches!(self, Self::Malformed { .. })
    }

    fn malformed(object: &Value, pointer: &str, problem: &impl ToString) -> Self {
        let field = pointer.trim_start_matches('/').replace('/', ".");
        Self::Malformed { object: Box::new(TemplateId::of(object)), field, problem: problem.to_string() }
    }
}

/// How many pods a workload wants, and what each needs.
#[derive(Clone, Debug, PartialEq)]
pub struct Replicas {
    pub count: i32,
    /// Absent if the pods request nothing and may run on any node.
    pub requirements: Option<ReplicaRequirements>,
}

/// Runs the interpreter operations on objects. The default has only the bundled scripts and the native rules.
#[derive(Default)]
pub struct Interpreter {
    sources: RwLock<Arc<Sources>>,
}

impl std::fmt::Debug for Interpreter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Interpreter").finish_non_exhaustive()
    }
}

impl Interpreter {
    /// Replaces the configuration for later calls. A script that does not compile is accepted here, and fails each call
    /// that uses it.
    pub fn configure(&self, configuration: Configuration) -> Affected {
        let current = self.sources.upgradable_read();
        let sources = Sources::new(configuration, &current);
        let affected = sources.changes_from(&current);
        *RwLockUpgradableReadGuard::upgrade(current) = Arc::new(sources);
        affected
    }

    /// Whether a call for this kind may block, on Lua or on a webhook.
    pub fn is_external(&self, api_version: &str, kind: &str) -> bool {
        let sources = self.sources();
        Operation::ALL.into_iter().any(|operation| sources.has(api_version, kind, operation))
    }

    /// Whether the kind's replicas come from its `scale` subresource.
    pub fn counts_by_scale(&self, api_version: &str, kind: &str) -> bool {
        self.sources().counting_scale(api_version, kind).is_some()
    }

    /// `None` for a kind that is not a workload.
    pub fn replicas(&self, template: &Value) -> Result<Option<Replicas>, Error> {
        let sources = self.sources();
        let (api_version, kind) = kind_of(template);
        let request = Request::about(template, Operation::InterpretReplica);
        match (ask(&sources, &request, Response::replicas)?.pop(), sources.scale(api_version, kind)) {
            (Some(replicas), _) => Ok(Some(replicas)),
            (None, Some(scale)) => scale.replicas(template),
            (None, None) => Rules::of(template).replicas(template),
        }
    }

    /// The pod templates of a workload that has several. `None` if no script or webhook defines InterpretComponent for
    /// the kind.
    pub fn components(&self, template: &Value) -> Result<Option<Vec<Component>>, Error> {
        let request = Request::about(template, Operation::InterpretComponent);
        Ok(ask(&self.sources(), &request, Response::components)?.pop())
    }

    /// Sets the object's replica count. Does nothing for a kind whose replicas cannot be set.
    pub fn revise_replicas(&self, object: &mut Value, replicas: i32) -> Result<(), Error> {
        let sources = self.sources();
        let (api_version, kind) = kind_of(object);
        let count = replicas.into();
        let request = Request::about(object, Operation::ReviseReplica).with(&count);
        let revised = ask(&sources, &request, |answer| answer.object(object))?.pop();
        match (revised, sources.counting_scale(api_version, kind)) {
            (Some(revised), _) => *object = revised,
            (None, Some(scale)) => scale.revise_replicas(object, replicas),
            (None, None) => Rules::of(object).revise_replicas(object, replicas)?,
        }
        Ok(())
    }

    /// Copies into `desired` the values that the member chose and that an update must not undo.
    pub fn retain(&self, desired: &mut Value, observed: &Value) -> Result<(), Error> {
        let request = Request::about(desired, Operation::Retain).with(observed);
        match ask(&self.sources(), &request, |answer| answer.object(desired))?.pop() {
            Some(retained) => *desired = retained,
            None => (Rules::of(desired).retain)(desired, observed),
        }
        native::kueue::retain(desired, observed);
        if desired["metadata"]["labels"][keys::RETAIN_REPLICAS] == "true"
            && let Some(replicas) = self.replicas(observed)?
        {
            self.revise_replicas(desired, replicas.count)?;
        }
        Ok(())
    }

    /// The part of a member object's status that is reported to the hub.
    pub fn reflect_status(&self, observed: &Value) -> Result<Option<Value>, Error> {
        let request = Request::about(observed, Operation::InterpretStatus);
        Ok(ask(&self.sources(), &request, Response::status)?.pop().or_else(|| (Rules::of(observed).reflect)(observed)))
    }

    pub fn health(&self, observed: &Value) -> Result<Health, Error> {
        let request = Request::about(observed, Operation::InterpretHealth);
        if let Some(answer) = ask(&self.sources(), &request, Response::health)?.pop() {
            return Ok(answer);
        }
        let is_healthy = if self.judges_by_convention(observed) {
            convention_fault(observed).is_none()
        } else {
            (Rules::of(observed).is_healthy)(observed)
        };
        Ok(if is_healthy { Health::Healthy } else { Health::Unhealthy })
    }

    /// Whether no script, webhook or native rule judges the object's health, so that [`convention_fault`] does.
    pub fn judges_by_convention(&self, object: &Value) -> bool {
        let (api_version, kind) = kind_of(object);
        (is_custom(api_version) || ["APIService", "CustomResourceDefinition"].contains(&kind))
            && !self.sources().has(api_version, kind, Operation::InterpretHealth)
    }

    /// Whether a user's script or webhook makes the kind's status, which is then stored as it is.
    pub fn has_own_aggregation(&self, api_version: &str, kind: &str) -> bool {
        self.sources().is_configured(api_version, kind, Operation::AggregateStatus)
    }

    /// Whether a customization or a webhook counts the kind's replicas.
    pub fn has_own_replica_count(&self, api_version: &str, kind: &str) -> bool {
        self.sources().is_configured(api_version, kind, Operation::InterpretReplica)
    }

    pub fn has_status_rule(&self, api_version: &str, kind: &str) -> bool {
        let sources = self.sources();
        Rules::of_kind(api_version, kind).aggregate.is_some()
            || sources.has(api_version, kind, Operation::AggregateStatus)
            || sources.scale(api_version, kind).is_some_and(Scale::has_status)
    }

    /// Whether the kind is a custom one with no rule to merge statuses, so that the hub can show only one member's.
    pub fn mirrors_status(&self, api_version: &str, kind: &str) -> bool {
        is_custom(api_version) && !self.sources().has(api_version, kind, Operation::AggregateStatus)
    }

    /// The template's new status, exactly as the API server will store it, or `None` if there is none to store.
    ///
    /// `reports` has one entry for each target cluster. An entry with a status but unknown health is the last status
    /// seen from a cluster that is now unreachable. Native rules do not count it as ready, available or observed.
    pub fn aggregate_status(
        &self,
        template: &Value,
        reports: &[AggregatedStatusItem],
        now: Timestamp,
    ) -> Result<Option<Value>, Error> {
        let sources = self.sources();
        let (api_version, kind) = kind_of(template);
        if sources.has(api_version, kind, Operation::AggregateStatus) {
            let items = status_items(reports)?;
            let request = Request::about(template, Operation::AggregateStatus).with(&items);
            return Ok(ask(&sources, &request, |answer| answer.aggregated_status(template))?.pop().flatten());
        }
        match (Rules::of(template).aggregate, sources.scale(api_version, kind)) {
            (Some(aggregate), _) => Ok(Some(aggregate(template, &Reports::read(reports, now)?).into())),
            (None, Some(scale)) => scale.aggregate_status(template, reports, now),
            (None, None) => Ok(None),
        }
    }

    /// The objects that the template depends on, sorted and without duplicates. The dependencies of a namespaced
    /// template are all in its namespace.
    pub fn dependencies(&self, template: &Value) -> Result<Vec<DependentObjectReference>, Error> {
        let request = Request::about(template, Operation::InterpretDependency);
        let answers = ask(&self.sources(), &request, |answer| answer.dependencies(template))?;
        let mut dependencies = answers.concat();
        if answers.is_empty() {
            let namespace = TemplateId::of(template).namespace;
            let native = Rules::of(template).dependencies(template).into_iter();
            dependencies.extend(
                native.map(|dependency| DependentObjectReference { namespace: namespace.clone(), ..dependency }),
            );
        }
        arrange(&mut dependencies);
        Ok(dependencies)
    }

    fn sources(&self) -> Arc<Sources> {
        self.sources.read().clone()
    }
}

fn is_custom(api_version: &str) -> bool {
    let group = convoy_api::split_api_version(api_version).0;
    group.contains('.') && !HUB_GROUPS.contains(&group) && !group.ends_with(".karmada.io")
}

/// Runs the scripts or the webhook that handle the request, and returns the result of each. The list is empty if there
/// are none, and has several results only for InterpretDependency.
fn ask<T>(
    sources: &Sources,
    request: &Request<'_>,
    read: impl Fn(Response) -> Result<T, String>,
) -> Result<Vec<T>, Error> {
    let (api_version, kind) = request.kind();
    let operation = request.operation;
    match sources.find(api_version, kind, operation) {
        None => Ok(Vec::new()),
        Some(Source::Webhook(hook)) => match hook.ask(request).and_then(read) {
            Ok(answer) => Ok(vec![answer]),
            Err(problem) => Err(Error::Webhook { name: hook.name.clone(), operation, problem }),
        },
        Some(Source::Scripts(programs)) => {
            let run = |program: &Arc<script::Program>| {
                let answer = program.ask(request).and_then(&read);
                answer.map_err(|problem| Error::Script { origin: program.origin.clone(), operation, problem })
            };
            programs.iter().map(run).collect()
        }
    }
}

/// Sorts the dependencies and removes duplicates.
fn arrange(dependencies: &mut Vec<DependentObjectReference>) {
    dependencies.sort_by_cached_key(
        |DependentObjectReference { api_version, kind, namespace, name, label_selector }| {
            let selector = label_selector.as_ref().map(|selector| serde_json::json!(selector).to_string());
            (api_version.clone(), kind.clone(), namespace.clone(), name.clone(), selector)
        },
    );
    dependencies.dedup();
}
