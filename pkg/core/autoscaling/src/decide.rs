//! One evaluation of a FederatedHPA: computes a replica count from the load, with the conditions that explain it.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use convoy_api::{
    ABLE_TO_SCALE, FederatedHpaSpec, Measured, Metric, MetricKind, SCALING_ACTIVE, SCALING_LIMITED, Targeted,
};
use jiff::Timestamp;

use crate::pace::{Pace, with_defaults};
use crate::propose::Calculator;
use crate::readings::{self, Answers};
use crate::{Pod, Settings, tolerances};

/// A cluster that runs the workload.
#[derive(Clone, Debug)]
pub struct ClusterLoad {
    pub cluster: String,
    /// The replicas that are assigned to the cluster. 0 for an old copy that is held during a move.
    pub replicas: i32,
    pub pods: Result<Vec<Pod>, String>,
}

#[derive(Clone, Debug, Default)]
pub struct Load {
    pub cluster_loads: Vec<ClusterLoad>,
    /// How many pods one replica of the template stands for.
    pub copies: i32,
    /// In the order of the metrics.
    pub answers: Vec<Answers>,
}

/// A condition without its timestamp.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub kind: &'static str,
    pub holds: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Verdict {
    pub fn new(kind: &'static str, holds: bool, reason: &'static str, message: impl Into<String>) -> Self {
        Self { kind, holds, reason, message: message.into() }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Decision {
    pub desired: i32,
    /// Why the count is to change.
    pub reason: String,
    pub metrics: Vec<Metric<Measured>>,
    pub verdicts: Vec<Verdict>,
    /// A condition for each metric that could not be computed.
    pub failures: Vec<Verdict>,
}

/// The state that one FederatedHPA keeps between evaluations.
#[derive(Clone, Debug, Default)]
pub struct History {
    pace: Pace,
    /// Pairs of an Object or External metric and a cluster that has reported it.
    suppliers: BTreeSet<(String, String)>,
}

impl History {
    /// Returns the decision if it can be made without reading metrics: the count is 0 or outside the allowed range.
    pub fn without_load(spec: &FederatedHpaSpec, current: i32) -> Option<Decision> {
        let least = spec.min_replicas.unwrap_or(1);
        let most = spec.max_replicas;
        let to = |desired, reason: &str| Some(Decision { desired, reason: reason.to_owned(), ..Decision::default() });
        if current == 0 {
            let off = Verdict::new(
                SCALING_ACTIVE,
                false,
                "ScalingDisabled",
                "the target has 0 replicas; give it one to go on",
            );
            Some(Decision { verdicts: vec![off], ..Decision::default() })
        } else if current > most {
            to(most, "Current number of replicas above Spec.MaxReplicas")
        } else if current < least {
            to(least, "Current number of replicas below Spec.MinReplicas")
        } else {
            None
        }
    }

    /// Records a change of scale, for the rate limits. Call this once the target has the new count.
    pub fn scaled(&mut self, from: i32, to: i32, now: Timestamp) {
        self.pace.record_change(to - from, now);
    }

    /// Computes the desired count from the load. `spec` must have at least one metric.
    pub fn decide(
        &mut self,
        spec: &FederatedHpaSpec,
        current: i32,
        load: &Load,
        settings: &Settings,
        now: Timestamp,
    ) -> Decision {
        self.pace.begin(current, now);
        let calculator =
            Calculator { load, current, tolerances: tolerances(spec.behavior.as_ref(), settings), settings, now };
        let mut decision = Decision { desired: current, ..Decision::default() };
        let mut gaps = BTreeMap::new();
        let mut highest: Option<(i32, String)> = None;
        for (metric, answers) in spec.metrics.iter().zip(&load.answers) {
            let missing = self.gaps(metric, answers, load);
            match calculator.propose(metric, answers) {
                Ok((replicas, measured)) => {
                    decision.metrics.push(metric.measured(measured));
                    if highest.as_ref().is_none_or(|(other, _)| *other < replicas) {
                        highest = Some((replicas, describe(metric)));
                    }
                }
                Err(cause) => {
                    let message = format!("cannot get {}: {cause}{}", describe(metric), list(&missing));
                    decision.failures.push(Verdict::new(SCALING_ACTIVE, false, failure_reason(metric.kind), message));
                }
            }
            gaps.extend(missing);
        }
        // Do not scale down while a metric has failed, because that metric may be the one that needs the replicas.
        let Some((proposal, name)) =
            highest.filter(|(replicas, _)| decision.failures.is_empty() || *replicas >= current)
        else {
            decision.verdicts.extend(decision.failures.first().cloned());
            return decision;
        };
        decision.verdicts.push(Verdict::new(
            SCALING_ACTIVE,
            true,
            "ValidMetricFound",
            format!("the count follows {name}"),
        ));
        let proposal = if gaps.is_empty() { proposal } else { proposal.max(current) };
        self.limit(&mut decision, spec, proposal, settings, now);
        if !gaps.is_empty() && decision.desired == current {
            let message = format!("the count is not lowered while data is missing{}", list(&gaps));
            decision.verdicts.push(Verdict::new(SCALING_LIMITED, true, "MissingData", message));
        }
        decision.reason =
            if decision.desired > current { format!("{name} above target") } else { "All metrics below target".into() };
        decision
    }

    /// Moves `decision.desired`, which is the present count, as far towards the proposal as is allowed.
    fn limit(
        &mut self,
        decision: &mut Decision,
        spec: &FederatedHpaSpec,
        proposal: i32,
        settings: &Settings,
        now: Timestamp,
    ) {
        let current = decision.desired;
        let behavior = spec.behavior.as_ref().map(with_defaults);
        let stable = self.pace.stabilize(proposal, current, behavior.as_ref(), settings, now);
        let (reason, message) = match stable.cmp(&proposal) {
            Ordering::Equal => ("ReadyForNewScale", "recent recommendations agree with this one"),
            Ordering::Greater => ("ScaleDownStabilized", "a recent recommendation was higher, and still applies"),
            Ordering::Less => ("ScaleUpStabilized", "a recent recommendation was lower, and still applies"),
        };
        decision.verdicts.push(Verdict::new(ABLE_TO_SCALE, true, reason, message));

        let (floor, ceiling) = self.pace.reach(current, behavior.as_ref(), now);
        let least = spec.min_replicas.unwrap_or(1);
        decision.desired = stable.max(floor.max(least)).min(ceiling.min(spec.max_replicas));
        let (reason, message) = match stable.cmp(&decision.desired) {
            Ordering::Equal => ("DesiredWithinRange", "no limit applies"),
            Ordering::Greater if ceiling < spec.max_replicas => ("ScaleUpLimit", "the count may not rise faster"),
            Ordering::Greater => ("TooManyReplicas", "the load calls for more than maxReplicas"),
            Ordering::Less if floor > least => ("ScaleDownLimit", "the count may not fall faster"),
            Ordering::Less => ("TooFewReplicas", "the load calls for fewer than minReplicas"),
        };
        decision.verdicts.push(Verdict::new(SCALING_LIMITED, stable != decision.desired, reason, message));
    }

    /// The clusters whose data for this metric is missing, each with the cause.
    fn gaps(&mut self, metric: &Metric<Targeted>, answers: &Answers, load: &Load) -> BTreeMap<String, String> {
        let is_of_pods = !matches!(metric.kind, MetricKind::Object | MetricKind::External);
        let items = |cluster: &str| answers.get(cluster).into_iter().flatten().flatten();
        let cause = |cluster: &str| answers.get(cluster).and_then(|it| it.as_ref().err()).cloned();
        let mut gaps = BTreeMap::new();
        for cluster_load in load.cluster_loads.iter().filter(|cluster_load| cluster_load.replicas > 0) {
            let is_unread = |pods: &[Pod]| {
                is_of_pods
                    && pods.iter().any(Pod::is_ready)
                    && items(&cluster_load.cluster).all(|it| readings::of_pod(it, metric).is_none())
            };
            let gap = match &cluster_load.pods {
                Err(error) => Some(error.clone()),
                Ok(pods) => cause(&cluster_load.cluster)
                    .or_else(|| is_unread(pods).then(|| "it reports on none of the pods".into())),
            };
            if let Some(gap) = gap {
                gaps.insert(cluster_load.cluster.clone(), gap);
            }
        }
        if !is_of_pods {
            // If a cluster stops reporting, the sum drops and looks like less load, so that counts as missing data. A
            // cluster that was not queried at all has left the federation, and is forgotten.
            let name = describe(metric);
            self.suppliers.retain(|(of, cluster)| *of != name || answers.contains_key(cluster));
            for cluster in answers.keys() {
                let supplier = (name.clone(), cluster.clone());
                if items(cluster).next().is_some() {
                    self.suppliers.insert(supplier);
                } else if self.suppliers.contains(&supplier) {
                    gaps.insert(supplier.1, cause(cluster).unwrap_or_else(|| "it no longer reports the metric".into()));
                }
            }
        }
        gaps
    }

    /// Forgets which clusters have reported each metric. Call this when the spec is edited, which is how a user says
    /// that a cluster's metric is gone for good.
    pub fn forget_suppliers(&mut self) {
        self.suppliers.clear();
    }
}

fn list(gaps: &BTreeMap<String, String>) -> String {
    gaps.iter().flat_map(|(cluster, cause)| ["; cluster ", cluster, ": ", cause]).collect()
}

fn failure_reason(kind: MetricKind) -> &'static str {
    match kind {
        MetricKind::Resource => "FailedGetResourceMetric",
        MetricKind::ContainerResource => "FailedGetContainerResourceMetric",
        MetricKind::Pods => "FailedGetPodsMetric",
        MetricKind::Object => "FailedGetObjectMetric",
        MetricKind::External => "FailedGetExternalMetric",
    }
}

fn describe(metric: &Metric<Targeted>) -> String {
    let described = match metric.kind {
        MetricKind::Resource => metric.resource.as_ref().map(|it| format!("{} resource", it.name)),
        MetricKind::ContainerResource => {
            metric.container_resource.as_ref().map(|it| format!("{} of container {}", it.name, it.container))
        }
        MetricKind::Pods => metric.pods.as_ref().map(|it| format!("pods metric {}", it.metric.name)),
        MetricKind::Object => metric.object.as_ref().map(|it| {
            format!("metric {} of {} {}", it.metric.name, it.described_object.kind, it.described_object.name)
        }),
        MetricKind::External => metric.external.as_ref().map(|it| format!("external metric {}", it.metric.name)),
    };
    described.unwrap_or_else(|| format!("a {:?} metric", metric.kind))
}
