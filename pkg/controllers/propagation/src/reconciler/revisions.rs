//! Compares templates as they now are with the stored revisions.

use std::collections::BTreeMap;
use std::sync::Arc;

use convoy_api::{DependentObjectReference, GroupVersionKind, Metadata, ResourceBinding, TemplateId, Work, keys};
use convoy_planner::{Part, PinnedRevisions, Snapshot, Template};
use convoy_runtime::{Error, Key, Priority};

use super::BindingReconciler;
use crate::cache::{dependency_pattern, subject_of};

impl BindingReconciler {
    async fn part(&self, id: &TemplateId, template: &Template) -> Result<Part, Error> {
        let part = || self.cache.planner.part(template, &self.cache.indexes.overrides_for(id));
        self.blocking_pool.run(&template.reference.gvk(), part).await.map_err(Error::blocked)
    }

    /// A dependency that cannot be read just now has not changed, so it is taken from the `latest` snapshot.
    pub(super) async fn snapshot(
        &self,
        id: &TemplateId,
        template: &Template,
        binding: &ResourceBinding,
        latest: Option<&Snapshot>,
        restarts_for_config: bool,
    ) -> Result<Snapshot, Error> {
        let needs = || match self.cache.planner.needs(template, binding)? {
            needs if needs.is_empty() && restarts_for_config => self.cache.planner.configs_of(template),
            needs => Ok(needs),
        };
        let needs = self.blocking_pool.run(&template.reference.gvk(), needs).await;
        let (needs, mut parts) = (needs.map_err(Error::blocked)?, BTreeMap::new());
        for need in needs.iter().filter(|need| ["", &id.namespace].contains(&need.namespace.as_str())) {
            let need = DependentObjectReference { namespace: id.namespace.clone(), ..need.clone() };
            let (pattern, kind) = (
                dependency_pattern(&need),
                self.cache.templates.loaded(&GroupVersionKind::new(&need.api_version, &need.kind)),
            );
            for part in latest.iter().flat_map(|latest| &latest.dependencies) {
                let is_covered = [part.id(), TemplateId { name: String::new(), ..part.id() }].contains(&pattern);
                let key = Key::new(&id.namespace, &part.object.name);
                if is_covered && kind.as_ref().is_none_or(|kind| kind.store.unreadable(&key).is_some()) {
                    parts.insert(part.id(), part.clone());
                }
            }
            let Some(kind) = kind else { continue };
            for (other, _) in self.cache.templates.covered_by(&pattern, need.label_selector.as_ref()) {
                let Some(found) = kind.store.get(&Key::new(&other.namespace, &other.name)) else { continue };
                let selects = |selector| convoy_selector::matches_labels(selector, found.meta.labels());
                let is_needed = !need.name.is_empty() || need.label_selector.as_ref().is_some_and(selects);
                if is_needed && !found.meta.is_terminating() && !self.cache.planner.scope.skips(&kind.name, &found.meta)
                {
                    let part = self
                        .part(&other, &Template::new(&kind.name, &found.meta, &found.content_hash, found.value()))
                        .await?;
                    parts.insert(other, part);
                }
            }
        }
        Ok(Snapshot::new(self.part(id, template).await?, parts.into_values().collect(), needs))
    }

    /// The workloads that may use a new ConfigMap or Secret with no binding that says so.
    fn restarted_for_config(&self, namespace: &str) -> Vec<TemplateId> {
        let mut policies = self.cache.rollouts.policies.all();
        policies.retain(|it| {
            it.spec.restart_on_config_change
                && it.release().is_none()
                && ["", namespace].contains(&it.metadata.namespace())
        });
        let workloads = if policies.is_empty() {
            Vec::new()
        } else {
            self.cache.indexes.workloads_by_namespace.get(&namespace.to_owned())
        };
        let ids = workloads.iter().map(|binding| TemplateId::from(&binding.spec.resource));
        ids.filter(|id| self.cache.rollouts.of(id).is_some()).collect()
    }

    /// Also enqueues each parent whose latest revision lacks the present version of the template, because that parent
    /// is due a new revision.
    pub(super) async fn pinned_revisions(
        &self,
        id: &TemplateId,
        template: &Template,
        parents: &[Arc<ResourceBinding>],
    ) -> Result<PinnedRevisions, Error> {
        let listing = self.cache.rollouts.by_object.get(id);
        let mut stale: Vec<_> = parents.iter().map(|parent| TemplateId::from(&parent.spec.resource)).collect();
        stale.retain(|parent| self.cache.rollouts.of(parent).is_some());
        let mut pins = PinnedRevisions::default();
        let has_failed = |work: &Arc<Work>| work.metadata.annotation(keys::FAILED_REVISION).is_some();
        if !listing.is_empty() || self.cache.indexes.works.get(id).iter().any(has_failed) {
            let live = self.part(id, template).await?;
            pins = PinnedRevisions::of(&live);
            for rollout in listing {
                let subject = subject_of(&rollout);
                let binding =
                    self.cache.binding_of(&subject).filter(|it| it.spec.resource.uid == rollout.spec.resource.uid);
                let Some((rollout_state, binding)) = self.cache.rollouts.rollout_state(&rollout).zip(binding) else {
                    continue;
                };
                pins.add(id, &rollout_state, &binding);
                let recorded =
                    rollout_state.snapshots.get(&rollout_state.status.revision).and_then(|latest| latest.part(id));
                if recorded.is_some_and(|part| part.digest == live.digest) {
                    stale.retain(|parent| *parent != subject);
                } else if recorded.is_some() && subject != *id {
                    stale.push(subject);
                }
            }
        } else if ["ConfigMap", "Secret"].contains(&id.kind.as_str()) && !self.cache.indexes.works.contains(id) {
            stale.extend(self.restarted_for_config(&id.namespace));
        }
        for parent in stale {
            self.queues.templates.add(parent, Priority::Fresh);
        }
        Ok(pins)
    }
}
