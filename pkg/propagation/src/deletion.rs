//! What goes when a template or its binding does.

use std::sync::Arc;

use convoy_api::{Metadata, ResourceBinding, TemplateId};
use convoy_plan::leftovers;
use convoy_policy::controller_of;
use convoy_runtime::{Delete, Error, Key};

use crate::Propagation;
use crate::templates::Kind;

use convoy_api::{Work, keys};

impl Propagation {
    /// The garbage collector would delete the binding too, but it is slow, and slower still for a new kind.
    pub(crate) async fn collect_garbage(
        &self,
        id: &TemplateId,
        kind: &Kind,
        binding: Option<Arc<ResourceBinding>>,
    ) -> Result<(), Error> {
        self.set_problem(id, None);
        let mut works = self.lookup.works.get(id);
        // Their template may be further down in the export.
        works.retain(|work| !self.hub.is_restored(&work.metadata));
        let owner = binding.as_ref().map(|binding| controller_of(&binding.metadata));
        // A binding with no owner was orphaned on purpose, by `kubectl delete --cascade=orphan`.
        if matches!(owner, Some(None)) || binding.is_none() && works.is_empty() {
            return self.leave_departing_clusters(id, binding).await;
        }
        let live = kind.store.fetch(&Key::new(&id.namespace, &id.name)).await?;
        match (&binding, owner.flatten()) {
            (Some(binding), Some(owner)) if live.as_ref().is_none_or(|live| live.meta.uid() != owner.uid) => {
                self.hub.bindings.delete(Delete::Unchanged(&binding.metadata)).await
            }
            (None, _) if live.is_none() && self.is_kept_for_a_rollout(id) => {
                self.remove_works(&leftovers(&works, &self.fleet(), false)).await
            }
            (None, _) if live.is_none() => self.remove_works(&works).await,
            // The cache is behind, and its next event comes back here.
            _ => Ok(()),
        }
    }

    /// The binding waits for its Works in Ready clusters. The others go when their cluster returns. Nor does it
    /// wait for a withheld removal: the template may be applied again, and then needs a new binding.
    pub(crate) async fn finish_deletion(&self, id: &TemplateId, binding: &ResourceBinding) -> Result<(), Error> {
        if self.parts.binding {
            let works = self.lookup.works.get(id);
            let stay = self.is_copied_everywhere(id) || self.is_kept_for_a_rollout(id);
            self.remove_works(&leftovers(&works, &self.fleet(), !stay)).await?;
        }
        let is_awaited = |work: &Arc<Work>| {
            work.metadata.is_terminating() && self.is_ready(work.cluster()) && work.withheld_removal().is_none()
        };
        if self.lookup.works.get(id).iter().any(is_awaited) {
            return Ok(());
        }
        self.let_go(binding).await
    }

    pub(crate) async fn let_go(&self, binding: &ResourceBinding) -> Result<(), Error> {
        let finalizers = [keys::of_binding(binding.metadata.namespace()).finalizer, keys::DEPENDENCIES_FINALIZER];
        self.hub.bindings.remove_finalizers(&binding.metadata, &finalizers).await
    }
}
