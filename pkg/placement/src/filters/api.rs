//! Refuses a new cluster that does not serve the template's kind.

use convoy_api::TemplateReference;

use super::{Filter, Prospect, Refusal};

pub(super) struct ServesApi<'a>(pub &'a TemplateReference);

impl Filter for ServesApi<'_> {
    fn refusal(&self, prospect: &Prospect<'_>) -> Option<Refusal> {
        let passes = prospect.is_current || prospect.cluster.serves(&self.0.api_version, &self.0.kind);
        (!passes).then_some(Refusal::MissingApi)
    }
}
