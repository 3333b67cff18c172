//! Compares templates as they now are with the stored revisions.

use std::collections::BTreeMap;
use std::sync::Arc;

use convoy_api::{DependentObjectReference, GroupVersionKind, Metadata, ResourceBinding, TemplateId};
use convoy_planner::{Part, PinnedRevisions, Snapshot, Template};
use convoy_runtime::{Error, Key, Priority};

use crate::Propagation;
use crate::lookup::{binding_key, dependency_pattern};
use crate::rollouts::subject_of;

impl Propagation {
    /// Deletes the snapshots that no rollout names, which a failed write or a pruned history leaves behind.
    pub(crate) async fn prune_snapshots(&self, id: &TemplateId) -> Result<(), Error> {
        let unnamed = || {
            let rollout = self.rollouts.of(id);
            let revisions =
                rollout.as_ref().and_then(|it| it.status.as_ref()).map_or(&[][..], |status| &status.revisions);
            self.rollouts.snapshots.other_than(id, revisions)
        };
        if unnamed().is_empty() || self.rollouts.records.unreadable(&binding_key(id)).is_some() {
            return Ok(());
        }
        // A write whose answer was lost may have been stored.
        self.rollouts.records.refresh(&binding_key(id)).await?;
        self.rollouts.snapshots.delete(&unnamed()).await
    }

    pub(crate) async fn keep_earlier_dependencies(
        &self,
        id: &TemplateId,
        template: &Template,
        binding: &mut ResourceBinding,
    ) -> Result<(), Error> {
        let Some(course) = self.rollouts.of(id).and_then(|rollout| self.rollouts.course(&rollout)) else {
            return Ok(());
        };
        let needs = self.blocking_pool.run(&template.reference.gvk(), || self.planner.needs(template, binding)).await;
        course.keep_dependencies(binding, &needs.map_err(Error::blocked)?);
        Ok(())
    }

    async fn part(&self, id: &TemplateId, template: &Template) -> Result<Part, Error> {
        let part = || self.planner.part(template, &self.lookup.overrides_for(id));
        self.blocking_pool.run(&template.reference.gvk(), part).await.map_err(Error::blocked)
    }

    /// A dependency that cannot be read just now has not changed, so it is taken from the `latest` snapshot.
    pub(crate) async fn snapshot(
        &self,
        id: &TemplateId,
        template: &Template,
        binding: &ResourceBinding,
        latest: Option<&Snapshot>,
    ) -> Result<Snapshot, Error> {
        let needs = self.blocking_pool.run(&template.reference.gvk(), || self.planner.needs(template, binding)).await;
        let (needs, mut parts) = (needs.map_err(Error::blocked)?, BTreeMap::new());
        for need in needs.iter().filter(|need| ["", &id.namespace].contains(&need.namespace.as_str())) {
            let need = DependentObjectReference { namespace: id.namespace.clone(), ..need.clone() };
            let (pattern, kind) = (
                dependency_pattern(&need),
                self.templates.loaded(&GroupVersionKind::new(&need.api_version, &need.kind)),
            );
            for part in latest.iter().flat_map(|latest| &latest.dependencies) {
                let is_covered = [part.id(), TemplateId { name: String::new(), ..part.id() }].contains(&pattern);
                let key = Key::new(&id.namespace, &part.object.name);
                if is_covered && kind.as_ref().is_none_or(|kind| kind.store.unreadable(&key).is_some()) {
                    parts.insert(part.id(), part.clone());
                }
            }
            let Some(kind) = kind else { continue };
            for (other, _) in self.templates.covered_by(&pattern, need.label_selector.as_ref()) {
                let Some(found) = kind.store.get(&Key::new(&other.namespace, &other.name)) else { continue };
                let selects = |selector| convoy_selector::matches_labels(selector, found.meta.labels());
                let is_needed = !need.name.is_empty() || need.label_selector.as_ref().is_some_and(selects);
                if is_needed && !found.meta.is_terminating() && !self.planner.scope.skips(&kind.name, &found.meta) {
                    let part = self
                        .part(&other, &Template::new(&kind.name, &found.meta, &found.content_hash, found.value()))
                        .await?;
                    parts.insert(other, part);
                }
            }
        }
        Ok(Snapshot { workload: self.part(id, template).await?, dependencies: parts.into_values().collect(), needs })
    }

    /// Also has each of the `parents` looked at whose latest revision lacks the template as it now is.
    pub(crate) async fn pins(
        &self,
        id: &TemplateId,
        template: &Template,
        parents: &[Arc<ResourceBinding>],
    ) -> Result<PinnedRevisions, Error> {
        let listing = self.rollouts.by_object.get(id);
        let mut stale: Vec<_> = parents.iter().map(|parent| TemplateId::from(&parent.spec.resource)).collect();
        stale.retain(|parent| self.rollouts.of(parent).is_some());
        let mut pins = PinnedRevisions::default();
        if !listing.is_empty() {
            let live = self.part(id, template).await?;
            pins = PinnedRevisions::of(&live);
            for rollout in listing {
                let subject = subject_of(&rollout);
                let binding = self.binding_of(&subject).filter(|it| it.spec.resource.uid == rollout.spec.resource.uid);
                let Some((course, binding)) = self.rollouts.course(&rollout).zip(binding) else { continue };
                pins.add(id, &course, &binding);
                let recorded = course.snapshots.get(&course.status.revision).and_then(|latest| latest.part(id));
                if recorded.is_some_and(|part| part.digest == live.digest) {
                    stale.retain(|parent| *parent != subject);
                }
            }
        }
        for parent in stale {
            self.queue.add(parent, Priority::Fresh);
        }
        Ok(pins)
    }
}
