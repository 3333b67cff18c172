//! Refuses a cluster from which the workload is being evicted.

use std::collections::BTreeSet;

use convoy_api::Metadata;

use super::{Filter, FilterFailure, Prospect, Request};

pub(super) struct NotEvicting<'a>(BTreeSet<&'a str>);

impl<'a> NotEvicting<'a> {
    pub fn new(request: &Request<'a>) -> Self {
        Self(request.spec.graceful_eviction_tasks.iter().map(|task| task.from_cluster.as_str()).collect())
    }
}

impl Filter for NotEvicting<'_> {
    fn refusal(&self, prospect: &Prospect<'_>) -> Option<FilterFailure> {
        self.0.contains(prospect.cluster.metadata.name()).then_some(FilterFailure::Evicting)
    }
}
