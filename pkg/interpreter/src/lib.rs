//! What each kind means: its replicas, health, status and dependencies, and which of its fields a member owns.
//!
//! Objects are JSON with an `apiVersion` and a `kind`. A *template* is the object on the hub, *desired* is the
//! manifest for one member, and *observed* is the object as that member has it.

mod native;
#[cfg(test)]
mod tests;

use convoy_api::{ClusterReport, Dependency, Health, ReplicaRequirements, TemplateId};
use jiff::Timestamp;
use serde_json::Value;

pub use native::prune;
use native::{Reports, Rules};

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{object}: {field}: {problem}; correct that field")]
    Malformed { object: Box<TemplateId>, field: String, problem: String },
    #[error("the status from cluster {cluster} cannot be read: {source}")]
    UnreadableStatus { cluster: String, source: serde_json::Error },
}

impl Error {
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

/// Answers each question by the built-in rules of the object's group and kind.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Interpreter {}

impl Interpreter {
    /// `None` for a kind that is not a workload.
    pub fn replicas(&self, template: &Value) -> Result<Option<Replicas>, Error> {
        Rules::of(template).replicas(template)
    }

    /// Leaves alone a kind whose replicas cannot be set.
    pub fn revise_replicas(&self, object: &mut Value, replicas: i32) -> Result<(), Error> {
        Rules::of(object).revise_replicas(object, replicas)
    }

    /// Copies into `desired` the values that the member chose and that an update must not undo.
    pub fn retain(&self, desired: &mut Value, observed: &Value) -> Result<(), Error> {
        (Rules::of(desired).retain)(desired, observed);
        Ok(())
    }

    /// The part of a member object's status that is reported to the hub.
    pub fn reflect_status(&self, observed: &Value) -> Result<Option<Value>, Error> {
        Ok((Rules::of(observed).reflect)(observed))
    }

    pub fn health(&self, observed: &Value) -> Result<Health, Error> {
        Ok(if (Rules::of(observed).is_healthy)(observed) { Health::Healthy } else { Health::Unhealthy })
    }

    pub fn has_status_rule(&self, api_version: &str, kind: &str) -> bool {
        Rules::of_kind(api_version, kind).aggregate.is_some()
    }

    /// The template's new status, exactly as the API server will store it, or `None` if the kind has no rule.
    ///
    /// `reports` has one entry for each target cluster. One with a status but unknown health is the last word of
    /// an unreachable cluster, and does not count as ready, available or observed.
    pub fn aggregate_status(
        &self,
        template: &Value,
        reports: &[ClusterReport],
        now: Timestamp,
    ) -> Result<Option<Value>, Error> {
        let Some(aggregate) = Rules::of(template).aggregate else { return Ok(None) };
        Ok(Some(aggregate(template, &Reports::read(reports, now)?).into()))
    }

    /// Sorted, distinct, and all in the template's namespace.
    pub fn dependencies(&self, template: &Value) -> Result<Vec<Dependency>, Error> {
        let mut dependencies = Rules::of(template).dependencies(template);
        let namespace = TemplateId::of(template).namespace;
        for dependency in &mut dependencies {
            dependency.namespace.clone_from(&namespace);
        }
        dependencies.sort_by(|a, b| (&a.api_version, &a.kind, &a.name).cmp(&(&b.api_version, &b.kind, &b.name)));
        dependencies.dedup();
        Ok(dependencies)
    }
}
