//! Cluster. The syntax of its fields is checked by its CRD.

use convoy_api::{Cluster, Quantity, ResourceModel, whole_seconds};
use convoy_features::Gate;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::edit::{fill, is_unset, items_mut, set};
use crate::refusal::{Errors, indexed};
use crate::{AdmissionError, Context, Request, Rules};

pub const RULES: Rules = Rules { default, validate, warnings: |_, _| Vec::new() };

/// The minimum CPU and memory of each default grade of `spec.resourceModels`. A grade's maximum is the next grade's
/// minimum.
const GRADE_MINIMA: [[&str; 2]; 9] = [
    ["0", "0"],
    ["1", "4Gi"],
    ["2", "16Gi"],
    ["4", "32Gi"],
    ["8", "64Gi"],
    ["16", "128Gi"],
    ["32", "256Gi"],
    ["64", "512Gi"],
    ["128", "1Ti"],
];

fn default(cluster: &mut Value, old: Option<&Value>, context: &Context) {
    let Some(spec) = cluster.get_mut("spec") else { return };
    if !is_unset(&spec["zone"])
        && is_unset(&spec["zones"])
        && let Some(zone) = spec.as_object_mut().and_then(|fields| fields.remove("zone"))
    {
        set(spec, "zones", [zone]);
    }
    for taint in items_mut(spec, "/taints").iter_mut().filter(|taint| taint["effect"] == "NoExecute") {
        // Keep the stored `timeAdded` when the same taint is applied again. Otherwise each apply would restart the
        // `tolerationSeconds` that count from it.
        let mut stored = old.and_then(|old| old["spec"]["taints"].as_array()).into_iter().flatten();
        let same = stored.find(|other| other["key"] == taint["key"] && other["effect"] == taint["effect"]);
        let since = same.and_then(|same| same.get("timeAdded")).cloned();
        fill(taint, "timeAdded", since.unwrap_or_else(|| json!(whole_seconds(context.now))));
    }
    if context.gates.is_on(Gate::CustomizedClusterResourceModeling) {
        if old.is_none() && is_unset(&spec["resourceModels"]) {
            set(spec, "resourceModels", default_models());
        }
        cover_all_amounts(items_mut(spec, "/resourceModels"));
    }
}

fn default_models() -> Vec<Value> {
    let models = GRADE_MINIMA.iter().enumerate().map(|(grade, minima)| {
        let ranges = ["cpu", "memory"].into_iter().enumerate().map(|(resource, name)| {
            let max = GRADE_MINIMA.get(grade + 1).map_or(json!(Quantity::MAX), |next| next[resource].into());
            json!({"name": name, "min": minima[resource], "max": max})
        });
        json!({"grade": grade, "ranges": ranges.collect::<Value>()})
    });
    models.collect()
}

/// Sorts the grades, and extends the lowest down to zero and the highest up to the maximum, so that every node falls
/// into some grade.
fn cover_all_amounts(models: &mut [Value]) {
    let set_bound = |model: Option<&mut Value>, bound: &str, amount: Quantity| {
        for range in model.into_iter().flat_map(|model| items_mut(model, "/ranges")) {
            if Quantity::deserialize(&range[bound]).ok() != Some(amount) {
                set(range, bound, json!(amount));
            }
        }
    };
    for model in models.iter_mut() {
        fill(model, "grade", 0);
    }
    models.sort_by_key(|model| model["grade"].as_i64());
    set_bound(models.first_mut(), "min", Quantity::default());
    set_bound(models.last_mut(), "max", Quantity::MAX);
}

/// Checks a field that holds the name of a cluster.
pub fn check_name(errors: &mut Errors, field: impl std::fmt::Display, name: &str) {
    if !crate::labels::is_dns_label(name) || name.len() > 48 {
        errors.invalid(field, name, "a cluster's name has at most 48 lower-case letters, digits and inner hyphens");
    }
}

fn validate(request: &Request<'_>, errors: &mut Errors) -> Result<(), AdmissionError> {
    let Some(Cluster { spec, .. }) = request.changed()? else { return Ok(()) };
    for (resource, amount) in spec.max_capacity.iter().filter(|(_, amount)| amount.millis() <= 0) {
        errors.invalid(
            format!("spec.maxCapacity[{resource}]"),
            amount,
            "must be more than 0; or leave the resource out",
        );
    }
    let mut below = None;
    for (field, model) in indexed("spec.resourceModels", &spec.resource_models) {
        for (field, range) in indexed(format!("{field}.ranges"), &model.ranges).filter(|(_, r)| r.max <= r.min) {
            errors.invalid(
                format!("{field}.max"),
                range.max,
                format!("must be greater than min, which is {}", range.min),
            );
        }
        if let Some(below) = below.replace(model) {
            check_step(errors, &field, below, model);
        }
    }
    Ok(())
}

fn check_step(errors: &mut Errors, field: &str, below: &ResourceModel, model: &ResourceModel) {
    if model.grade <= below.grade {
        errors.invalid(format!("{field}.grade"), model.grade, "must be above the grade before it; give each its own");
    }
    let names = |model: &ResourceModel| model.ranges.iter().map(|range| range.name.clone()).collect::<Vec<_>>();
    if names(model) != names(below) {
        let detail = format!("every grade must list the same resources in the same order: {}", names(below).join(", "));
        return errors.invalid(format!("{field}.ranges"), names(model), detail);
    }
    for ((field, range), below) in indexed(format!("{field}.ranges"), &model.ranges).zip(&below.ranges) {
        if range.min != below.max {
            errors.invalid(
                format!("{field}.min"),
                range.min,
                format!("must be {}, the max of the grade below", below.max),
            );
        }
    }
}
