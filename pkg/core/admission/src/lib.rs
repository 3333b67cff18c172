//! Defaults and validation of API objects, for the hub's webhooks and for use with no API server.
//!
//! Call [`default`], then [`validate`]. Objects of other kinds pass through untouched. Error messages contain the
//! phrases that tools written for Karmada match, followed by the fix.

mod approvals;
mod author;
mod autoscaler;
mod binding;
mod cluster;
mod cron_federated_hpa;
mod customization;
mod edit;
mod ingress;
mod labels;
mod multi_cluster_service;
mod override_policy;
mod placement;
mod policy;
mod quota;
mod refusal;
mod registry;
mod rollout_policy;
mod taint_policy;
mod tenant;
#[cfg(test)]
mod tests;
mod webhook_configuration;
mod work;

use convoy_api::{Labels, ResourceInterpreterCustomization, keys, split_api_version};
use convoy_features::{Gate, Gates};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use author::AUTHORED_KINDS;
use refusal::Errors;
pub use refusal::{AdmissionError, FieldError};

#[derive(Clone, Debug)]
pub struct Context {
    gates: Gates,
    allows_no_execute: bool,
    id: String,
    now: Timestamp,
    requester: Option<convoy_api::Author>,
    customizations: Vec<ResourceInterpreterCustomization>,
}

impl Context {
    /// `id` is a fresh UUID, for an object that needs a permanent id.
    pub fn new(gates: &Gates, id: String, now: Timestamp) -> Self {
        Self {
            gates: gates.clone(),
            allows_no_execute: gates.is_on(Gate::Failover),
            id,
            now,
            requester: None,
            customizations: Vec::new(),
        }
    }

    /// Sets whether a ClusterTaintPolicy may use the effect `NoExecute`. If `allowed` is `None`, the feature gate
    /// `Failover` decides.
    #[must_use]
    pub fn allowing_no_execute(self, allowed: Option<bool>) -> Self {
        Self { allows_no_execute: allowed.unwrap_or(self.allows_no_execute), ..self }
    }

    /// The user who makes the request. Without one, no author is recorded.
    #[must_use]
    pub fn requested_by(self, user: convoy_api::Author) -> Self {
        Self { requester: Some(user), ..self }
    }

    fn without_effect(&self, field: &str, gate: Gate) -> Option<String> {
        (!self.gates.is_on(gate)).then(|| format!("{field}: has no effect while the feature gate {gate:?} is off"))
    }

    /// The stored customizations, with which a new one must not conflict.
    #[must_use]
    pub fn with_customizations(self, customizations: Vec<ResourceInterpreterCustomization>) -> Self {
        Self { customizations, ..self }
    }
}

/// The admission functions of one kind and of its cluster-scoped variant.
struct Rules {
    default: fn(&mut Value, Option<&Value>, &Context),
    validate: fn(&Request<'_>, &mut Errors) -> Result<(), AdmissionError>,
    warnings: fn(&Value, &Context) -> Vec<String>,
}

/// A Remedy is validated entirely by its CRD, so admission only adds a warning.
const REMEDY: Rules = Rules {
    default: |_, _, _| {},
    validate: |_, _| Ok(()),
    warnings: |_, context| context.without_effect("spec", Gate::Remedy).into_iter().collect(),
};

fn rules(object: &Value) -> Option<&'static Rules> {
    Some(match (split_api_version(object["apiVersion"].as_str()?).0, object["kind"].as_str()?) {
        ("autoscaling.karmada.io", "CronFederatedHPA") => &cron_federated_hpa::RULES,
        ("autoscaling.karmada.io", "FederatedHPA") => &autoscaler::RULES,
        ("cluster.karmada.io", "Cluster") => &cluster::RULES,
        ("config.karmada.io", "ResourceInterpreterCustomization") => &customization::RULES,
        ("config.karmada.io", "ResourceInterpreterWebhookConfiguration") => &webhook_configuration::RULES,
        ("networking.karmada.io", "MultiClusterIngress") => &ingress::RULES,
        ("networking.karmada.io", "MultiClusterService") => &multi_cluster_service::RULES,
        ("policy.karmada.io", "ClusterTaintPolicy") => &taint_policy::RULES,
        ("policy.karmada.io", "FederatedResourceQuota") => &quota::RULES,
        ("policy.karmada.io", "OverridePolicy" | "ClusterOverridePolicy") => &override_policy::RULES,
        ("policy.karmada.io", "PropagationPolicy" | "ClusterPropagationPolicy") => &policy::RULES,
        ("remedy.karmada.io", "Remedy") => &REMEDY,
        ("rollout.convoy.dev", "RolloutPolicy" | "ClusterRolloutPolicy") => &rollout_policy::RULES,
        ("rollout.convoy.dev", "StagedRollout" | "ClusterStagedRollout") => &approvals::RULES,
        ("search.karmada.io", "ResourceRegistry") => &registry::RULES,
        ("work.karmada.io", "ResourceBinding" | "ClusterResourceBinding") => &binding::RULES,
        ("tenancy.convoy.dev", "Tenant") => &tenant::RULES,
        ("work.karmada.io", "Work") => &work::RULES,
        _ => return None,
    })
}

struct Request<'a> {
    object: &'a Value,
    old: Option<&'a Value>,
    context: &'a Context,
    spec_changed: bool,
}

impl Request<'_> {
    /// The typed object, or `None` if the request leaves the spec unchanged. An unchanged spec is not validated again,
    /// so that an object which was stored under looser rules can still be updated.
    fn changed<T: DeserializeOwned>(&self) -> Result<Option<T>, AdmissionError> {
        if !self.spec_changed {
            return Ok(None);
        }
        let mut object = self.object.clone();
        if self.old.is_some() {
            // An update cannot change the status, so a malformed status must not get the update rejected.
            object["status"] = Value::Null;
        }
        edit::drop_nulls(&mut object);
        serde_path_to_error::deserialize(&object).map(Some).map_err(|error| AdmissionError::undecodable(&error))
    }
}

/// Fills in defaults, and drops null fields as the API server does. A field of the wrong type is left for [`validate`]
/// to reject. On an update, `old` is the stored object.
pub fn default(object: &mut Value, old: Option<&Value>, context: &Context) {
    fill_defaults(object, old, context);
    author::record(object, old, context);
}

fn has_spec_changed(object: &Value, old: &Value, context: &Context) -> bool {
    // The stored object may predate some of the defaults that the new object has been given. A difference in those
    // defaults alone is not a change.
    let mut defaulted = old.clone();
    fill_defaults(&mut defaulted, Some(old), context);
    // A webhook configuration has `webhooks` in place of a spec.
    ["spec", "webhooks"].iter().any(|field| object[field] != old[field] && object[field] != defaulted[field])
}

fn fill_defaults(object: &mut Value, old: Option<&Value>, context: &Context) {
    if let Some(rules) = rules(object) {
        edit::drop_nulls(object);
        (rules.default)(object, old, context);
    }
}

/// Validates a create or an update. An update of an object that is being deleted is never rejected, and an unchanged
/// spec is not validated again.
pub fn validate(object: &Value, old: Option<&Value>, context: &Context) -> Result<(), AdmissionError> {
    let Some(rules) = rules(object) else { return Ok(()) };
    if old.is_some_and(edit::is_terminating) {
        return Ok(());
    }
    let spec_changed = old.is_none_or(|old| has_spec_changed(object, old, context));
    let mut errors = Errors::default();
    (rules.validate)(&Request { object, old, context, spec_changed }, &mut errors)?;
    errors.verdict()
}

/// One sentence for each field that is deprecated, or accepted with no effect.
pub fn warnings(object: &Value, context: &Context) -> Vec<String> {
    rules(object).map(|rules| (rules.warnings)(object, context)).unwrap_or_default()
}

/// Whether an object of any kind with these labels may be deleted.
pub fn check_deletion(labels: &Labels) -> Result<(), AdmissionError> {
    match labels.get(keys::DELETION_PROTECTED) {
        Some(value) if value == "Always" => Err(AdmissionError::Protected),
        _ => Ok(()),
    }
}
