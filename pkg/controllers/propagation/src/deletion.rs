//! What goes when a template or its binding does.

use std::collections::BTreeSet;
use std::sync::Arc;

use convoy_api::{Metadata, RemovalCause, ResourceBinding, TemplateId, Work, keys};
use convoy_features::Gate;
use convoy_planner::{abandoned_works, targets, with_removal_cause};
use convoy_policy::{Claim, controller_of};
use convoy_runtime::{Delete, Error, Key};

use crate::Propagation;
use crate::templates::Kind;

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
                self.remove_works(&abandoned_works(&works, &self.fleet(), false)).await
            }
            (None, _) if live.is_none() => self.remove_works_of_deleted(id, &works, None).await,
            // The cache is behind, and its next event comes back here.
            _ => Ok(()),
        }
    }

    /// The binding waits for its Works in Ready clusters. The others go when their cluster returns. Nor does it
    /// wait for a withheld removal: the template may be applied again, and then needs a new binding.
    pub(crate) async fn finish_deletion(&self, id: &TemplateId, binding: &ResourceBinding) -> Result<(), Error> {
        if self.config.binding {
            let works = self.lookup.works.get(id);
            let stay = self.is_copied_everywhere(id) || self.is_kept_for_a_rollout(id);
            self.remove_works_of_deleted(id, &abandoned_works(&works, &self.fleet(), !stay), Some(binding)).await?;
        }
        let is_awaited = |work: &Arc<Work>| {
            work.metadata.is_terminating() && self.is_ready(work.cluster()) && work.withheld_removal().is_none()
        };
        if self.lookup.works.get(id).iter().any(is_awaited) {
            return Ok(());
        }
        self.let_go(binding).await
    }

    /// Tells each member whether the user deleted the template itself, which alone may delete stored data there.
    async fn remove_works_of_deleted(
        &self,
        id: &TemplateId,
        works: &[Arc<Work>],
        binding: Option<&ResourceBinding>,
    ) -> Result<(), Error> {
        let in_use = binding.and_then(|binding| self.clusters_using_data(binding, works));
        let with_cause = |cause: Option<RemovalCause>| {
            let applies = |work: &Work| in_use.as_ref().is_none_or(|clusters| clusters.contains(work.cluster()));
            works
                .iter()
                .map(|work| with_removal_cause(work, cause.filter(|_| applies(work)), binding))
                .collect::<Vec<_>>()
        };
        let marked = with_cause(self.planner.gates.is_on(Gate::SafeRemoval).then_some(RemovalCause::TemplateDeleted));
        let oldest = marked
            .iter()
            .filter(|work| work.removal_cause().is_some())
            .min_by_key(|work| &work.metadata.creation_timestamp);
        match oldest {
            Some(work) if !self.is_deleted_by_name(id, work).await? => self.remove_works(&with_cause(None)).await,
            _ => self.remove_works(&marked).await,
        }
    }

    /// Where a claim or a volume is in use, if it is anywhere. Its Work outlasts a move by a moment, and the copy that
    /// the move left must not be deleted with the template.
    fn clusters_using_data(&self, binding: &ResourceBinding, works: &[Arc<Work>]) -> Option<BTreeSet<String>> {
        let (kind, namespace) = (&binding.spec.resource, binding.metadata.namespace());
        if !convoy_storage::holds_data(&kind.api_version, &kind.kind) {
            return None;
        }
        let parents = binding.spec.required_by.iter();
        let mut users: Vec<_> =
            parents.filter_map(|it| self.hub.bindings.get(&Key::new(namespace, &it.name))).collect();
        if let Some(claim) = Claim::on(&binding.metadata) {
            users.extend(self.lookup.workloads_by_claim.get(&(claim, namespace.to_owned())));
        }
        let mut clusters: BTreeSet<_> = targets(binding).into_keys().map(str::to_owned).collect();
        for work in users.iter().flat_map(|user| self.lookup.works.get(&TemplateId::from(&user.spec.resource))) {
            if !work.metadata.is_terminating() {
                clusters.insert(work.cluster().to_owned());
            }
        }
        works.iter().any(|work| clusters.contains(work.cluster())).then_some(clusters)
    }

    /// False if only the binding was deleted, and if the template went with its namespace or its CRD. Both are read
    /// live, because the cache may see the template go before it sees the namespace being deleted.
    async fn is_deleted_by_name(&self, id: &TemplateId, work: &Work) -> Result<bool, Error> {
        let catalog = self.templates.discovery.catalog();
        let Some(resource) = catalog.any_version(&id.group, &id.kind) else { return Ok(false) };
        let uid =
            work.spec.workload.manifests.first().and_then(convoy_work::render::origin_of).map(|origin| origin.uid);
        let template = self.hub.client.get(resource, &Key::new(&id.namespace, &id.name)).await?;
        if template.is_some_and(|live| !live.meta.is_terminating() && uid.is_none_or(|uid| uid == live.meta.uid())) {
            return Ok(false);
        }
        let definition =
            format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}.{}", resource.plural, id.group);
        let is_custom = id.group.contains('.') && id.group != convoy_storage::DEFINITION.0;
        if is_custom {
            let crd = self.hub.client.find::<serde_json::Value>(&definition).await?;
            if crd.is_none_or(|crd| crd["metadata"]["deletionTimestamp"].is_string()) {
                return Ok(false);
            }
        }
        if id.namespace.is_empty() {
            return Ok(true);
        }
        // A Namespace that is younger than the Work has been deleted and made again.
        let namespace = self.hub.namespaces.fetch(&Key::new("", &id.namespace)).await?;
        Ok(namespace.is_some_and(|it| {
            !it.meta.is_terminating() && it.meta.creation_timestamp <= work.metadata.creation_timestamp
        }))
    }

    pub(crate) async fn let_go(&self, binding: &ResourceBinding) -> Result<(), Error> {
        let finalizers = [keys::of_binding(binding.metadata.namespace()).finalizer, keys::DEPENDENCIES_FINALIZER];
        self.hub.bindings.remove_finalizers(&binding.metadata, &finalizers).await
    }
}
