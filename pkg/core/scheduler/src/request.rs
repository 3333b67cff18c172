//! The inputs of one decision.

use std::collections::HashMap;

use convoy_api::{BindingSpec, Cluster, Placement, TargetCluster};
use convoy_capacity::{Demand, Estimate};

use crate::{Fleet, Settings};

/// The workloads that were just scheduled to each cluster and may have no pods there yet, keyed by cluster name.
pub type Assumed = HashMap<String, Vec<Demand>>;

/// The clusters in which `new` has more to run than in the `old` result, each with the replicas that it gains.
pub fn gains<'a>(old: &'a [TargetCluster], new: &'a BindingSpec) -> impl Iterator<Item = (&'a str, i32)> {
    new.clusters.iter().filter_map(|target| {
        let had = old.iter().find(|other| other.name == target.name);
        let gained = target.replicas.saturating_sub(had.map_or(0, |had| had.replicas));
        (gained > 0 || had.is_none() && !new.components.is_empty()).then_some((target.name.as_str(), gained))
    })
}

/// Start from [`Request::new`], and set the fields that apply.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The binding's spec. Its `clusters` field holds the previous result.
    pub spec: &'a BindingSpec,
    pub fleet: &'a Fleet,
    pub settings: &'a Settings,
    /// The entry of `clusterAffinities` to start from. The first is used if there is none of this name.
    pub affinity_in_use: &'a str,
    /// Divide all replicas anew, instead of only the difference.
    pub fresh: bool,
    pub estimator: Option<&'a dyn Estimator>,
    /// Ask the estimator about every candidate, even if its answer cannot change the decision.
    pub estimates_all: bool,
    /// Used with [`Settings::overcommit_protection`].
    pub assumed: Option<&'a Assumed>,
    /// Used with [`Settings::workload_affinity`].
    pub peers: Peers<'a>,
    /// The current time, if taint-based eviction is enabled. A cluster whose toleration has expired by this time is not
    /// chosen again.
    pub evicting_at: Option<jiff::Timestamp>,
}

/// The scheduled clusters of every other binding in this binding's affinity and anti-affinity groups.
#[derive(Clone, Copy, Debug, Default)]
pub struct Peers<'a> {
    pub affinity: &'a [&'a [TargetCluster]],
    pub anti_affinity: &'a [&'a [TargetCluster]],
}

/// The accurate estimator. It is asked only if its answer can change the decision, and at most once for a cluster, unless
/// a job then asks again for room that the clusters can grow.
pub trait Estimator {
    /// If this returns `None` or a negative count, the general estimate is used for the cluster.
    fn estimate(&self, cluster: &Cluster, demand: &Demand, assumed: &[Demand]) -> Option<Estimate>;
}

impl<F: Fn(&Cluster, &Demand, &[Demand]) -> Option<Estimate>> Estimator for F {
    fn estimate(&self, cluster: &Cluster, demand: &Demand, assumed: &[Demand]) -> Option<Estimate> {
        self(cluster, demand, assumed)
    }
}

impl<'a> Request<'a> {
    /// A request that divides only the change in replicas, starts from the first affinity term, and uses only the
    /// general estimate.
    pub fn new(spec: &'a BindingSpec, fleet: &'a Fleet, settings: &'a Settings) -> Self {
        let peers = Peers::default();
        Self {
            spec,
            fleet,
            settings,
            affinity_in_use: "",
            fresh: false,
            estimator: None,
            estimates_all: false,
            assumed: None,
            peers,
            evicting_at: None,
        }
    }

    pub(crate) fn placement(&self) -> &'a Placement {
        placement_of(self.spec)
    }
}

pub(crate) fn placement_of(spec: &BindingSpec) -> &Placement {
    static EVERYWHERE: Placement = Placement {
        cluster_affinity: None,
        cluster_affinities: Vec::new(),
        cluster_tolerations: Vec::new(),
        spread_constraints: Vec::new(),
        replica_scheduling: None,
        workload_affinity: None,
    };
    spec.placement.as_ref().unwrap_or(&EVERYWHERE)
}
