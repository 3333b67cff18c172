//! Bindings and Works that come from an export of another hub, where every uid was different.
//!
//! One that still names its old owner may be deleted by the garbage collector at any moment, even just after an
//! update. So it is replaced, and nothing goes with it.

use convoy_api::{Metadata, ObjectMeta, RawJson, ResourceBinding, Work, stops_first};
use convoy_features::Gate;
use convoy_policy::controller_of;
use convoy_runtime::{Delete, Error};

use crate::Propagation;

impl Propagation {
    pub(crate) fn must_be_replaced(&self, meta: &ObjectMeta) -> bool {
        self.hub.is_restored(meta) && (meta.is_terminating() || controller_of(meta).is_some())
    }

    /// An export has no status, so only the mark of another hub tells the executor that a workload which must not run
    /// twice may have moved since. Writing the Work would take that mark off before the executor has looked.
    pub(crate) fn awaits_first_report(&self, work: &Work) -> bool {
        let stops_first = |json: &RawJson| json.parse().is_ok_and(|manifest| stops_first(&manifest) == Some(true));
        work.status.is_none()
            && self.planner.gates.is_on(Gate::SafeRemoval)
            && self.hub.is_restored(&work.metadata)
            && work.spec.workload.manifests.iter().any(stops_first)
    }

    /// Its Works stay, and the next binding starts from them.
    pub(crate) async fn drop_restored(&self, binding: &ResourceBinding) -> Result<(), Error> {
        if binding.metadata.is_terminating() {
            self.let_go(binding).await
        } else {
            self.hub.bindings.delete(Delete::Unchanged(&binding.metadata)).await
        }
    }
}
