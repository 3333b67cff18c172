//! Puts the members' reports into the terms of the template, whose status is made from them.

use std::sync::Arc;

use convoy_api::{AggregatedStatusItem, Health, Metadata, RawJson, ResourceBinding, Work, keys};
use serde_json::Value;

const POD_COUNTS: [&str; 4] = ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"];

fn add(report: &mut AggregatedStatusItem, fields: &[&str], count: i64) {
    if let Some(mut status) = report.status.as_ref().and_then(|status| status.parse().ok()).filter(Value::is_object) {
        for field in fields {
            status[field] = status[field].as_i64().unwrap_or(0).saturating_add(count).into();
        }
        report.status = Some(RawJson::from(&status));
    }
}

/// Counts the replicas that an override took away as ready, once the rest are. Whoever waits for the template's replicas
/// would otherwise wait for ever.
pub(crate) fn count_overridden_replicas(report: &mut AggregatedStatusItem, work: &Work) {
    let Some(reported) = work.reported().filter(|it| it.identifier.group == "apps") else { return };
    let given = work.metadata.annotation(keys::REPLICAS).and_then(|count| count.parse::<i64>().ok());
    let sent = reported.receipt.as_ref().and_then(|receipt| receipt.replicas);
    if let Some((given, sent)) = given.zip(sent)
        && given > sent
        && report.applied
        && report.health == Health::Healthy
    {
        add(report, &POD_COUNTS, given - sent);
    }
}

/// Adds what a divided Job's former copies completed, and an empty report for completions that have no cluster yet.
pub(crate) fn count_other_completions(reports: &mut Vec<AggregatedStatusItem>, binding: &ResourceBinding) {
    let Some(record) = binding.run_record().filter(|record| record.counts_completions) else { return };
    if let Some(report) = reports.iter_mut().find(|report| report.status.is_some()).filter(|_| record.done > 0) {
        add(report, &["succeeded"], record.done.into());
    }
    if record.unassigned() > 0 && !crate::finished::is_marked(binding) {
        reports.push(AggregatedStatusItem::default());
    }
}

/// The status that the only member of a template has reported. The member's generations mean nothing on the hub, so each
/// `observedGeneration` becomes the template's `generation` if it speaks of that, and otherwise the one before.
pub fn mirrored_status(works: &[Arc<Work>], generation: i64) -> Option<Value> {
    let mut copies = works.iter().filter(|work| !work.metadata.is_terminating() && !work.is_only_dry_run());
    let (Some(work), None) = (copies.next(), copies.next()) else { return None };
    let reported = work.reported()?;
    let mut status = reported.status.as_ref()?.parse().ok()?;
    let manifest = work.spec.workload.manifests.first()?.parse().ok()?;
    let is_current =
        work.is_applied() && manifest["metadata"]["annotations"][keys::TEMPLATE_GENERATION] == generation.to_string();
    translate(&mut status, &|seen| if is_current && seen >= reported.generation { generation } else { generation - 1 });
    Some(status)
}

fn translate(value: &mut Value, on_the_hub: &dyn Fn(i64) -> i64) {
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                match field.as_i64().filter(|_| name == "observedGeneration") {
                    Some(seen) => *field = on_the_hub(seen).into(),
                    None => translate(field, on_the_hub),
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| translate(item, on_the_hub)),
        _ => {}
    }
}
