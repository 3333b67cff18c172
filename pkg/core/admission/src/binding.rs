//! ResourceBinding and ClusterResourceBinding.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use convoy_api::keys::{self, BINDING_KEYS};
use convoy_api::{BindingSpec, Component, DependentObjectReference, ResourceBinding};
use convoy_features::Gate;
use regex::Regex;
use serde_json::Value;

use crate::edit::{ensure_id, keys_of};
use crate::refusal::{Errors, indexed};
use crate::{AdmissionError, Context, Request, Rules, placement};

pub const RULES: Rules = Rules { default, validate, warnings: |_, _| Vec::new() };

static REASON: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$").expect("the pattern is valid"));

fn default(binding: &mut Value, old: Option<&Value>, context: &Context) {
    ensure_id(binding, old, keys_of(binding, &BINDING_KEYS).id, &context.id);
}

fn validate(request: &Request<'_>, errors: &mut Errors) -> Result<(), AdmissionError> {
    let is_namespaced = keys_of(request.object, &BINDING_KEYS).namespace.is_some();
    if let Some(ResourceBinding { spec, .. }) = request.changed()? {
        check_limits(errors, &spec);
        if is_namespaced && request.context.gates.is_on(Gate::MultiplePodTemplatesScheduling) {
            check_component_names(errors, &spec.components);
        }
    }
    if let Some(text) = dependencies(request.object)
        && is_namespaced
        && request.old.and_then(dependencies) != Some(text)
        && let Err(error) = serde_json::from_str::<Option<Vec<DependentObjectReference>>>(text)
    {
        let detail = format!("annotation value must be a valid JSON list of references: {error}");
        errors.invalid(format!("metadata.annotations[{}]", keys::DEPENDENCIES), text, detail);
    }
    Ok(())
}

fn dependencies(binding: &Value) -> Option<&str> {
    binding["metadata"]["annotations"][keys::DEPENDENCIES].as_str()
}

/// Checks the limits that the CRD's schema puts on a binding's fields.
fn check_limits(errors: &mut Errors, spec: &BindingSpec) {
    if let Some(placement) = &spec.placement {
        placement::check_limits(errors, placement);
    }
    for (field, component) in indexed("spec.components", &spec.components) {
        errors.limit_length(format!("{field}.name"), &component.name, 32);
    }
    for (field, task) in indexed("spec.gracefulEvictionTasks", &spec.graceful_eviction_tasks) {
        if !REASON.is_match(&task.reason) {
            errors.invalid(format!("{field}.reason"), &task.reason, "must be one word, such as TaintUntolerated");
        }
        errors.limit_length(format!("{field}.reason"), &task.reason, 32);
        errors.limit_length(format!("{field}.message"), &task.message, 1024);
    }
}

fn check_component_names(errors: &mut Errors, components: &[Component]) {
    let mut names = BTreeSet::new();
    for (field, Component { name, .. }) in indexed("spec.components", components) {
        if name.is_empty() {
            errors.invalid(format!("{field}.name"), name, "component names must be non-empty");
        } else if !names.insert(name) {
            errors.invalid(format!("{field}.name"), name, "component names must be unique; rename this one");
        }
    }
}
