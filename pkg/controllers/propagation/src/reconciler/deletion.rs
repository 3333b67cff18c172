//! Removes the binding and the Works of a deleted template, and the Works of a deleted binding.

use std::collections::BTreeSet;
use std::sync::Arc;

use convoy_api::{CopyReport, CopyStep, Metadata, RemovalCause, ResourceBinding, TemplateId, Work, keys};
use convoy_features::Gate;
use convoy_planner::{abandoned_works, targets, with_removal_cause};
use convoy_policy::{Claim, controller_of};
use convoy_runtime::{Delete, Error, Key, Priority};

use super::BindingReconciler;
use crate::cache::{Kind, subject_of};

impl BindingReconciler {
    /// The garbage collector would delete the binding too, but it is slow, and slower still for a new kind.
    pub(super) async fn collect_garbage(
        &self,
        id: &TemplateId,
        kind: &Kind,
        binding: Option<Arc<ResourceBinding>>,
    ) -> Result<(), Error> {
        self.outcomes.set_problem(id, None);
        let mut works = self.cache.indexes.works.get(id);
        // While an export is being applied, a Work may arrive before its template does.
        works.retain(|work| !self.cache.hub.is_restored(&work.metadata));
        let owner = binding.as_ref().map(|binding| controller_of(&binding.metadata));
        // A binding with no owner was orphaned on purpose, by `kubectl delete --cascade=orphan`.
        if matches!(owner, Some(None)) || binding.is_none() && works.is_empty() {
            self.tell_releases(id, None);
            return self.leave_departing_clusters(binding).await;
        }
        let live = kind.store.fetch(&Key::new(&id.namespace, &id.name)).await?;
        match (&binding, owner.flatten()) {
            (Some(binding), Some(owner)) if live.as_ref().is_none_or(|live| live.meta.uid() != owner.uid) => {
                self.cache.hub.bindings.delete(Delete::Unchanged(&binding.metadata)).await
            }
            (None, _) if live.is_none() && self.is_kept_for_a_rollout(id) => {
                self.remove_works(&abandoned_works(&works, &self.cache.fleet(), false)).await
            }
            (None, _) if live.is_none() => self.remove_works_of_deleted(id, &works, None).await,
            // The cache is behind, and its next event enqueues the template again.
            _ => Ok(()),
        }
    }

    /// The binding's finalizer stays until its Works in Ready clusters are gone. A Work in another cluster is removed
    /// when that cluster returns. The binding does not wait for a withheld removal either, because the template may be
    /// applied again and would then need a new binding.
    pub(super) async fn finish_deletion(&self, id: &TemplateId, binding: &ResourceBinding) -> Result<(), Error> {
        if self.config.binding {
            let works = self.cache.indexes.works.get(id);
            let stay = self.is_copied_everywhere(id) || self.is_kept_for_a_rollout(id);
            let mut going = abandoned_works(&works, &self.cache.fleet(), !stay);
            if !going.is_empty() && self.is_deleted_in_foreground(id, binding).await? {
                for work in &mut going {
                    Arc::make_mut(work).metadata.set_annotation(keys::FOREGROUND, Some("true"));
                }
            }
            self.remove_works_of_deleted(id, &going, Some(binding)).await?;
        }
        let is_awaited = |work: &Arc<Work>| {
            work.metadata.is_terminating() && self.cache.is_ready(work.cluster()) && work.withheld_removal().is_none()
        };
        if self.cache.indexes.works.get(id).iter().any(is_awaited) || self.awaits_discard(id, binding) {
            return Ok(());
        }
        self.remove_finalizers(binding).await
    }

    /// Has the unfinished copy of a deleted workload removed. The deletion waits only while that goes well, because a copy
    /// that stays keeps its mark, and nothing is started on it.
    fn awaits_discard(&self, id: &TemplateId, binding: &ResourceBinding) -> bool {
        let task = binding.data_move().and_then(|record| record.task(CopyStep::Discard, serde_json::Value::Null));
        self.copier.run(id, task.as_ref());
        task.is_some_and(|task| matches!(self.copier.report(id, &task), None | Some(CopyReport::Running(_))))
    }

    /// Such a template waits for its binding, which waits for its Works. A template that the cache still has is read live,
    /// because the cache may not have seen its deletion yet.
    async fn is_deleted_in_foreground(&self, id: &TemplateId, binding: &ResourceBinding) -> Result<bool, Error> {
        let (key, wanted) = (Key::new(&id.namespace, &id.name), binding.spec.resource.gvk());
        let is_gone = self.cache.templates.loaded(&wanted).is_some_and(|kind| kind.store.get(&key).is_none());
        let catalog = self.cache.templates.discovery.catalog();
        let Some(resource) = catalog.resource(&wanted).filter(|_| !is_gone) else { return Ok(false) };
        let template = self.cache.hub.client.get(resource, &key).await?;
        Ok(template.is_some_and(|live| live.meta.is_terminating() && live.meta.has_finalizer("foregroundDeletion")))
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
        let marked =
            with_cause(self.cache.planner.gates.is_on(Gate::SafeRemoval).then_some(RemovalCause::TemplateDeleted));
        let oldest = marked
            .iter()
            .filter(|work| work.removal_cause().is_some())
            .min_by_key(|work| &work.metadata.creation_timestamp);
        match oldest {
            Some(work) if !self.is_deleted_by_name(id, work).await? => self.remove_works(&with_cause(None)).await,
            _ => self.remove_works(&marked).await,
        }
    }

    /// Returns the clusters in which a claim or a volume is in use, if there are any. After a move, the Work in the old
    /// cluster remains for a moment, and the data that the move left there must not be deleted with the template.
    fn clusters_using_data(&self, binding: &ResourceBinding, works: &[Arc<Work>]) -> Option<BTreeSet<String>> {
        let (kind, namespace) = (&binding.spec.resource, binding.metadata.namespace());
        if !convoy_storage::holds_data(&kind.api_version, &kind.kind) {
            return None;
        }
        let parents = binding.spec.required_by.iter();
        let mut users: Vec<_> =
            parents.filter_map(|it| self.cache.hub.bindings.get(&Key::new(namespace, &it.name))).collect();
        if let Some(claim) = Claim::on(&binding.metadata) {
            users.extend(self.cache.indexes.workloads_by_claim.get(&(claim, namespace.to_owned())));
        }
        let mut clusters: BTreeSet<_> = targets(binding).into_keys().map(str::to_owned).collect();
        for work in users.iter().flat_map(|user| self.cache.indexes.works.get(&TemplateId::from(&user.spec.resource))) {
            if !work.metadata.is_terminating() {
                clusters.insert(work.cluster().to_owned());
            }
        }
        works.iter().any(|work| clusters.contains(work.cluster())).then_some(clusters)
    }

    /// False if only the binding was deleted, and if the template went with its namespace or its CRD. Both are read
    /// live, because the cache may see the template go before it sees the namespace being deleted.
    async fn is_deleted_by_name(&self, id: &TemplateId, work: &Work) -> Result<bool, Error> {
        let catalog = self.cache.templates.discovery.catalog();
        let Some(resource) = catalog.any_version(&id.group, &id.kind) else { return Ok(false) };
        let uid =
            work.spec.workload.manifests.first().and_then(convoy_work::render::origin_of).map(|origin| origin.uid);
        let template = self.cache.hub.client.get(resource, &Key::new(&id.namespace, &id.name)).await?;
        if template.is_some_and(|live| !live.meta.is_terminating() && uid.is_none_or(|uid| uid == live.meta.uid())) {
            return Ok(false);
        }
        let definition =
            format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}.{}", resource.plural, id.group);
        let is_custom = id.group.contains('.') && id.group != convoy_storage::DEFINITION.0;
        if is_custom {
            let crd = self.cache.hub.client.find::<serde_json::Value>(&definition).await?;
            if crd.is_none_or(|crd| crd["metadata"]["deletionTimestamp"].is_string()) {
                return Ok(false);
            }
        }
        if id.namespace.is_empty() {
            return Ok(true);
        }
        // A Namespace that is younger than the Work has been deleted and made again.
        let namespace = self.cache.hub.namespaces.fetch(&Key::new("", &id.namespace)).await?;
        Ok(namespace.is_some_and(|it| {
            !it.meta.is_terminating() && it.meta.creation_timestamp <= work.metadata.creation_timestamp
        }))
    }

    pub(super) async fn remove_finalizers(&self, binding: &ResourceBinding) -> Result<(), Error> {
        let finalizers = [keys::of_binding(binding.metadata.namespace()).finalizer, keys::DEPENDENCIES_FINALIZER];
        self.cache.hub.bindings.remove_finalizers(&binding.metadata, &finalizers).await
    }

    fn is_copied_everywhere(&self, id: &TemplateId) -> bool {
        let namespaces = &self.cache.templates.namespaces;
        let namespace = namespaces.store.get(&Key::new(&id.namespace, &id.name));
        namespace.is_some_and(|found| namespaces.id_of(&found) == *id && self.goes_everywhere(namespaces, &found))
    }

    /// Whether the copies of a deleted template must stay, for the good revision of a workload that needed it.
    /// That workload is then due a new revision, and the copies go once it is good. A release keeps all that it has.
    fn is_kept_for_a_rollout(&self, id: &TemplateId) -> bool {
        let mut is_kept = self.keeper_of(id).is_some();
        for rollout in self.cache.rollouts.by_object.get(id) {
            let parent = subject_of(&rollout);
            let is_live =
                parent != *id && self.cache.binding_of(&parent).is_some_and(|it| !it.metadata.is_terminating());
            let Some(status) = rollout.status.as_ref().filter(|_| is_live) else { continue };
            let lists = |number| {
                status.numbered(number).is_some_and(|it| it.dependencies.iter().any(|one| TemplateId::from(one) == *id))
            };
            if lists(status.revision) {
                self.queues.templates.add(parent, Priority::Fresh);
            }
            is_kept |= lists(status.good_revision);
        }
        is_kept
    }
}
