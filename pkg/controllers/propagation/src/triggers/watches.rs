//! Keeps one watch for each kind that a policy, a binding or a dependency names.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use convoy_api::{GroupVersionKind, ObjectMeta, ResourceSelector, TemplateId};
use convoy_policy::{is_edited, wildcard};
use convoy_runtime::{Key, Priority, Resource, Store, Task};

use super::Triggers;
use crate::cache::{Kind, priority_classes};

/// While a wanted kind is not served, its CRD may be on its way.
const DISCOVER_EAGERLY: Duration = Duration::from_secs(2);
const DISCOVER_ROUTINELY: Duration = Duration::from_secs(30);

impl Triggers {
    /// PriorityClasses are loaded first, because they order the queue.
    pub async fn start_watches(self: &Arc<Self>) {
        self.discover().await;
        self.adjust_watches();
        if let Some(classes) = self.cache.templates.all().iter().find(|kind| kind.name == priority_classes()) {
            classes.store.wait_for_sync().await;
        }
    }

    /// Nothing is decided before the hub's APIs are known: a kind that seemed absent would have its claims released.
    async fn discover(&self) {
        while let Err(error) = self.cache.templates.discovery.refresh().await {
            tracing::warn!(%error, "cannot discover the hub's APIs");
            tokio::time::sleep(DISCOVER_EAGERLY).await;
        }
    }

    pub async fn watch_wanted_kinds(self: &Arc<Self>) {
        loop {
            let pause = if self.adjust_watches() { DISCOVER_ROUTINELY } else { DISCOVER_EAGERLY };
            let _ = tokio::time::timeout(pause, self.cache.templates.new_kind_wanted()).await;
            let before = self.cache.templates.discovery.catalog();
            self.discover().await;
            if !Arc::ptr_eq(&before, &self.cache.templates.discovery.catalog()) {
                self.enqueue_all_policies();
            }
        }
    }

    /// Returns whether the hub serves every wanted kind. A wildcard also wants the kinds that are yet to come.
    fn adjust_watches(self: &Arc<Self>) -> bool {
        let mut wanted = self.cache.indexes.wanted_kinds();
        let has_wildcard = wanted.remove(&GroupVersionKind::new(ResourceSelector::ANY, ResourceSelector::ANY));
        if has_wildcard {
            let catalog = self.cache.templates.discovery.catalog();
            wanted.extend(catalog.preferred().map(Resource::gvk).filter(wildcard::may_take_kind));
        }
        wanted.extend(self.cache.releases.kinds());
        wanted.retain(|kind| !self.cache.planner.scope.skips_kind(kind));
        wanted.extend(self.cache.uses_priorities().then(priority_classes));
        let serves_all = self.cache.templates.watch_only(&wanted, |resource| {
            let (cache, name) = (Arc::downgrade(&self.cache), resource.gvk());
            let is_wanted = move |meta: &ObjectMeta| cache.upgrade().is_some_and(|cache| cache.is_wanted(&name, meta));
            let kind = Kind::new(Store::of_wanted(&self.cache.hub.client, resource.clone(), is_wanted));
            self.subscribe_to_templates(&kind);
            (kind.clone(), Task::spawn(watch(Arc::downgrade(self), kind)))
        });
        serves_all && !has_wildcard
    }

    /// Enqueues everything that had to wait for the kind's first list.
    fn kind_loaded(&self, kind: &Kind) {
        let templates = kind.store.all().into_iter().map(|template| kind.id_of(&template));
        let bindings = self.cache.indexes.bindings_by_kind.get(&kind.name);
        let bound = bindings.iter().map(|binding| TemplateId::from(&binding.spec.resource));
        let with_works = self.cache.indexes.works.terms();
        for id in templates.chain(bound).chain(with_works).filter(|id| kind.is(id)).collect::<BTreeSet<_>>() {
            let pair = kind.store.get(&Key::new(&id.namespace, &id.name)).zip(self.cache.binding_of(&id));
            // Templates that were created, edited or deleted while no hub ran go ahead of those that are only resynced.
            let has_changed =
                pair.is_none_or(|(template, binding)| is_edited(&template.meta, &template.content_hash, &binding));
            self.queues.templates.add(id, if has_changed { Priority::Fresh } else { Priority::Resync });
        }
        if kind.name == priority_classes() {
            for policy in self.cache.indexes.prioritized.get(&()) {
                self.enqueue_selected_by(&policy);
            }
        }
        self.enqueue_all_policies();
    }
}

/// Keeps the kind's watch open until the task is dropped.
async fn watch(triggers: Weak<Triggers>, kind: Arc<Kind>) {
    let _watch = kind.store.watch();
    kind.store.wait_for_sync().await;
    if let Some(triggers) = triggers.upgrade() {
        triggers.kind_loaded(&kind);
    }
    std::future::pending::<()>().await;
}
