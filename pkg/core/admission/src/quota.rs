//! FederatedResourceQuota.

use std::collections::BTreeSet;

use convoy_api::{FederatedResourceQuota, Metadata, Quantity, ResourceList};
use convoy_features::Gate;
use serde_json::Value;

use crate::refusal::{Errors, indexed};
use crate::{AdmissionError, Context, Request, Rules, cluster, labels};

pub const RULES: Rules = Rules { default: |_, _, _| {}, validate, warnings };

const MEASURED: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];
const COUNTED: [&str; 9] = [
    "configmaps",
    "persistentvolumeclaims",
    "pods",
    "replicationcontrollers",
    "resourcequotas",
    "secrets",
    "services",
    "services.loadbalancers",
    "services.nodeports",
];

fn validate(request: &Request<'_>, errors: &mut Errors) -> Result<(), AdmissionError> {
    let Some(FederatedResourceQuota { metadata, spec, .. }) = request.changed()? else { return Ok(()) };
    errors.limit_length("metadata.name", metadata.name(), 63);
    check_amounts(errors, "spec.overall", &spec.overall);
    let mut assigned = ResourceList::new();
    let mut clusters = BTreeSet::new();
    for (field, assignment) in indexed("spec.staticAssignments", &spec.static_assignments) {
        cluster::check_name(errors, format!("{field}.clusterName"), &assignment.cluster_name);
        if !clusters.insert(&assignment.cluster_name) {
            errors.duplicate(format!("{field}.clusterName"), &assignment.cluster_name);
        }
        check_amounts(errors, &format!("{field}.hard"), &assignment.hard);
        for (name, amount) in &assignment.hard {
            *assigned.entry(name.clone()).or_default() += *amount;
            if !spec.overall.contains_key(name) {
                errors.invalid(
                    format!("{field}.hard[{name}]"),
                    amount,
                    "assignment resourceName is not exist in overall; add it there",
                );
            }
        }
    }
    for (name, limit) in &spec.overall {
        if let Some(sum) = assigned.get(name).filter(|sum| *sum > limit) {
            errors.invalid(
                format!("spec.overall[{name}]"),
                limit,
                format!("overall is less than assignments, which add up to {sum}"),
            );
        }
    }
    Ok(())
}

fn check_amounts(errors: &mut Errors, parent: &str, amounts: &ResourceList) {
    for (name, amount) in amounts {
        let field = format!("{parent}[{name}]");
        let bare = name.strip_prefix("requests.").or_else(|| name.strip_prefix("limits.")).unwrap_or(name);
        let is_measured = MEASURED.contains(&bare) || bare.starts_with("hugepages-") || name == "requests.storage";
        let is_counted = COUNTED.contains(&name.as_str()) || name.starts_with("count/");
        if name.contains('/') {
            labels::check_key(errors, &field, name);
        } else if !is_measured && !is_counted {
            errors.invalid(&field, name, "must be a standard resource for quota, such as cpu, or have a domain prefix");
        }
        if *amount < Quantity::default() {
            errors.invalid(&field, amount, "must be greater than or equal to 0");
        } else if is_counted && Quantity::from_units(amount.units()) != *amount {
            errors.invalid(&field, amount, "must be an integer");
        }
    }
}

fn warnings(quota: &Value, context: &Context) -> Vec<String> {
    let spec = &quota["spec"];
    let is_assigned =
        |name: &str| spec["staticAssignments"].as_array().into_iter().flatten().any(|it| !it["hard"][name].is_null());
    let unassigned =
        spec["overall"].as_object().into_iter().flat_map(|all| all.keys()).filter(|name| !is_assigned(name));
    let warn = |name: &String| {
        let field = format!("spec.overall[{name}]");
        let is_no_request = COUNTED.contains(&name.as_str())
            || ["requests.", "limits.", "count/"].iter().any(|it| name.starts_with(it));
        let unenforced =
            format!("{field}: limits nothing; only what pods request is enforced, by its plain name, such as cpu");
        if is_no_request { Some(unenforced) } else { context.without_effect(&field, Gate::FederatedQuotaEnforcement) }
    };
    unassigned.filter_map(warn).collect()
}
