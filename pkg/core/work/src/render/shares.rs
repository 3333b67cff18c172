//! The numbers besides the replicas that are divided between clusters.

use std::collections::BTreeMap;

use convoy_api::{Metadata, ResourceBinding, keys};
use serde_json::Value;

use crate::render::Error;

/// Gives a divided Job the completions that its binding records for the cluster. Another scheduler keeps no such record,
/// and the completions then follow the parallelism.
pub(super) fn divide_completions(manifest: &mut Value, binding: &ResourceBinding, cluster: &str) {
    let (spec, record) = (&binding.spec, binding.run_record().filter(|record| record.counts_completions));
    if let Some(share) = record.and_then(|record| record.shares.get(cluster).copied()) {
        manifest["spec"]["completions"] = share.into();
    } else if spec.resource.api_version == "batch/v1"
        && spec.resource.kind == "Job"
        && spec.replicas > 0
        && spec.is_divided()
    {
        let weights: Vec<_> = spec.clusters.iter().map(|it| (it.name.as_str(), it.replicas.into())).collect();
        if weights.iter().any(|(name, _)| *name == cluster) {
            divide(manifest, "/spec/completions", &weights, &spec.resource.uid, cluster);
        }
    }
}

/// Divides a disruption budget's absolute number as the replicas that it covers are divided. A percentage holds in each
/// cluster as it is.
pub(super) fn divide_budget(manifest: &mut Value, binding: &ResourceBinding, cluster: &str) {
    let Some(covered) = binding.metadata.annotation(keys::COVERED_REPLICAS) else { return };
    let Ok(covered) = serde_json::from_str::<BTreeMap<String, i64>>(covered) else { return };
    let weights: Vec<_> = covered.iter().map(|(name, replicas)| (name.as_str(), *replicas)).collect();
    for pointer in ["/spec/minAvailable", "/spec/maxUnavailable"] {
        divide(manifest, pointer, &weights, &binding.spec.resource.uid, cluster);
    }
}

/// Gives a StatefulSet the cluster's range of ordinals. The destination of a move takes over the range of its source.
pub(super) fn set_ordinals(manifest: &mut Value, binding: &ResourceBinding, cluster: &str) -> Result<(), Error> {
    let Some(ranges) = binding.ordinal_ranges() else { return Ok(()) };
    let source = binding.data_move().filter(|record| record.to == cluster).map(|record| record.from);
    let Some(&start) = ranges.get(source.as_deref().unwrap_or(cluster)) else { return Ok(()) };
    let room = ranges.values().filter(|other| **other > start).map(|next| next - start).min();
    if let Some(room) = room.filter(|room| manifest["spec"]["replicas"].as_i64() > Some(*room)) {
        return Err(Error::RangeFull(room));
    }
    if manifest["spec"]["ordinals"]["start"].as_i64().unwrap_or(0) != start {
        manifest["spec"]["ordinals"]["start"] = start.into();
    }
    Ok(())
}

fn divide(manifest: &mut Value, pointer: &str, weights: &[(&str, i64)], uid: &str, cluster: &str) {
    if let Some(field) = manifest.pointer_mut(pointer)
        && let Some(total) = field.as_i64().and_then(|total| i32::try_from(total).ok())
    {
        let position = weights.iter().position(|(name, _)| *name == cluster);
        *field = position.map_or(0, |position| convoy_scheduler::apportion(total, weights, uid)[position]).into();
    }
}
