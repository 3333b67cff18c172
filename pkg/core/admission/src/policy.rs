//! PropagationPolicy and ClusterPropagationPolicy.

use convoy_api::keys::POLICY_KEYS;
use convoy_api::{DEFAULT_SCHEDULER, Failover, Metadata, Preemption, PropagationPolicy, PropagationSpec, PurgeMode};
use convoy_features::Gate;
use convoy_selector::{JsonPathError, render_json_path};
use serde_json::{Map, Value, json};

use crate::edit::{self, entry, fill, is_unset, keys_of, label};
use crate::refusal::{Errors, indexed};
use crate::{AdmissionError, Context, Request, Rules, labels, placement};

pub const RULES: Rules = Rules { default, validate, warnings };

const GATED_FIELDS: [(&str, Gate); 8] = [
    ("spec.failover.failback", Gate::SafeRemoval),
    ("spec.failover.cluster", Gate::Failover),
    ("spec.failover.cluster.statePreservation", Gate::StatefulFailoverInjection),
    ("spec.failover.application.statePreservation", Gate::StatefulFailoverInjection),
    ("spec.preemption", Gate::PropagationPolicyPreemption),
    ("spec.propagateDeps", Gate::PropagateDeps),
    ("spec.schedulePriority", Gate::PriorityBasedScheduling),
    ("spec.placement.workloadAffinity", Gate::WorkloadAffinity),
];

fn default(policy: &mut Value, old: Option<&Value>, context: &Context) {
    let keys = keys_of(policy, &POLICY_KEYS);
    match old {
        // A new policy always gets a fresh id. With an id copied from another policy's manifest, it would take over the
        // templates that the other policy has claimed.
        None => edit::set_label(policy, keys.id, &context.id),
        Some(_) => edit::ensure_id(policy, old, keys.id, &context.id),
    }
    if !old.is_some_and(edit::is_terminating)
        && !edit::is_terminating(policy)
        && let Some(Value::Array(finalizers)) =
            policy.get_mut("metadata").and_then(|m| entry(m, "finalizers", json!([])))
        && !finalizers.contains(&keys.finalizer.into())
    {
        finalizers.push(keys.finalizer.into());
    }
    if keys.namespace.is_some() {
        edit::fill_selector_namespaces(policy);
    }
    if let Some(spec) = policy.get_mut("spec") {
        default_spec(spec);
    }
}

fn default_spec(spec: &mut Value) {
    fill(spec, "priority", 0);
    fill(spec, "preemption", "Never");
    fill(spec, "conflictResolution", "Abort");
    fill(spec, "schedulerName", DEFAULT_SCHEDULER);
    let mut selectors = spec["resourceSelectors"].as_array().into_iter().flatten();
    // A ServiceImport is useless without the Service that is derived from it, which is propagated as a dependency.
    let is_multicluster =
        |one: &Value| one["apiVersion"].as_str().is_some_and(|it| it.starts_with("multicluster.x-k8s.io/"));
    if selectors.any(|one| is_multicluster(one) && one["kind"] == "ServiceImport") {
        edit::set(spec, "propagateDeps", true);
    }
    if let Some(placement) = spec.get_mut("placement") {
        placement::default(placement);
    }
    if let Some(failback) = spec.pointer_mut("/failover/failback") {
        fill(failback, "healthySeconds", 600);
    }
    if let Some(cluster) = spec.pointer_mut("/failover/cluster") {
        fill(cluster, "purgeMode", "Gracefully");
    }
    if let Some(application) = spec.pointer_mut("/failover/application") {
        fill(application, "purgeMode", "Gracefully");
        if matches!(application["purgeMode"].as_str(), Some("Gracefully" | "Graciously")) {
            fill(application, "gracePeriodSeconds", 600);
        }
        if let Some(conditions) = entry(application, "decisionConditions", Map::new()) {
            fill(conditions, "tolerationSeconds", 300);
        }
    }
}

fn validate(request: &Request<'_>, errors: &mut Errors) -> Result<(), AdmissionError> {
    let keys = keys_of(request.object, &POLICY_KEYS);
    if let Some(policy) = request.changed::<PropagationPolicy>()? {
        let namespace = if keys.namespace.is_some() { policy.metadata.namespace() } else { "" };
        labels::check_resource_selectors(errors, &policy.spec.resource_selectors, namespace);
        check_spec(errors, &policy.spec);
    }
    let key = keys.id;
    match (label(request.object, key), request.old.and_then(|old| label(old, key))) {
        (None, _) => errors.required("metadata.labels", format!("label {key} is required; let admission set it")),
        (Some(id), Some(old)) if id != old => {
            let detail =
                format!("label {key} is immutable, it can only be set by the system during creation; leave it out");
            errors.invalid("metadata.labels", id, detail);
        }
        _ => {}
    }
    if request.old.is_some_and(|old| scheduler(old) != scheduler(request.object)) {
        let detail = "the schedulerName should not be updated; create a new policy for another scheduler";
        errors.invalid("spec.schedulerName", scheduler(request.object), detail);
    }
    Ok(())
}

fn scheduler(policy: &Value) -> &str {
    policy["spec"]["schedulerName"].as_str().filter(|name| !name.is_empty()).unwrap_or(DEFAULT_SCHEDULER)
}

fn check_spec(errors: &mut Errors, spec: &PropagationSpec) {
    if spec.resource_selectors.is_empty() {
        errors.required("spec.resourceSelectors", "should have at least 1 items; select what to propagate");
    }
    for (field, selector) in indexed("spec.resourceSelectors", &spec.resource_selectors) {
        if spec.preemption == Preemption::Always && selector.name.is_empty() {
            let detail = "name cannot be empty if preemption is Always; name the object to take over";
            errors.invalid(format!("{field}.name"), "", detail);
        }
    }
    for (field, pointer) in indexed("spec.ignoreFields", &spec.ignore_fields) {
        let steps: Vec<_> = pointer.split('/').collect();
        match steps[..] {
            ["", "metadata", "labels" | "annotations", key] if !key.contains("karmada.io") && key != "*" => {}
            ["", "apiVersion" | "kind" | "metadata", ..] => {
                errors.invalid(
                    field,
                    pointer,
                    "Convoy needs this field; of the metadata, name one label or annotation",
                );
            }
            ["", first, ..] if !first.is_empty() && first != "*" => {}
            _ => errors.invalid(field, pointer, "must be a JSON pointer to a field, such as /spec/replicas"),
        }
    }
    placement::check(errors, &spec.placement);
    if let Some(failover) = &spec.failover {
        check_failover(errors, failover, spec.propagate_deps);
    }
    if let Some(suspension) = &spec.suspension
        && suspension.dispatching == Some(true)
        && suspension.dispatching_on_clusters.as_ref().is_some_and(|clusters| !clusters.cluster_names.is_empty())
    {
        let detail = "suspension dispatching cannot co-exist with dispatchingOnClusters.clusterNames; keep one of them";
        errors.invalid("spec.suspension", suspension, detail);
    }
}

fn check_failover(errors: &mut Errors, failover: &Failover, propagates_dependencies: bool) {
    let preserved = [
        ("application", failover.application.as_ref().and_then(|part| part.state_preservation.as_ref())),
        ("cluster", failover.cluster.as_ref().and_then(|part| part.state_preservation.as_ref())),
    ];
    for (part, state) in preserved.into_iter().filter_map(|(part, state)| Some((part, state?))) {
        for (field, rule) in indexed(format!("spec.failover.{part}.statePreservation.rules"), &state.rules) {
            labels::check_key(errors, format!("{field}.aliasLabelName"), &rule.alias_label_name);
        }
    }
    if let Some(failback) = &failover.failback {
        errors.within("spec.failover.failback.healthySeconds", failback.healthy_seconds, 1..=i32::MAX);
    }
    let Some(application) = &failover.application else { return };
    if !propagates_dependencies {
        errors.invalid("spec.propagateDeps", false, "application failover is set, propagateDeps must be true");
    }
    if let Some(seconds @ ..0) = application.decision_conditions.toleration_seconds {
        let field = "spec.failover.application.decisionConditions.tolerationSeconds";
        errors.invalid(field, seconds, "must be greater than or equal to 0");
    }
    let field = "spec.failover.application.gracePeriodSeconds";
    match (application.grace_period_seconds, application.purge_mode) {
        (None, _) | (Some(1..), PurgeMode::Gracefully | PurgeMode::Graciously) => {}
        (Some(seconds), PurgeMode::Gracefully | PurgeMode::Graciously) => {
            errors.invalid(field, seconds, "must be greater than 0");
        }
        (Some(seconds), _) => {
            errors.invalid(field, seconds, "only takes effect when purgeMode is gracefully; remove it");
        }
    }
}

fn warnings(policy: &Value, context: &Context) -> Vec<String> {
    let at = |field: &str| field.split('.').fold(policy, |parent, name| &parent[name]);
    let mut warnings = Vec::new();
    if at("spec.association") == true {
        warnings.push("spec.association: has no effect; use spec.propagateDeps".to_owned());
    }
    for part in ["application", "cluster"] {
        let rules = format!("spec.failover.{part}.statePreservation.rules");
        for (field, rule) in indexed(&rules, at(&rules).as_array().map_or(&[][..], Vec::as_slice)) {
            let error = render_json_path(rule["jsonPath"].as_str().unwrap_or_default(), &Value::Null).err();
            let error = error.filter(|error| !matches!(error, JsonPathError::NotFound(_)));
            if let Some(error) = error {
                warnings.push(format!("{field}.jsonPath: will block every eviction: {error}"));
            }
        }
    }
    let purge_mode = "spec.failover.application.purgeMode";
    for (old, new) in [("Immediately", "Directly"), ("Graciously", "Gracefully")] {
        if at(purge_mode) == old {
            warnings.push(format!("{purge_mode}: {old} is deprecated; use {new}"));
        }
    }
    for (field, gate) in GATED_FIELDS {
        if !is_unset(at(field)) && at(field) != "Never" {
            warnings.extend(context.without_effect(field, gate));
        }
    }
    warnings
}
