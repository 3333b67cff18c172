//! CronFederatedHPA.

use std::collections::BTreeSet;

use convoy_api::{CronFederatedHPA, CronFederatedHpaRule};
use convoy_cron::{Schedule, time_zone};
use jiff::tz::TimeZone;

use crate::autoscaler::check_reference;
use crate::refusal::{Errors, indexed};
use crate::{AdmissionError, Request, Rules};

pub const RULES: Rules = Rules { default: |_, _, _| {}, validate, warnings: |_, _| Vec::new() };

fn validate(request: &Request<'_>, errors: &mut Errors) -> Result<(), AdmissionError> {
    let Some(CronFederatedHPA { spec, .. }) = request.changed()? else { return Ok(()) };
    check_reference(errors, "spec.scaleTargetRef", &spec.scale_target_ref);
    if spec.targets_autoscaler() && spec.scale_target_ref.kind != "FederatedHPA" {
        errors.unsupported("spec.scaleTargetRef.kind", &spec.scale_target_ref.kind, &["FederatedHPA"]);
    }
    let mut names = BTreeSet::new();
    for (field, rule) in indexed("spec.rules", &spec.rules) {
        if !names.insert(&rule.name) {
            errors.duplicate(format!("{field}.name"), &rule.name);
        }
        if let Err(detail) = Schedule::new(&rule.schedule, TimeZone::UTC) {
            errors.invalid(format!("{field}.schedule"), &rule.schedule, detail);
        }
        if let Err(detail) = time_zone(rule.time_zone.as_deref()) {
            errors.invalid(format!("{field}.timeZone"), &rule.time_zone, detail);
        }
        match rule.target_replicas {
            _ if spec.targets_autoscaler() => check_bounds(errors, &field, rule),
            Some(replicas) => errors.within(format!("{field}.targetReplicas"), replicas, 0..=i32::MAX),
            None => {
                errors
                    .required(format!("{field}.targetReplicas"), "targetReplicas cannot be nil if target is workload");
            }
        }
    }
    Ok(())
}

fn check_bounds(errors: &mut Errors, field: &str, rule: &CronFederatedHpaRule) {
    for (name, bound) in
        [("targetMinReplicas", rule.target_min_replicas), ("targetMaxReplicas", rule.target_max_replicas)]
    {
        errors.within(format!("{field}.{name}"), bound.unwrap_or(1), 1..=i32::MAX);
    }
    match (rule.target_min_replicas, rule.target_max_replicas) {
        (None, None) => errors.required(field, "a FederatedHPA needs targetMinReplicas, targetMaxReplicas or both"),
        (Some(least), Some(most)) if least > most => {
            errors.invalid(
                format!("{field}.targetMaxReplicas"),
                most,
                "must be greater than or equal to targetMinReplicas",
            );
        }
        _ => {}
    }
}
