//! A policy's `spec.placement`.

use std::collections::BTreeSet;

use convoy_api::{
    AffinityTerm, ClusterAffinity, DivisionPreference, Placement, SchedulingType, SpreadConstraint, SpreadField,
    StaticWeight, WorkloadAffinity,
};
use serde_json::{Value, json};

use crate::edit::{fill, is_unset, items_mut, set};
use crate::labels::{check_key, check_selector};
use crate::refusal::{Errors, indexed};

const TERMS: &str = "spec.placement.clusterAffinities";
const WEIGHTS: &str = "spec.placement.replicaScheduling.weightPreference.staticWeightList";
const SPREAD: &str = "spec.placement.spreadConstraints";
const MAX_AFFINITY_NAME: usize = 32;

pub fn default(placement: &mut Value) {
    for constraint in items_mut(placement, "/spreadConstraints") {
        if is_unset(&constraint["spreadByLabel"]) {
            fill(constraint, "spreadByField", "cluster");
        }
        if constraint["minGroups"].is_null() || constraint["minGroups"] == 0 {
            set(constraint, "minGroups", 1);
        }
    }
    if let Some(scheduling) = placement.get_mut("replicaScheduling") {
        fill(scheduling, "replicaSchedulingType", "Divided");
        if scheduling["replicaSchedulingType"] == "Divided" {
            fill(scheduling, "replicaDivisionPreference", "Weighted");
        }
    }
}

/// Checks the limits that the CRD's schema puts on a placement. They apply to both policies and bindings.
pub fn check_limits(errors: &mut Errors, placement: &Placement) {
    for (field, name) in affinity_names(placement) {
        if name.is_empty() {
            errors.required(&field, "name the group");
        }
        errors.limit_length(field, name, MAX_AFFINITY_NAME);
    }
    for (field, entry) in indexed(WEIGHTS, static_weights(placement)).filter(|(_, entry)| entry.weight < 1) {
        let detail = "should be greater than or equal to 1; to give a cluster nothing, leave it out";
        errors.invalid(format!("{field}.weight"), entry.weight, detail);
    }
}

pub fn check(errors: &mut Errors, placement: &Placement) {
    check_limits(errors, placement);
    if let Some(affinity) = &placement.cluster_affinity {
        if !placement.cluster_affinities.is_empty() {
            errors.invalid(
                TERMS,
                &placement.cluster_affinities,
                "clusterAffinities cannot co-exist with clusterAffinity; keep one of them",
            );
        }
        check_affinity(errors, "spec.placement.clusterAffinity", affinity);
    }
    for (field, name) in affinity_names(placement).filter(|(_, name)| !name.is_empty()) {
        check_key(errors, field, name);
    }
    let mut names = BTreeSet::new();
    for (field, term) in indexed(TERMS, &placement.cluster_affinities) {
        if !names.insert(&term.affinity_name) {
            let detail = "each affinity term in a policy must have a unique name; rename this one";
            errors.invalid(format!("{field}.affinityName"), &term.affinity_name, detail);
        }
        check_affinity(errors, &field, &term.affinity);
        check_overflow(errors, &format!("{field}.overflowAffinities"), term, placement);
    }
    for (field, entry) in indexed(WEIGHTS, static_weights(placement)) {
        check_selector(errors, &format!("{field}.targetCluster"), entry.target_cluster.label_selector.as_ref());
    }
    for (field, toleration) in indexed("spec.placement.clusterTolerations", &placement.cluster_tolerations) {
        if matches!(toleration.operator.as_str(), "Lt" | "Gt") {
            errors.unsupported(format!("{field}.operator"), &toleration.operator, &["", "Exists", "Equal"]);
        }
    }
    check_spread(errors, &placement.spread_constraints);
    if let Some(affinity) = &placement.workload_affinity {
        check_workload_affinity(errors, affinity);
    }
}

pub fn check_affinity(errors: &mut Errors, field: &str, affinity: &ClusterAffinity) {
    check_selector(errors, field, affinity.label_selector.as_ref());
    let Some(selector) = &affinity.field_selector else { return };
    for (field, test) in indexed(format!("{field}.fieldSelector.matchExpressions"), &selector.match_expressions) {
        let (key, operator) = (test.key.as_str(), test.operator.as_str());
        if !matches!(key, "provider" | "region" | "zone") {
            let detail = format!("unsupported key {key:?}, must be provider, region, or zone");
            errors.invalid(format!("{field}.key"), key, detail);
        }
        if !matches!(operator, "In" | "NotIn") {
            let detail = format!("unsupported operator {operator:?}, must be In or NotIn");
            errors.invalid(format!("{field}.operator"), operator, detail);
        }
    }
}

fn static_weights(placement: &Placement) -> &[StaticWeight] {
    let preference = placement.replica_scheduling.as_ref().and_then(|scheduling| scheduling.weight_preference.as_ref());
    preference.map_or(&[], |preference| &preference.static_weight_list)
}

/// The names of the terms and of their overflow entries, each with its path.
fn affinity_names(placement: &Placement) -> impl Iterator<Item = (String, &String)> {
    let entries = indexed(TERMS, &placement.cluster_affinities).flat_map(|(field, term)| {
        let overflow = indexed(format!("{field}.overflowAffinities"), &term.overflow_affinities);
        [(field, &term.affinity_name)].into_iter().chain(overflow.map(|(field, entry)| (field, &entry.affinity_name)))
    });
    entries.map(|(field, name)| (format!("{field}.affinityName"), name))
}

fn check_overflow(errors: &mut Errors, field: &str, term: &AffinityTerm, placement: &Placement) {
    if term.overflow_affinities.is_empty() {
        return;
    }
    let follows_capacity = placement.replica_scheduling.as_ref().is_some_and(|scheduling| {
        scheduling.replica_scheduling_type == SchedulingType::Divided
            && (scheduling.replica_division_preference == Some(DivisionPreference::Aggregated)
                || scheduling.weight_preference.as_ref().is_some_and(|weights| weights.dynamic_weight.is_some()))
    });
    if !follows_capacity {
        let detail = "overflowAffinities can only be used together with dynamic weight or aggregated scheduling; \
                      set replicaScheduling to one of those";
        errors.invalid(field, &term.overflow_affinities, detail);
    }
    if term.affinity == ClusterAffinity::default() {
        let detail = "overflowAffinities can only be used together with the inline ClusterAffinity; \
                      give the term clusterNames or a selector of its own";
        errors.invalid(field, &term.overflow_affinities, detail);
    }
    let mut names = BTreeSet::from([&term.affinity_name]);
    for (field, entry) in indexed(field, &term.overflow_affinities) {
        if !names.insert(&entry.affinity_name) {
            let detail = "overflow affinity name must be unique within its term; rename this one";
            errors.invalid(format!("{field}.affinityName"), &entry.affinity_name, detail);
        }
        check_affinity(errors, &field, &entry.affinity);
    }
}

fn check_spread(errors: &mut Errors, constraints: &[SpreadConstraint]) {
    let mut used = BTreeSet::new();
    for (field, constraint) in indexed(SPREAD, constraints) {
        let mut refuse = |detail: &str| errors.invalid(&field, constraint, detail);
        if constraint.spread_by_field.is_some() && !constraint.spread_by_label.is_empty() {
            refuse("spreadByLabel should not co-exist with spreadByField; keep one of them");
        }
        if constraint.min_groups < 0 {
            refuse("minGroups lower than 0 is not allowed; use 1 or more");
        }
        if constraint.max_groups < 0 {
            refuse("maxGroups lower than 0 is not allowed; leave it out for no upper bound");
        }
        if (1..constraint.min_groups).contains(&constraint.max_groups) {
            refuse("maxGroups lower than minGroups is not allowed; raise it, or leave it out");
        }
        if let Some(by) = constraint.spread_by_field
            && !used.insert(by)
        {
            let by = json!(by);
            refuse(&format!(
                "multiple {} spread constraints are not allowed; merge them",
                by.as_str().unwrap_or_default()
            ));
        }
    }
    if !used.is_empty() && !used.contains(&SpreadField::Cluster) {
        let detail = "the cluster spread constraint must be enabled when another field is used; \
                      add one with spreadByField: cluster";
        errors.invalid(SPREAD, constraints, detail);
    }
}

fn check_workload_affinity(errors: &mut Errors, groups: &WorkloadAffinity) {
    for (name, group) in [("affinity", &groups.affinity), ("antiAffinity", &groups.anti_affinity)] {
        if let Some(group) = group {
            check_key(
                errors,
                format!("spec.placement.workloadAffinity.{name}.groupByLabelKey"),
                &group.group_by_label_key,
            );
        }
    }
    if groups.affinity.is_some() && groups.affinity == groups.anti_affinity {
        let detail = "affinity and antiAffinity must not use the same groupByLabelKey; change one of them";
        errors.invalid("spec.placement.workloadAffinity", groups, detail);
    }
}
