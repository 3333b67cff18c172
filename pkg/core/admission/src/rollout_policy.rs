//! RolloutPolicy and ClusterRolloutPolicy.

use convoy_api::{Metadata, RolloutPolicy};

use crate::refusal::{Errors, indexed};
use crate::{AdmissionError, Request, Rules, labels, placement};

pub const RULES: Rules = Rules { default: |_, _, _| {}, validate, warnings: |_, _| Vec::new() };

const MAX_STAGES: usize = 32;

fn validate(request: &Request<'_>, errors: &mut Errors) -> Result<(), AdmissionError> {
    let Some(RolloutPolicy { metadata, spec }) = request.changed()? else { return Ok(()) };
    let namespace = if request.object["kind"] == "RolloutPolicy" { metadata.namespace() } else { "" };
    if spec.resource_selectors.is_empty() {
        errors.required("spec.resourceSelectors", "select what to roll out in stages");
    }
    labels::check_resource_selectors(errors, &spec.resource_selectors, namespace);
    errors.within("spec.progressDeadlineSeconds", spec.progress_deadline_seconds, 1..=i32::MAX);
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
    }
    Ok(())
}
