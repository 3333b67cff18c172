//! RolloutPolicy and ClusterRolloutPolicy.

use convoy_api::{Check, Metadata, RolloutPolicy, RolloutUnit, RolloutWindow};
use serde_json::Value;

use crate::refusal::{Errors, indexed};
use crate::{AdmissionError, Context, Request, Rules, labels, placement};

pub const RULES: Rules = Rules { default: |_, _, _| {}, validate, warnings };

const MAX_STAGES: usize = 32;

fn validate(request: &Request<'_>, errors: &mut Errors) -> Result<(), AdmissionError> {
    let Some(RolloutPolicy { metadata, spec, .. }) = request.changed()? else { return Ok(()) };
    let namespace = if request.object["kind"] == "RolloutPolicy" { metadata.namespace() } else { "" };
    if spec.resource_selectors.is_empty() {
        errors.required("spec.resourceSelectors", "select what to roll out in stages");
    }
    labels::check_resource_selectors(errors, &spec.resource_selectors, namespace);
    errors.within("spec.progressDeadlineSeconds", spec.progress_deadline_seconds, 1..=i32::MAX);
    check_windows(errors, "spec", &spec.windows, request.context);
    match spec.stages.len() {
        0 => errors.required("spec.stages", "list at least one stage"),
        1..=MAX_STAGES => {}
        _ => {
            errors.too_long("spec.stages", MAX_STAGES, "stages");
            return Ok(());
        }
    }
    for (position, (field, stage)) in indexed("spec.stages", &spec.stages).enumerate() {
        let mut earlier = spec.stages[..position].iter();
        labels::check_dns_label(errors, format!("{field}.name"), &stage.name);
        if earlier.clone().any(|other| other.name == stage.name) {
            errors.duplicate(format!("{field}.name"), &stage.name);
        }
        match &stage.target_cluster {
            Some(target) => placement::check_affinity(errors, &format!("{field}.targetCluster"), target),
            None if earlier.any(|other| other.target_cluster.is_none()) => {
                errors.required(
                    format!("{field}.targetCluster"),
                    "only one stage can take the rest; select this one's clusters",
                );
            }
            None => {}
        }
        if let Some(limit) = stage.max_concurrency.as_ref().filter(|limit| limit.of(1).is_none()) {
            errors.invalid(
                format!("{field}.maxConcurrency"),
                limit,
                "must be a number from 1, or a percentage from 1% to 100%",
            );
        }
        errors.within(format!("{field}.soakSeconds"), stage.soak_seconds, 0..=i32::MAX);
        check_windows(errors, &field, &stage.windows, request.context);
        for (position, (field, check)) in indexed(format!("{field}.checks"), &stage.checks).enumerate() {
            if stage.checks[..position].iter().any(|other| other.name == check.name) {
                errors.duplicate(format!("{field}.name"), &check.name);
            }
            check_query(errors, &field, check, spec.unit);
        }
    }
    Ok(())
}

fn check_windows(errors: &mut Errors, parent: &str, windows: &[RolloutWindow], context: &Context) {
    for (field, window) in indexed(format!("{parent}.windows"), windows) {
        errors.within(format!("{field}.durationSeconds"), window.duration_seconds, 1..=i32::MAX);
        let zone = match convoy_rollout::time_zone_of(window) {
            Ok(zone) => zone,
            Err(cause) => return errors.invalid(format!("{field}.timeZone"), &window.time_zone, cause),
        };
        let opens = convoy_cron::Schedule::new(&window.schedule, zone).and_then(|schedule| {
            schedule.after(context.now).ok_or_else(|| "it never occurs; correct the day".to_owned())
        });
        if let Err(cause) = opens {
            errors.invalid(format!("{field}.schedule"), &window.schedule, cause);
        }
    }
}

fn check_query(errors: &mut Errors, field: &str, check: &Check, unit: RolloutUnit) {
    labels::check_dns_label(errors, format!("{field}.name"), &check.name);
    labels::check_subdomain(errors, format!("{field}.provider"), &check.provider);
    errors.within(format!("{field}.intervalSeconds"), check.interval_seconds, 1..=i32::MAX);
    if check.query.trim().is_empty() {
        errors.required(format!("{field}.query"), "write a PromQL query");
    } else if let Err(error) = convoy_expression::check(&check.query, unit == RolloutUnit::Object) {
        errors.unacceptable(format!("{field}.query"), error);
    }
    let [min, max] = [("min", &check.min), ("max", &check.max)].map(|(name, text)| {
        let bound = text.parse::<f64>().ok().filter(|bound| bound.is_finite());
        if bound.is_none() && !text.is_empty() {
            errors.invalid(format!("{field}.{name}"), text, "must be a decimal number, such as \"0.01\"");
        }
        bound
    });
    if check.min.is_empty() && check.max.is_empty() {
        errors.required(format!("{field}.max"), "set max, min or both");
    } else if min.zip(max).is_some_and(|(min, max)| min > max) {
        errors.invalid(format!("{field}.min"), &check.min, "must not be above max");
    }
}

fn warnings(policy: &Value, _: &Context) -> Vec<String> {
    let is_unused = policy["spec"]["unit"] != "Release" && !policy["spec"]["settleSeconds"].is_null();
    is_unused.then(|| "spec.settleSeconds: has no effect unless spec.unit is Release".to_owned()).into_iter().collect()
}
