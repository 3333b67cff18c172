//! Bindings and Works that come from an export of another hub, where every uid was different.
//!
//! The garbage collector may delete an object that still names its old owner at any moment, even just after an update.
//! So the hub replaces such an object, and removes nothing from members when it does.

use convoy_api::{Metadata, ObjectMeta, RawJson, ResourceBinding, Work, stops_first};
use convoy_features::Gate;
use convoy_policy::controller_of;
use convoy_runtime::{Delete, Error};

use super::BindingReconciler;

impl BindingReconciler {
    pub(super) fn must_be_replaced(&self, meta: &ObjectMeta) -> bool {
        self.cache.hub.is_restored(meta) && (meta.is_terminating() || controller_of(meta).is_some())
    }

    /// An export has no status, so only the mark of another hub tells the executor that a workload which must not run
    /// twice may have moved since. Writing the Work would take that mark off before the executor has looked.
    pub(super) fn awaits_first_report(&self, work: &Work) -> bool {
        let stops_first = |json: &RawJson| json.parse().is_ok_and(|manifest| stops_first(&manifest) == Some(true));
        work.status.is_none()
            && self.cache.planner.gates.is_on(Gate::SafeRemoval)
            && self.cache.hub.is_restored(&work.metadata)
            && work.spec.workload.manifests.iter().any(stops_first)
    }

    /// The binding's Works stay, and the next binding starts from them.
    pub(super) async fn drop_restored(&self, binding: &ResourceBinding) -> Result<(), Error> {
        if binding.metadata.is_terminating() {
            self.remove_finalizers(binding).await
        } else {
            self.cache.hub.bindings.delete(Delete::Unchanged(&binding.metadata)).await
        }
    }
}
