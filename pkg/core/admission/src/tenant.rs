//! Tenant.

use convoy_api::Tenant;
use serde_json::Value;

use crate::refusal::{Errors, indexed};
use crate::{AdmissionError, Context, Request, Rules, edit, labels, placement};

pub const RULES: Rules = Rules { default, validate, warnings: |_, _| Vec::new() };

const RBAC: &str = "rbac.authorization.k8s.io";

fn default(tenant: &mut Value, _: Option<&Value>, _: &Context) {
    for subject in edit::items_mut(tenant, "/spec/subjects") {
        if subject["kind"] == "User" || subject["kind"] == "Group" {
            edit::fill(subject, "apiGroup", RBAC);
        }
    }
}

fn validate(request: &Request<'_>, errors: &mut Errors) -> Result<(), AdmissionError> {
    let Some(Tenant { metadata, spec, .. }) = request.changed()? else { return Ok(()) };
    // The name becomes the value of a label.
    labels::check_dns_label(errors, "metadata.name", metadata.name.as_deref().unwrap_or_default());
    if spec.namespaces.is_empty() && spec.namespace_selector.is_none() {
        errors.required("spec.namespaces", "name the team's namespaces, or select them with spec.namespaceSelector");
    }
    for (field, namespace) in indexed("spec.namespaces", &spec.namespaces) {
        labels::check_dns_label(errors, &field, namespace);
        if convoy_policy::tenancy::is_reserved(namespace) {
            errors.invalid(field, namespace, "this namespace belongs to the hub itself; choose another");
        }
    }
    if let Some(selector) = &spec.namespace_selector {
        labels::check_labels(errors, "spec.namespaceSelector.matchLabels", &selector.match_labels);
        labels::check_tests(errors, "spec.namespaceSelector", selector);
    }
    if let Some(weight) = spec.weight.filter(|weight| *weight < 1) {
        errors.invalid("spec.weight", weight, "must be 1 or more");
    }
    if let Some(clusters) = &spec.clusters {
        placement::check_affinity(errors, "spec.clusters", clusters);
    }
    for (field, subject) in indexed("spec.subjects", &spec.subjects) {
        if subject.name.is_empty() {
            errors.required(format!("{field}.name"), "name the user, the group or the service account");
        }
        let (group, has_namespace) = match subject.kind.as_str() {
            "User" | "Group" => (RBAC, false),
            "ServiceAccount" => ("", true),
            other => {
                errors.invalid(format!("{field}.kind"), other, "must be User, Group or ServiceAccount");
                continue;
            }
        };
        if subject.api_group != group {
            errors.invalid(format!("{field}.apiGroup"), &subject.api_group, "does not fit the kind; leave it out");
        }
        if has_namespace && subject.namespace.is_empty() {
            errors.required(format!("{field}.namespace"), "give the namespace of the ServiceAccount");
        } else if !has_namespace && !subject.namespace.is_empty() {
            errors.forbidden(format!("{field}.namespace"), "only a ServiceAccount has a namespace; leave it out");
        }
    }
    Ok(())
}
