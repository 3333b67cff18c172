//! The inputs of one decision.

use std::collections::HashMap;

use convoy_api::{BindingSpec, Cluster, Placement, TargetCluster};
use convoy_capacity::{Demand, Estimate};

use crate::{Fleet, Settings};

/// By cluster name, the workloads that were just placed there and may have no pods yet.
pub type Assumed = HashMap<String, Vec<Demand>>;

/// Start from [`Request::new`], and set the fields that apply.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// Its `clusters` are the previous result.
    pub spec: &'a BindingSpec,
    pub fleet: &'a Fleet,
    pub settings: &'a Settings,
    /// The entry of `clusterAffinities` to start from. The first is used if there is none of this name.
    pub affinity_in_use: &'a str,
    /// Divide all replicas anew, instead of only the difference.
    pub fresh: bool,
    pub estimator: Option<&'a dyn Estimator>,
    /// Used with [`Settings::overcommit_protection`].
    pub assumed: Option<&'a Assumed>,
    /// Used with [`Settings::workload_affinity`].
    pub peers: Peers<'a>,
    /// The present time, where taints evict: a cluster whose toleration has run out is then not chosen again.
    pub evicting_at: Option<jiff::Timestamp>,
}

/// The clusters of each of the other bindings in this one's groups.
#[derive(Clone, Copy, Debug, Default)]
pub struct Peers<'a> {
    pub affinity: &'a [&'a [TargetCluster]],
    pub anti_affinity: &'a [&'a [TargetCluster]],
}

/// The accurate estimator. It is asked at most once for a cluster, and only if its answer can change the decision.
pub trait Estimator {
    /// With no answer, or a negative one, the general estimate stands for this cluster.
    fn estimate(&self, cluster: &Cluster, demand: &Demand, assumed: &[Demand]) -> Option<Estimate>;
}

impl<F: Fn(&Cluster, &Demand, &[Demand]) -> Option<Estimate>> Estimator for F {
    fn estimate(&self, cluster: &Cluster, demand: &Demand, assumed: &[Demand]) -> Option<Estimate> {
        self(cluster, demand, assumed)
    }
}

impl<'a> Request<'a> {
    /// A steady decision from the first affinity term, on the general estimate alone.
    pub fn new(spec: &'a BindingSpec, fleet: &'a Fleet, settings: &'a Settings) -> Self {
        let peers = Peers::default();
        Self {
            spec,
            fleet,
            settings,
            affinity_in_use: "",
            fresh: false,
            estimator: None,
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
