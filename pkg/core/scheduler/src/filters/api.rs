//! Refuses a new cluster that does not serve the template's kind.

use std::sync::Arc;

use super::{Filter, FilterFailure, Prospect, Request};

pub(super) struct ServesApi(Arc<[bool]>);

impl ServesApi {
    pub fn new(request: &Request<'_>) -> Self {
        let template = &request.spec.resource;
        Self(request.fleet.serving(&template.api_version, &template.kind))
    }
}

impl Filter for ServesApi {
    fn refusal(&self, prospect: &Prospect<'_>) -> Option<FilterFailure> {
        let passes = prospect.is_current || self.0[prospect.position];
        (!passes).then_some(FilterFailure::MissingApi)
    }
}
