//! Puts the members' reports into the terms of the template, whose status is made from them.

use std::sync::Arc;

use convoy_api::{AggregatedStatusItem, Health, Metadata, RawJson, ResourceBinding, Work, keys};
use serde_json::Value;

const POD_COUNTS: [&str; 5] = ["replicas", "currentReplicas", "updatedReplicas", "readyReplicas", "availableReplicas"];

fn add(report: &mut AggregatedStatusItem, fields: &[&str], count: i64) {
    if let Some(mut status) = report.status.as_ref().and_then(|status| status.parse().ok()).filter(Value::is_object) {
        for field in fields {
            status[field] = status[field].as_i64().unwrap_or(0).saturating_add(count).max(0).into();
        }
        report.status = Some(RawJson::from(&status));
    }
}

/// How many more replicas the member was sent than its share.
fn overridden_replicas(work: &Work) -> Option<i64> {
    let sent = work.reported().filter(|it| it.identifier.group == "apps")?.receipt.as_ref()?.replicas?;
    Some(sent - work.metadata.annotation(keys::REPLICAS)?.parse::<i64>().ok()?)
}

/// Counts the replicas that an override took away as ready, once the rest are. Whoever waits for the template's replicas
/// would otherwise wait for ever.
pub(crate) fn count_overridden_replicas(report: &mut AggregatedStatusItem, work: &Work) {
    if let Some(added) = overridden_replicas(work)
        && added < 0
        && report.applied
        && report.health == Health::Healthy
    {
        add(report, &POD_COUNTS, -added);
    }
}

/// Leaves out the replicas that an override added, so that the copy counts as complete only when it is.
pub fn discount_added_replicas(reports: &mut [AggregatedStatusItem], works: &[Arc<Work>]) {
    for work in works {
        if let Some(added) = overridden_replicas(work).filter(|added| *added > 0)
            && let Some(report) = reports.iter_mut().find(|report| report.cluster_name == work.cluster())
        {
            add(report, &POD_COUNTS, -added);
        }
    }
}

/// Turns the sums over whole copies into the counts of one copy: the most that any cluster runs, and the least that any
/// has ready. Two copies of three ready replicas then read as three of three, and as less while either lags.
pub fn count_as_one_copy(status: &mut Value, template: &Value, reports: &[AggregatedStatusItem]) {
    let parse = |report: &AggregatedStatusItem| report.status.as_ref().and_then(|status| status.parse().ok());
    let copies: Vec<_> =
        reports.iter().map(|it| (parse(it).unwrap_or_default(), it.health != Health::Unknown)).collect();
    let (is_job, kind) = (template["apiVersion"] == "batch/v1", &template["kind"]);
    let is_native = is_job || template["apiVersion"] == "apps/v1";
    let (most, least): (&[&str], &[&str]) = if is_job {
        (&["active", "failed"], &["ready", "succeeded"])
    } else {
        (
            &["replicas", "unavailableReplicas"],
            &["updatedReplicas", "currentReplicas", "readyReplicas", "availableReplicas"],
        )
    };
    let Value::Object(fields) = status else { return };
    // A member's autoscaler may run more pods than the template asks for. Only a surge is a sign of an unfinished rollout.
    let is_surging = |(copy, _): &(Value, bool)| copy["replicas"].as_i64() > copy["updatedReplicas"].as_i64();
    let ceiling = template["spec"]["replicas"].as_i64().filter(|_| !copies.iter().any(is_surging)).unwrap_or(i64::MAX);
    for field in most.iter().chain(least) {
        let Some(sum) = fields.get(*field).and_then(Value::as_i64) else { continue };
        let needs_contact = ["ready", "readyReplicas", "availableReplicas"].contains(field);
        let counts = copies.iter().map(|(copy, is_live)| copy[field].as_i64().filter(|_| *is_live || !needs_contact));
        let counts = counts.map(Option::unwrap_or_default);
        let mut count =
            if most.contains(field) { counts.max() } else { counts.min() }.unwrap_or(0).min(sum).min(ceiling);
        if ["failed", "succeeded"].contains(field) {
            // The API server refuses to lower these.
            count = count.max(template["status"][field].as_i64().unwrap_or(0));
        }
        let is_required = *field == "replicas" || kind == "StatefulSet" && *field == "availableReplicas";
        if count == 0 && is_native && !is_required {
            fields.remove(*field);
        } else {
            fields[*field] = count.into();
        }
    }
    if let Some(replicas) = fields.get("replicas").filter(|_| fields.contains_key("fullyLabeledReplicas")).cloned() {
        fields["fullyLabeledReplicas"] = replicas;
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
    let manifest = work.manifest()?;
    let sent = manifest["metadata"]["annotations"][keys::TEMPLATE_GENERATION].as_str();
    let is_current = work.is_applied() && sent.is_some_and(|sent| sent.parse() == Ok(generation));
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn as_one(template: &Value, mut sums: Value, copies: [(Value, Health); 2]) -> Value {
        let report = |(status, health)| AggregatedStatusItem {
            status: Some(RawJson::from(&status)),
            health,
            ..Default::default()
        };
        count_as_one_copy(&mut sums, template, &copies.map(report));
        sums
    }

    #[test]
    fn whole_copies_read_as_the_one_that_lags_most() {
        let web = json!({"apiVersion": "apps/v1", "kind": "Deployment"});
        let pods = |all: i32, ready: i32| json!({"replicas": all, "readyReplicas": ready});
        for (other, health, expected) in [
            (pods(3, 3), Health::Healthy, pods(3, 3)),
            (pods(4, 2), Health::Unhealthy, pods(4, 2)),
            (pods(3, 3), Health::Unknown, json!({"replicas": 3})),
        ] {
            assert_eq!(as_one(&web, pods(7, 5), [(pods(3, 3), Health::Healthy), (other, health)]), expected);
        }
    }

    #[test]
    fn what_an_autoscaler_adds_is_no_surge() {
        let web = json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"replicas": 3}});
        let pods = |all: i32| json!({"replicas": all, "updatedReplicas": all, "readyReplicas": all});
        assert_eq!(as_one(&web, pods(14), [5, 9].map(|all| (pods(all), Health::Healthy))), pods(3));
    }

    #[test]
    fn a_jobs_counters_never_fall() {
        let copies = || [json!({"succeeded": 2}), json!({"succeeded": 1, "active": 1})].map(|it| (it, Health::Healthy));
        for (stored, expected) in [(0, 1), (3, 3)] {
            let job = json!({"apiVersion": "batch/v1", "kind": "Job", "status": {"succeeded": stored}});
            let status = as_one(&job, json!({"succeeded": 3, "active": 1}), copies());
            assert_eq!(status, json!({"succeeded": expected, "active": 1}));
        }
    }
}
