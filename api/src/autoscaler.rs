//! FederatedHPA.

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, LabelSelector, Quantity};

pub const ABLE_TO_SCALE: &str = "AbleToScale";
pub const SCALING_ACTIVE: &str = "ScalingActive";
pub const SCALING_LIMITED: &str = "ScalingLimited";

/// The same as the spec of a HorizontalPodAutoscaler.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "autoscaling.karmada.io", version = "v1alpha1", category = "karmada-io")]
#[kube(kind = "FederatedHPA", shortname = "fhpa", namespaced, status = "FederatedHpaStatus")]
#[kube(doc = "Scales a template by the load on its pods in all clusters.")]
#[kube(printcolumn = r#"{"name":"Reference-Kind","type":"string","jsonPath":".spec.scaleTargetRef.kind"}"#)]
#[kube(printcolumn = r#"{"name":"Reference-Name","type":"string","jsonPath":".spec.scaleTargetRef.name"}"#)]
#[kube(printcolumn = r#"{"name":"MinPods","type":"integer","jsonPath":".spec.minReplicas"}"#)]
#[kube(printcolumn = r#"{"name":"MaxPods","type":"integer","jsonPath":".spec.maxReplicas"}"#)]
#[kube(printcolumn = r#"{"name":"Replicas","type":"integer","jsonPath":".status.currentReplicas"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[kube(derive = "Default", derive = "PartialEq")]
#[serde(rename_all = "camelCase")]
pub struct FederatedHpaSpec {
    pub scale_target_ref: CrossVersionObjectReference,
    /// By default 1.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub min_replicas: Option<i32>,
    pub max_replicas: i32,
    /// The one that asks for most replicas decides. By default, 80% of the requested CPU.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub metrics: Vec<Metric<Targeted>>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub behavior: Option<Behavior>,
}

/// An object in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CrossVersionObjectReference {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub api_version: String,
    pub kind: String,
    pub name: String,
}

/// Has the one source that its type names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Metric<A> {
    #[serde(rename = "type")]
    pub kind: MetricKind,
    /// CPU or memory of each pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<ResourceMetric<A>>,
    /// CPU or memory of one container in each pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container_resource: Option<ContainerMetric<A>>,
    /// A custom metric of each pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<NamedMetric<A>>,
    /// A custom metric of one object, added up over the clusters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectMetric<A>>,
    /// A metric from outside Kubernetes. A series that several clusters report counts once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external: Option<NamedMetric<A>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum MetricKind {
    #[default]
    Resource,
    ContainerResource,
    Pods,
    Object,
    External,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceMetric<A> {
    pub name: String,
    #[serde(flatten)]
    pub amount: A,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContainerMetric<A> {
    pub name: String,
    pub container: String,
    #[serde(flatten)]
    pub amount: A,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NamedMetric<A> {
    pub metric: MetricName,
    #[serde(flatten)]
    pub amount: A,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectMetric<A> {
    pub described_object: CrossVersionObjectReference,
    pub metric: MetricName,
    #[serde(flatten)]
    pub amount: A,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MetricName {
    pub name: String,
    /// Chooses among the metric's series.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub selector: Option<LabelSelector>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Targeted {
    pub target: MetricTarget,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Measured {
    pub current: MetricValue,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MetricTarget {
    #[serde(rename = "type")]
    pub kind: TargetKind,
    #[serde(flatten)]
    pub amount: MetricValue,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TargetKind {
    #[default]
    Utilization,
    Value,
    AverageValue,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MetricValue {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub value: Option<Quantity>,
    /// For each pod.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub average_value: Option<Quantity>,
    /// In percent of the pods' requests.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub average_utilization: Option<i32>,
}

impl Metric<Targeted> {
    /// The target of the metric source that `type` names, or `None` if that source is missing.
    pub fn target(&self) -> Option<&MetricTarget> {
        let targeted = match self.kind {
            MetricKind::Resource => &self.resource.as_ref()?.amount,
            MetricKind::ContainerResource => &self.container_resource.as_ref()?.amount,
            MetricKind::Pods => &self.pods.as_ref()?.amount,
            MetricKind::Object => &self.object.as_ref()?.amount,
            MetricKind::External => &self.external.as_ref()?.amount,
        };
        Some(&targeted.target)
    }

    /// This metric with its current value, as it appears in the status.
    pub fn measured(&self, current: MetricValue) -> Metric<Measured> {
        let Self { kind, resource, container_resource, pods, object, external } = self.clone();
        let measured = Measured { current };
        let named = |it: NamedMetric<Targeted>| NamedMetric { metric: it.metric, amount: measured.clone() };
        Metric {
            kind,
            resource: resource.map(|it| ResourceMetric { name: it.name, amount: measured.clone() }),
            container_resource: container_resource.map(|it| ContainerMetric {
                name: it.name,
                container: it.container,
                amount: measured.clone(),
            }),
            pods: pods.map(named),
            object: object.map(|it| ObjectMetric {
                described_object: it.described_object,
                metric: it.metric,
                amount: measured.clone(),
            }),
            external: external.map(named),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Behavior {
    /// By default, the greater of 4 pods and 100% in 15 seconds, at once.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub scale_up: Option<ScalingRules>,
    /// By default, any number of pods, after the hub's stabilization window.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub scale_down: Option<ScalingRules>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScalingRules {
    /// The count moves only as far as every recommendation of so many seconds allows.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub stabilization_window_seconds: Option<i32>,
    /// Max takes the policy that allows the greatest change, and Min the least.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub select_policy: Option<PolicyChoice>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub policies: Vec<ScalingPolicy>,
    /// The share by which a metric may miss its target in this direction. By default, the hub's.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub tolerance: Option<Quantity>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PolicyChoice {
    #[default]
    Max,
    Min,
    Disabled,
}

/// The greatest change within a period.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScalingPolicy {
    #[serde(rename = "type")]
    pub unit: ScalingUnit,
    pub value: i32,
    pub period_seconds: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ScalingUnit {
    #[default]
    Pods,
    Percent,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FederatedHpaStatus {
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub observed_generation: i64,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub last_scale_time: Option<Timestamp>,
    /// The template's count.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(range(min = 0))]
    pub current_replicas: i32,
    #[serde(default)]
    #[schemars(range(min = 0), transform = crate::crds::without_default)]
    pub desired_replicas: i32,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub current_metrics: Vec<Metric<Measured>>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub conditions: Vec<Condition>,
}
