//! A workload's row in the grid, from its binding alone.

use std::collections::BTreeMap;

use convoy_api::{
    AggregatedStatusItem, Conditions, DRIFTED, Health, INTERPRETED, MOVE_STALLED, ResourceBinding, SCHEDULED,
    TemplateId,
};
use convoy_interpreter::PodCounts;
use convoy_planner::targets;
use serde_json::{Value, json};

fn reports(binding: &ResourceBinding) -> &[AggregatedStatusItem] {
    binding.status.as_ref().map_or(&[], |status| &status.aggregated_status)
}

/// Returns the message of a problem with the workload as a whole, as opposed to one in a single cluster.
fn problem(binding: &ResourceBinding) -> Option<&str> {
    let conditions = &binding.status.as_ref()?.conditions;
    let bad = [
        (INTERPRETED, false),
        (SCHEDULED, false),
        (MOVE_STALLED, true),
        (DRIFTED, true),
        (convoy_api::CONTESTED, true),
    ];
    bad.into_iter()
        .find_map(|(kind, holds)| conditions.find(kind).filter(|it| it.is_true() == holds))
        .map(|it| it.message.as_str())
}

pub(crate) fn is_troubled(binding: &ResourceBinding) -> bool {
    problem(binding).is_some()
        || reports(binding).iter().any(|report| !report.applied || report.health != Health::Healthy)
}

pub(crate) fn clusters_of(binding: &ResourceBinding) -> impl Iterator<Item = &str> {
    targets(binding).into_keys().chain(reports(binding).iter().map(|report| report.cluster_name.as_str()))
}

pub(crate) fn row(binding: &ResourceBinding) -> Value {
    let kind = &binding.spec.resource;
    let wanted = targets(binding);
    let cell = |name: &str| {
        let report = reports(binding).iter().find(|report| report.cluster_name == name);
        let held = binding.status.iter().flat_map(|status| &status.held_copies).find(|copy| copy.cluster_name == name);
        let (state, detail) = match (held, report) {
            (Some(held), _) => ("Held", held.message.as_str()),
            (_, None) => ("Waiting", "The hub has not written its Work"),
            (_, Some(report)) if !report.applied => ("NotApplied", report.applied_message.as_str()),
            (_, Some(report)) if report.health == Health::Unknown => ("Unknown", ""),
            (_, Some(report)) => (if report.health == Health::Healthy { "Healthy" } else { "Unhealthy" }, ""),
        };
        let replicas = held.map_or(wanted.get(name).copied().flatten(), |held| held.replicas);
        let status =
            report.filter(|it| it.health != Health::Unknown).and_then(|report| report.status.as_ref()?.parse().ok());
        let ready = status.and_then(|status| PodCounts::of(&kind.api_version, &kind.kind, &status).ready);
        json!({"state": state, "detail": detail, "replicas": replicas, "ready": ready})
    };
    let cells: BTreeMap<_, _> = clusters_of(binding).map(|name| (name, cell(name))).collect();
    json!({"id": TemplateId::from(kind), "problem": problem(binding), "cells": cells})
}
