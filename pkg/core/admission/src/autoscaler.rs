//! FederatedHPA.

use convoy_api::{
    Behavior, CrossVersionObjectReference, FederatedHPA, Metric, MetricKind, MetricName, MetricValue, Quantity,
    ScalingRules, Targeted,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::refusal::{Errors, indexed};
use crate::{AdmissionError, Context, Request, Rules, edit, labels};

pub const RULES: Rules = Rules { default, validate, warnings: |_, _| Vec::new() };

fn default(autoscaler: &mut Value, _: Option<&Value>, _: &Context) {
    let Some(spec) = autoscaler.get_mut("spec") else { return };
    edit::fill(spec, "minReplicas", 1);
    if edit::is_unset(&spec["metrics"]) {
        edit::set(spec, "metrics", json!([convoy_autoscaling::default_metric()]));
    }
    if let Ok(behavior) = Behavior::deserialize(&spec["behavior"]) {
        edit::set(spec, "behavior", json!(convoy_autoscaling::with_defaults(&behavior)));
    }
}

fn validate(request: &Request<'_>, errors: &mut Errors) -> Result<(), AdmissionError> {
    let Some(FederatedHPA { spec, .. }) = request.changed()? else { return Ok(()) };
    check_reference(errors, "spec.scaleTargetRef", &spec.scale_target_ref);
    let least = spec.min_replicas.unwrap_or(1);
    errors.within("spec.minReplicas", least, 1..=i32::MAX);
    if spec.max_replicas < least.max(1) {
        errors.invalid(
            "spec.maxReplicas",
            spec.max_replicas,
            "must be greater than 0, and greater than or equal to `minReplicas`",
        );
    }
    for (field, metric) in indexed("spec.metrics", &spec.metrics) {
        check_metric(errors, &field, metric);
    }
    let Behavior { scale_up, scale_down } = spec.behavior.unwrap_or_default();
    for (direction, rules) in [("scaleUp", scale_up), ("scaleDown", scale_down)] {
        if let Some(rules) = &rules {
            check_rules(errors, &format!("spec.behavior.{direction}"), rules);
        }
    }
    Ok(())
}

pub fn check_reference(errors: &mut Errors, field: &str, object: &CrossVersionObjectReference) {
    labels::check_path_segment(errors, format!("{field}.kind"), &object.kind);
    labels::check_path_segment(errors, format!("{field}.name"), &object.name);
}

fn check_metric(errors: &mut Errors, parent: &str, metric: &Metric<Targeted>) {
    let sources = [
        (MetricKind::Resource, "resource", metric.resource.is_some()),
        (MetricKind::ContainerResource, "containerResource", metric.container_resource.is_some()),
        (MetricKind::Pods, "pods", metric.pods.is_some()),
        (MetricKind::Object, "object", metric.object.is_some()),
        (MetricKind::External, "external", metric.external.is_some()),
    ];
    for (kind, source, is_set) in sources {
        let field = format!("{parent}.{source}");
        match (kind == metric.kind, is_set) {
            (true, true) => check_source(errors, &field, metric),
            (true, false) => errors.required(field, "must populate information for the given metric source"),
            (false, true) => errors.forbidden(field, "must populate the given metric source only"),
            (false, false) => {}
        }
    }
}

fn check_source(errors: &mut Errors, field: &str, metric: &Metric<Targeted>) {
    let resource = metric.resource.iter().map(|it| &it.name).chain(metric.container_resource.iter().map(|it| &it.name));
    for name in resource {
        labels::check_key(errors, format!("{field}.name"), name);
    }
    if let Some(source) = &metric.container_resource {
        labels::check_dns_label(errors, format!("{field}.container"), &source.container);
    }
    if let Some(source) = &metric.object {
        check_reference(errors, &format!("{field}.describedObject"), &source.described_object);
    }
    let named = metric
        .pods
        .iter()
        .chain(&metric.external)
        .map(|it| &it.metric)
        .chain(metric.object.iter().map(|it| &it.metric));
    for MetricName { name, selector } in named {
        labels::check_path_segment(errors, format!("{field}.metric.name"), name);
        if let Some(selector) = selector {
            labels::check_tests(errors, &format!("{field}.metric.selector"), selector);
        }
    }

    let Some(target) = metric.target() else { return };
    let MetricValue { value, average_value, average_utilization } = target.amount;
    let amounts = [
        ("value", value),
        ("averageValue", average_value),
        ("averageUtilization", average_utilization.map(|it| Quantity::from_units(it.into()))),
    ];
    let allowed: &[_] = match metric.kind {
        MetricKind::Resource | MetricKind::ContainerResource => &["averageUtilization", "averageValue"],
        MetricKind::Pods => &["averageValue"],
        MetricKind::Object | MetricKind::External => &["value", "averageValue"],
    };
    let mut given = amounts.iter().filter(|(name, amount)| allowed.contains(name) && amount.is_some());
    match (given.next(), given.next()) {
        (None, _) => errors.required(format!("{field}.target"), format!("set {}", allowed.join(" or "))),
        (Some(_), Some(_)) => {
            errors.forbidden(format!("{field}.target"), format!("may not set both {}", allowed.join(" and ")));
        }
        (Some((name, amount)), None) if *amount <= Some(Quantity::default()) => {
            errors.invalid(format!("{field}.target.{name}"), amount, "must be greater than 0");
        }
        _ => {}
    }
}

fn check_rules(errors: &mut Errors, parent: &str, rules: &ScalingRules) {
    errors.within(
        format!("{parent}.stabilizationWindowSeconds"),
        rules.stabilization_window_seconds.unwrap_or(0),
        0..=3600,
    );
    for (field, policy) in indexed(format!("{parent}.policies"), &rules.policies) {
        errors.within(format!("{field}.value"), policy.value, 1..=i32::MAX);
        errors.within(format!("{field}.periodSeconds"), policy.period_seconds, 1..=1800);
    }
    if let Some(tolerance) = rules.tolerance.filter(|tolerance| *tolerance < Quantity::default()) {
        errors.invalid(format!("{parent}.tolerance"), tolerance, "must be greater than or equal to 0");
    }
}
