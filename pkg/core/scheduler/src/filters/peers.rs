//! Keeps the workloads of one group together, or apart. Neither filter rejects a cluster that the binding already uses.

use std::collections::BTreeSet;

use convoy_api::{Metadata, TargetCluster};

use super::{Filter, FilterFailure, Prospect, Request};

/// The clusters that all scheduled peers have in common, or `None` if no peer is scheduled yet.
pub(super) struct Together<'a>(Option<BTreeSet<&'a str>>);

/// The clusters that any peer has.
pub(super) struct Apart<'a>(BTreeSet<&'a str>);

fn placed<'a>(request: &Request<'a>, peers: &'a [&[TargetCluster]]) -> impl Iterator<Item = BTreeSet<&'a str>> {
    let peers = if request.settings.workload_affinity { peers } else { &[] };
    peers.iter().filter(|peer| !peer.is_empty()).map(|peer| peer.iter().map(|it| it.name.as_str()).collect())
}

impl<'a> Together<'a> {
    pub fn new(request: &Request<'a>) -> Self {
        Self(placed(request, request.peers.affinity).reduce(|shared, peer| &shared & &peer))
    }
}

impl<'a> Apart<'a> {
    pub fn new(request: &Request<'a>) -> Self {
        Self(placed(request, request.peers.anti_affinity).flatten().collect())
    }
}

impl Filter for Together<'_> {
    fn refusal(&self, prospect: &Prospect<'_>) -> Option<FilterFailure> {
        let passes = prospect.is_current || self.0.as_ref()?.contains(prospect.cluster.metadata.name());
        (!passes).then_some(FilterFailure::WorkloadAffinity)
    }
}

impl Filter for Apart<'_> {
    fn refusal(&self, prospect: &Prospect<'_>) -> Option<FilterFailure> {
        let passes = prospect.is_current || !self.0.contains(prospect.cluster.metadata.name());
        (!passes).then_some(FilterFailure::WorkloadAntiAffinity)
    }
}
