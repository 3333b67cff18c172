//! Gives each cluster of a StatefulSet a range of ordinals of its own, so that no two pods in the fleet share a name.
//!
//! A range never changes while its cluster has it, because that would rename pods and orphan their claims.

use std::collections::BTreeMap;

use convoy_api::loose::items;
use convoy_api::{Metadata, ResourceBinding, has_unique_ordinals, keys};
use convoy_safe_removal::may_leave_claims;
use serde_json::Value;

use crate::ObservedState;

/// The distance between two ranges, and so the most replicas that one cluster can run.
const RANGE: i64 = 1000;

pub(crate) fn first_ordinal(manifest: &Value) -> i64 {
    manifest["spec"]["ordinals"]["start"].as_i64().unwrap_or(0)
}

/// Whether renaming a pod would leave its data behind, against the user's wish.
fn keeps_data(template: &Value) -> bool {
    !items(&template["spec"]["volumeClaimTemplates"]).is_empty() && !may_leave_claims(template)
}

/// The first ordinal and the number of replicas that each cluster has been sent.
fn in_use<'a>(observed: &ObservedState<'a>) -> BTreeMap<&'a str, (i64, i64)> {
    let live = observed.copies().filter(|work| !work.metadata.is_terminating());
    let ranges = live.filter_map(|work| {
        let manifest = work.manifest()?;
        Some((work.cluster(), (first_ordinal(&manifest), manifest["spec"]["replicas"].as_i64().unwrap_or(1).max(1))))
    });
    ranges.collect()
}

/// The clusters whose ordinals overlap those of a cluster before them.
fn overlapping<'a>(ranges: &BTreeMap<&'a str, (i64, i64)>) -> Vec<&'a str> {
    let overlaps = |cluster: &&&str| {
        let (start, count) = ranges[**cluster];
        let mut earlier = ranges.iter().take_while(|(other, _)| other < cluster);
        earlier.any(|(_, (other, others))| start < other + others && *other < start + count)
    };
    ranges.keys().filter(overlaps).copied().collect()
}

/// Records the ranges that clusters run already, as they do when the annotation is new or the hub has been restored.
pub(crate) fn adopt(binding: &mut ResourceBinding, observed: &ObservedState<'_>) {
    let (template, stored) = (&observed.template.object, binding.ordinal_ranges());
    if !has_unique_ordinals(template) {
        let would_rename = stored.iter().flat_map(BTreeMap::values).any(|start| *start != first_ordinal(template));
        if stored.is_some() && !(would_rename && keeps_data(template)) && binding.data_move().is_none() {
            binding.set_ordinal_ranges(None);
        }
        return;
    }
    let destination = binding.data_move().map(|record| record.to);
    let is_known = |cluster: &str| {
        stored.as_ref().is_some_and(|ranges| ranges.contains_key(cluster)) || destination.as_deref() == Some(cluster)
    };
    if stored.is_some() && observed.copies().all(|work| is_known(work.cluster())) {
        return;
    }
    let mut running = in_use(observed);
    let renamed = if stored.is_none() { overlapping(&running) } else { Vec::new() };
    if !renamed.is_empty() && keeps_data(template) {
        return;
    }
    running.retain(|cluster, _| !is_known(cluster) && !renamed.contains(cluster));
    let mut ranges = stored.unwrap_or_default();
    ranges.extend(running.into_iter().map(|(cluster, (start, _))| (cluster.to_owned(), start)));
    for cluster in renamed {
        ranges.insert(cluster.to_owned(), next_range(&ranges, binding, template));
    }
    binding.set_ordinal_ranges(Some(&ranges));
}

/// Gives a new range to each target that has none, apart from one that is to take another's over.
pub(crate) fn assign(binding: &mut ResourceBinding, template: &Value) {
    let Some(mut ranges) = binding.ordinal_ranges() else { return };
    let destination = binding.data_move().map(|record| record.to);
    for target in &binding.spec.clusters {
        if !ranges.contains_key(&target.name) && destination.as_ref() != Some(&target.name) {
            ranges.insert(target.name.clone(), next_range(&ranges, binding, template));
        }
    }
    binding.set_ordinal_ranges(Some(&ranges));
}

fn next_range(ranges: &BTreeMap<String, i64>, binding: &ResourceBinding, template: &Value) -> i64 {
    let after = |last: &i64| (last + i64::from(binding.spec.replicas.max(1)) + RANGE - 1) / RANGE * RANGE;
    ranges.values().max().map_or(first_ordinal(template), after)
}

pub(crate) fn hand_over(binding: &mut ResourceBinding, from: &str, to: &str) {
    if let Some(mut ranges) = binding.ordinal_ranges()
        && let Some(start) = ranges.remove(from)
    {
        ranges.insert(to.to_owned(), start);
        binding.set_ordinal_ranges(Some(&ranges));
    }
}

/// Why the template's annotation is not followed, or its removal is not.
pub fn ordinals_problem(binding: &ResourceBinding, template: &Value) -> Option<String> {
    let (key, has_ranges) = (keys::ORDINALS, binding.metadata.annotation(keys::ORDINAL_RANGES).is_some());
    let allow = "To allow that, annotate it with convoy.dev/data=leave";
    match (has_unique_ordinals(template), has_ranges) {
        (true, false) if keeps_data(template) => Some(format!(
            "{key} is refused: its clusters run pods of the same names, and renaming them would orphan their claims. {allow}"
        )),
        (false, true) if keeps_data(template) => Some(format!(
            "its clusters keep their ordinals without {key}=unique, because renaming pods would orphan their claims. {allow}"
        )),
        (false, false) if template["metadata"]["annotations"][key].is_string() => {
            Some(format!("{key} has no effect; it takes the value unique, on a StatefulSet"))
        }
        _ => None,
    }
}
