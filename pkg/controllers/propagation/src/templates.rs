//! The templates in the cache: one watch for each kind that a policy, a binding or a dependency names.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use convoy_api::{GroupVersionKind, LabelSelector, Metadata, ObjectMeta, TemplateId, split_api_version};
use convoy_policy::{Claim, is_edited};
use convoy_runtime::{Discovery, HubCache, Index, Key, Priority, Store, Task, Unstructured};
use parking_lot::RwLock;
use tokio::sync::Notify;

use crate::Propagation;
use crate::scheduler::priority_classes;

/// While a wanted kind is not served, its CRD may be on its way.
const DISCOVER_EAGERLY: Duration = Duration::from_secs(2);
const DISCOVER_ROUTINELY: Duration = Duration::from_secs(30);
/// One kind that cannot be listed must not keep the hub from being ready.
const LOAD_TIMEOUT: Duration = Duration::from_secs(30);

/// The templates of one kind, at one version.
pub(crate) struct Kind {
    pub name: GroupVersionKind,
    pub store: Arc<Store<Unstructured>>,
    pub by_claim: Index<Claim, Unstructured>,
    by_namespace: Index<String, Unstructured>,
    by_label: Index<(String, String), Unstructured>,
}

impl Kind {
    fn new(store: Arc<Store<Unstructured>>) -> Arc<Self> {
        Arc::new(Self {
            name: store.resource("").gvk(),
            by_claim: store.index(|template| Claim::on(&template.meta)),
            by_namespace: store.index(|template| [template.meta.namespace().to_owned()]),
            by_label: store.index(|template| template.meta.labels().clone()),
            store,
        })
    }

    pub fn id_of(&self, template: &Unstructured) -> TemplateId {
        TemplateId::new(&self.name.api_version, &self.name.kind, template.meta.namespace(), template.meta.name())
    }

    pub fn is(&self, id: &TemplateId) -> bool {
        self.name.kind == id.kind && split_api_version(&self.name.api_version).0 == id.group
    }
}

/// With its watch, except for Namespaces, which the hub's cache watches for good.
type Watched = (Arc<Kind>, Option<Task>);

pub(crate) struct Templates {
    pub discovery: Discovery,
    pub namespaces: Arc<Kind>,
    watched: RwLock<BTreeMap<GroupVersionKind, Watched>>,
    wake: Notify,
}

impl Templates {
    pub fn new(hub: &HubCache) -> Self {
        let namespaces = Kind::new(hub.namespaces.clone());
        let watched = RwLock::new([(namespaces.name.clone(), (namespaces.clone(), None))].into());
        Self { discovery: Discovery::new(&hub.client), namespaces, watched, wake: Notify::new() }
    }

    pub fn serves(&self, kind: &GroupVersionKind) -> bool {
        self.discovery.catalog().resource(kind).is_some()
    }

    pub fn loaded(&self, kind: &GroupVersionKind) -> Option<Arc<Kind>> {
        self.watched.read().get(kind).map(|(kind, _)| kind.clone()).filter(|kind| kind.store.is_loaded())
    }

    /// The template's kind at the `preferred` version, else at any that is loaded.
    pub fn loaded_for(&self, id: &TemplateId, preferred: Option<&GroupVersionKind>) -> Option<Arc<Kind>> {
        let any = || self.all().into_iter().find(|kind| kind.is(id) && kind.store.is_loaded());
        preferred.and_then(|kind| self.loaded(kind)).or_else(any)
    }

    pub fn all(&self) -> Vec<Arc<Kind>> {
        self.watched.read().values().map(|(kind, _)| kind.clone()).collect()
    }

    /// The cached templates that a pattern covers. Its empty namespace, name or kind stands for any.
    /// The label selector only narrows what is looked at, and a name overrules it.
    pub fn covered_by(
        &self,
        pattern: &TemplateId,
        selector: Option<&LabelSelector>,
    ) -> Vec<(TemplateId, Arc<Unstructured>)> {
        let (namespace, name) = (pattern.namespace.as_str(), pattern.name.as_str());
        let labels = selector.filter(|_| name.is_empty()).map(|it| it.match_labels.clone()).unwrap_or_default();
        let mut found = Vec::new();
        for kind in self.all().iter().filter(|kind| pattern.kind.is_empty() || kind.is(pattern)) {
            let rarest = labels.clone().into_iter().min_by_key(|label| kind.by_label.count(label));
            let is_narrower = |label: &_| {
                namespace.is_empty() || kind.by_label.count(label) < kind.by_namespace.count(&pattern.namespace)
            };
            let templates = match (rarest.filter(is_narrower), namespace, name) {
                (Some(label), ..) => kind.by_label.get(&label),
                (None, "", _) => kind.store.all(),
                (None, _, "") => kind.by_namespace.get(&pattern.namespace),
                (None, ..) => Vec::from_iter(kind.store.get(&Key::new(namespace, name))),
            };
            let is_covered = |it: &Arc<Unstructured>| {
                ["", it.meta.namespace()].contains(&namespace) && ["", it.meta.name()].contains(&name)
            };
            found.extend(templates.into_iter().filter(is_covered).map(|template| (kind.id_of(&template), template)));
        }
        found
    }

    pub async fn loaded_or_late(&self) {
        let kinds = self.all();
        let loading = futures::future::join_all(kinds.iter().map(|kind| kind.store.wait_for_sync()));
        let _ = tokio::time::timeout(LOAD_TIMEOUT, loading).await;
    }

    /// Says that these kinds are now wanted.
    pub fn want(&self, kinds: &[GroupVersionKind]) {
        if kinds.iter().any(|kind| !self.watched.read().contains_key(kind)) {
            self.wake.notify_one();
        }
    }
}

impl Propagation {
    pub(crate) async fn start_watches(&self) {
        self.discover().await;
        self.adjust_watches();
        let classes = self.templates.watched.read().get(&priority_classes()).map(|(kind, _)| kind.clone());
        if let Some(classes) = classes {
            classes.store.wait_for_sync().await;
        }
    }

    /// Nothing is decided before the hub's APIs are known: a kind that seemed absent would have its claims released.
    async fn discover(&self) {
        while let Err(error) = self.templates.discovery.refresh().await {
            tracing::warn!(%error, "cannot discover the hub's APIs");
            tokio::time::sleep(DISCOVER_EAGERLY).await;
        }
    }

    pub(crate) async fn watch_wanted_kinds(&self) {
        loop {
            let pause = if self.adjust_watches() { DISCOVER_ROUTINELY } else { DISCOVER_EAGERLY };
            let _ = tokio::time::timeout(pause, self.templates.wake.notified()).await;
            let before = self.templates.discovery.catalog();
            self.discover().await;
            if !Arc::ptr_eq(&before, &self.templates.discovery.catalog()) {
                for policy in &self.hub.policies.all() {
                    self.enqueue_policy(Key::of(&policy.metadata));
                }
            }
        }
    }

    /// Returns whether every wanted kind is served.
    fn adjust_watches(&self) -> bool {
        let (catalog, mut wanted) = (self.templates.discovery.catalog(), self.lookup.wanted_kinds());
        wanted.retain(|kind| !self.planner.scope.skips_kind(kind));
        wanted.extend(self.uses_priorities().then(priority_classes));
        let mut watched = self.templates.watched.write();
        watched.retain(|name, (kind, task)| {
            let is_needed = wanted.contains(name) || !kind.by_claim.terms().is_empty();
            task.is_none() || is_needed && catalog.resource(name) == Some(kind.store.resource(""))
        });
        for (name, resource) in wanted.iter().filter_map(|name| Some((name, catalog.resource(name)?))) {
            watched.entry(name.clone()).or_insert_with(|| {
                let (this, name) = (self.this.clone(), name.clone());
                let is_wanted = move |meta: &ObjectMeta| this.upgrade().is_some_and(|this| this.is_wanted(&name, meta));
                let kind = Kind::new(Store::of_wanted(&self.hub.client, resource.clone(), is_wanted));
                self.subscribe_to_templates(&kind);
                (kind.clone(), Some(Task::spawn(load(self.this.clone(), kind))))
            });
        }
        wanted.iter().all(|name| watched.contains_key(name))
    }
}

/// Holds a kind's watch, and queues everything that had to wait for its first list.
async fn load(propagation: std::sync::Weak<Propagation>, kind: Arc<Kind>) {
    let _watch = kind.store.watch();
    kind.store.wait_for_sync().await;
    if let Some(propagation) = propagation.upgrade() {
        let templates = kind.store.all().into_iter().map(|template| kind.id_of(&template));
        let bindings = propagation.lookup.bindings_by_kind.get(&kind.name);
        let bound = bindings.iter().map(|binding| TemplateId::from(&binding.spec.resource));
        let with_works = propagation.lookup.works.terms();
        for id in templates.chain(bound).chain(with_works).filter(|id| kind.is(id)).collect::<BTreeSet<_>>() {
            let pair = kind.store.get(&Key::new(&id.namespace, &id.name)).zip(propagation.binding_of(&id));
            // What was made, edited or deleted while no hub ran goes ahead of what is only looked at again.
            let is_news =
                pair.is_none_or(|(template, binding)| is_edited(&template.meta, &template.content_hash, &binding));
            propagation.queue.add(id, if is_news { Priority::Fresh } else { Priority::Resync });
        }
        for policy in &propagation.hub.policies.all() {
            propagation.enqueue_policy(Key::of(&policy.metadata));
        }
    }
    std::future::pending::<()>().await;
}
