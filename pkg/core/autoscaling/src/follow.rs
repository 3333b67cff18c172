//! Computes the replica count of a Deployment whose copies are scaled in the members.

use convoy_api::{Metadata, ResourceBinding};
use serde_json::Value;

/// Returns the sum of the members' replica counts, if scheduling and status have settled and the sum differs from the
/// template's count.
pub fn replicas_to_follow(deployment: &Value, binding: &ResourceBinding) -> Option<i64> {
    let spec = &binding.spec;
    let status = binding.status.as_ref()?;
    let is_settled = spec.is_divided()
        && deployment["spec"]["replicas"] == spec.replicas
        && status.scheduler_observed_generation == binding.metadata.generation()
        && status.held_copies.is_empty();
    let running = spec.clusters.iter().map(|target| {
        let report = status.aggregated_status.iter().find(|report| report.cluster_name == target.name)?;
        report.status.as_ref()?.parse().ok()?["replicas"].as_i64().filter(|count| *count > 0)
    });
    let sum: i64 = running.sum::<Option<_>>()?;
    (is_settled && sum > 0 && deployment["status"]["replicas"] == sum && sum != i64::from(spec.replicas)).then_some(sum)
}
