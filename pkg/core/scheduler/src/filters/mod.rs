//! Filters, each of which may refuse a cluster. To add one, implement [`Filter`] and list it in [`FILTERS`].

mod affinity;
mod api;
mod eviction;
mod peers;
mod spread;
mod taints;

use crate::candidate::Prospect;
use crate::{FilterFailure, Request};

pub(crate) trait Filter {
    fn refusal(&self, prospect: &Prospect<'_>) -> Option<FilterFailure>;
}

/// A name that `--plugins` knows, and how to set the plugin up for one request.
pub(crate) struct Plugin<T> {
    pub name: &'static str,
    pub build: T,
}

type Build = for<'a> fn(&Request<'a>) -> Box<dyn Filter + 'a>;

pub(crate) const AFFINITY: &str = "ClusterAffinity";

/// A cluster is reported with the first of these that refuses it.
pub(crate) static FILTERS: &[Plugin<Build>] = &[
    Plugin { name: "APIEnablement", build: |request| Box::new(api::ServesApi::new(request)) },
    Plugin { name: "TaintToleration", build: |request| Box::new(taints::Tolerated::new(request)) },
    Plugin { name: AFFINITY, build: |_| Box::new(affinity::MatchesAffinity) },
    Plugin { name: "SpreadConstraint", build: |request| Box::new(spread::HasGroups::new(request)) },
    Plugin { name: "ClusterEviction", build: |request| Box::new(eviction::NotEvicting::new(request)) },
    Plugin { name: "WorkloadAffinity", build: |request| Box::new(peers::Together::new(request)) },
    Plugin { name: "WorkloadAntiAffinity", build: |request| Box::new(peers::Apart::new(request)) },
];
