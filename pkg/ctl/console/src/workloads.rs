//! A workload's row in the grid, from its binding and its rollout alone.

use std::collections::BTreeMap;

use convoy_api::{CONTESTED, Conditions, DRIFTED, Health, ResourceBinding, RolloutPhase, RolloutStatus, TemplateId};
use convoy_interpreter::PodCounts;
use convoy_planner::targets;
use convoy_preview::{State, has_replicas, problem_of, reports_of, trouble_of_job};
use serde_json::{Value, json};

pub(crate) fn clusters_of(binding: &ResourceBinding) -> impl Iterator<Item = &str> {
    targets(binding).into_keys().chain(reports_of(binding).iter().map(|report| report.cluster_name.as_str()))
}

/// Why a member's copy differs from the hub's.
pub(crate) fn drift(binding: &ResourceBinding) -> Option<&convoy_api::Condition> {
    let conditions = &binding.status.as_ref()?.conditions;
    [CONTESTED, DRIFTED].into_iter().find_map(|kind| conditions.find(kind).filter(|it| it.is_true()))
}

/// `given_up` is the object's rollout, or its release's, if that has failed or been rolled back.
pub(crate) fn row(binding: &ResourceBinding, given_up: Option<&RolloutStatus>) -> Value {
    let (kind, wanted) = (&binding.spec.resource, targets(binding));
    let is_at_zero = has_replicas(binding) && binding.spec.replicas == 0;
    let cell = |name: &str| {
        let report = reports_of(binding).iter().find(|report| report.cluster_name == name);
        let held = binding.status.iter().flat_map(|status| &status.held_copies).find(|copy| copy.cluster_name == name);
        let of_job = report.and_then(|report| trouble_of_job(binding, report));
        let (state, detail) = match (held, report, &of_job) {
            (Some(held), ..) => ("Held", held.message.as_str()),
            (_, None, _) => ("Waiting", "The hub has not written its Work"),
            (_, Some(report), _) if !report.applied => ("NotApplied", report.applied_message.as_str()),
            (.., Some(it)) => (if it.state == State::Blocked { "Failed" } else { "NotStarted" }, it.message.as_str()),
            (_, Some(report), _) => match report.health {
                Health::Healthy if is_at_zero => ("AtZero", ""),
                Health::Healthy if given_up.is_some_and(|it| it.phase == RolloutPhase::RolledBack) => {
                    ("EarlierRevision", "")
                }
                Health::Healthy => ("Healthy", ""),
                Health::Unhealthy => ("Unhealthy", ""),
                Health::Unknown => ("Unknown", ""),
            },
        };
        let replicas = held.map_or(wanted.get(name).copied().flatten(), |held| held.replicas);
        let status =
            report.filter(|it| it.health != Health::Unknown).and_then(|report| report.status.as_ref()?.parse().ok());
        let ready = status.and_then(|status| PodCounts::of(&kind.api_version, &kind.kind, &status).ready);
        json!({"state": state, "detail": detail, "replicas": replicas, "ready": ready})
    };
    let cells: BTreeMap<_, _> = clusters_of(binding).map(|name| (name, cell(name))).collect();
    json!({
        "id": TemplateId::from(kind),
        "problem": problem_of(binding),
        "givenUp": given_up.map(|it| json!({"phase": it.phase, "message": it.message})),
        "isAtZero": is_at_zero,
        "cells": cells,
    })
}
