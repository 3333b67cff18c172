//! OverridePolicy and ClusterOverridePolicy.

use convoy_api::{
    FieldOverrider, Metadata, Operator, OverridePolicy, OverrideSpec, Overriders, PlaintextOverrider, ResourceSelector,
};
use convoy_policy::overrides::{IDENTITY, faulty_expressions};
use serde_json::Value;

use crate::refusal::{Errors, indexed};
use crate::{AdmissionError, Context, Request, Rules, edit, labels, placement};

pub const RULES: Rules = Rules { default, validate, warnings };

fn is_namespaced(policy: &Value) -> bool {
    policy["kind"] == "OverridePolicy"
}

fn default(policy: &mut Value, _: Option<&Value>, _: &Context) {
    if is_namespaced(policy) {
        edit::fill_selector_namespaces(policy);
    }
}

fn validate(request: &Request<'_>, errors: &mut Errors) -> Result<(), AdmissionError> {
    let Some(OverridePolicy { metadata, spec }) = request.changed()? else { return Ok(()) };
    let namespace = if is_namespaced(request.object) { metadata.namespace() } else { "" };
    labels::check_resource_selectors(errors, &spec.resource_selectors, namespace);
    let selected = selected_identities(&spec, namespace);

    let has_rules = !spec.override_rules.is_empty();
    if let Some(target) = &spec.target_cluster {
        if has_rules {
            errors.invalid(
                "spec.targetCluster",
                target,
                "overrideRules and targetCluster can't co-exist; move it into a rule",
            );
        }
        placement::check_affinity(errors, "spec.targetCluster", target);
    }
    if has_rules && spec.overriders != Overriders::default() {
        errors.forbidden("spec.overriders", "overrideRules and overriders can't co-exist; move them into a rule");
    }
    check_identity(errors, "spec.overriders", &spec.overriders, &selected);

    for (field, rule) in indexed("spec.overrideRules", &spec.override_rules) {
        if let Some(target) = &rule.target_cluster {
            placement::check_affinity(errors, &format!("{field}.targetCluster"), target);
        }
        let field = format!("{field}.overriders");
        if rule.expand {
            for (overrider, error) in faulty_expressions(&rule.overriders) {
                errors.unacceptable(format!("{field}.{overrider}"), error);
            }
            check_overriders(errors, &field, &with_sample_labels(&rule.overriders));
        } else {
            check_overriders(errors, &field, &rule.overriders);
        }
        check_identity(errors, &field, &rule.overriders, &selected);
    }
    Ok(())
}

/// Only the text around an expression can be held to the syntax of a label before a cluster is known.
fn with_sample_labels(overriders: &Overriders) -> Overriders {
    let mut sample = overriders.clone();
    for value in sample.labels_overrider.iter_mut().flat_map(|overrider| overrider.value.values_mut()) {
        *value = convoy_expression::with_stand_in(value, "x").unwrap_or_default();
    }
    sample
}

fn check_overriders(errors: &mut Errors, field: &str, overriders: &Overriders) {
    for (field, overrider) in indexed(format!("{field}.labelsOverrider"), &overriders.labels_overrider) {
        labels::check_labels(errors, &format!("{field}.value"), &overrider.value);
    }
    for (field, overrider) in indexed(format!("{field}.annotationsOverrider"), &overriders.annotations_overrider) {
        labels::check_annotations(errors, &format!("{field}.value"), &overrider.value);
    }
    for (field, path) in text_paths(field, overriders) {
        check_pointer(errors, &field, path);
    }
    for (field, overrider) in indexed(format!("{field}.fieldOverrider"), &overriders.field_overrider) {
        check_embedded(errors, &field, overrider);
    }
}

/// The JSON pointers to the strings that image and field overriders rewrite. Each is paired with the policy field that
/// holds it, for error messages.
fn text_paths<'a>(field: &str, overriders: &'a Overriders) -> Vec<(String, &'a String)> {
    let images = indexed(format!("{field}.imageOverrider"), &overriders.image_overrider)
        .filter_map(|(field, image)| Some((format!("{field}.predicate.path"), &image.predicate.as_ref()?.path)));
    let embedded = indexed(format!("{field}.fieldOverrider"), &overriders.field_overrider)
        .map(|(field, overrider)| (format!("{field}.fieldPath"), &overrider.field_path));
    images.chain(embedded).collect()
}

fn check_pointer(errors: &mut Errors, field: &str, path: &str) {
    if !path.is_empty() && !path.starts_with('/') {
        errors.invalid(field, path, "JSON pointer must be empty or start with a \"/\"");
    }
}

/// Checks a field overrider. The errors quote no values, since the embedded document may be part of a Secret.
fn check_embedded(errors: &mut Errors, field: &str, overrider: &FieldOverrider) {
    match (overrider.json.is_empty(), overrider.yaml.is_empty()) {
        (false, false) => errors.forbidden(field, "FieldOverrider has both YAML and JSON set. Only one is allowed"),
        (true, true) => errors.required(field, "FieldOverrider must have either JSON or YAML set"),
        _ => {}
    }
    let json = indexed(format!("{field}.json"), &overrider.json);
    for (field, patch) in json.chain(indexed(format!("{field}.yaml"), &overrider.yaml)) {
        check_pointer(errors, &format!("{field}.subPath"), &patch.sub_path);
        let field = format!("{field}.value");
        match (patch.operator == Operator::Remove, patch.value.0.is_null()) {
            (true, false) => errors.forbidden(field, "value is not allowed for remove operation; leave it out"),
            (false, true) => errors.required(field, "value is required for add or replace operation"),
            _ => {}
        }
    }
}

/// For each resource selector, the values that it requires of the fields in [`IDENTITY`]. A value is empty if the
/// selector matches any.
fn selected_identities<'a>(spec: &'a OverrideSpec, namespace: &'a str) -> Vec<[&'a str; 4]> {
    if spec.resource_selectors.is_empty() {
        return vec![["", "", namespace, ""]];
    }
    let identity = |selector: &'a ResourceSelector| {
        let namespace = if namespace.is_empty() { &selector.namespace } else { namespace };
        [&selector.api_version, &selector.kind, namespace, &selector.name]
    };
    spec.resource_selectors.iter().map(identity).collect()
}

fn check_identity(errors: &mut Errors, field: &str, overriders: &Overriders, selected: &[[&str; 4]]) {
    let mut refuse = |field: String, path: &str, pointer: &str| {
        let name = pointer.trim_start_matches('/').replace('/', ".");
        errors.invalid(field, path, format!("an override may not change {name}; remove this overrider"));
    };
    for (field, path) in text_paths(field, overriders).into_iter().filter(|(_, path)| IDENTITY.contains(&path.as_str()))
    {
        refuse(field, path, path);
    }
    for (field, patch) in indexed(format!("{field}.plaintext"), &overriders.plaintext) {
        let mut fields = selected.iter().flat_map(|identity| IDENTITY.into_iter().zip(identity));
        if let Some((pointer, _)) = fields.find(|(pointer, fixed)| changes(patch, pointer, fixed)) {
            refuse(format!("{field}.path"), &patch.path, pointer);
        }
    }
}

/// Whether a patch is known to change the field at `pointer`. `fixed` is the field's value in every selected object, or
/// empty if that is unknown.
fn changes(patch: &PlaintextOverrider, pointer: &str, fixed: &str) -> bool {
    let Some(within) = pointer.strip_prefix(&patch.path).filter(|rest| rest.is_empty() || rest.starts_with('/')) else {
        return false;
    };
    let written =
        if patch.operator == Operator::Remove { None } else { patch.value.0.pointer(within).and_then(Value::as_str) };
    match (fixed, within) {
        ("", "") => true,
        // The patch replaces a parent of the field, such as `/metadata`. Leaving the field out of the new value changes
        // it, except for the namespace, which may be absent.
        ("", _) => written.is_none() && !pointer.ends_with("/namespace"),
        _ => written != Some(fixed),
    }
}

fn warnings(policy: &Value, _: &Context) -> Vec<String> {
    let used = ["targetCluster", "overriders"].into_iter().filter(|field| !edit::is_unset(&policy["spec"][field]));
    used.map(|field| format!("spec.{field}: is deprecated; use spec.overrideRules")).collect()
}
