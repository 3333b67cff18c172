//! The member's labelled objects: one watch for each kind that a Work holds.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use convoy_api::{GroupVersionKind, Metadata, TemplateReference, Work, keys};
use convoy_interpreter::{has_finished, runs_once};
use convoy_runtime::{
    Cause, Change, Client, Discovery, Error, Key, PackedUnstructured, Priority, Resource, Store, Task, Unstructured,
};
use convoy_work::apply::Manifest;
use convoy_work::render::belongs_to_binding;
use dashmap::DashMap;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use crate::Queues;

/// How long a reconcile waits for a kind's initial list. If the list takes longer, objects are read one by one until it
/// completes, so that a slow kind does not hold up the others.
const LOAD_TIMEOUT: Duration = Duration::from_secs(10);
/// The same limit for a reconcile at `Priority::Fresh`, which carries a user's change and should not wait long.
const FRESH_TIMEOUT: Duration = Duration::from_millis(250);
/// Longer than any request takes, so that no apply is under way when a watch is closed.
const IDLE_AFTER: Duration = Duration::from_mins(5);

struct Watched {
    store: Arc<Store<PackedUnstructured>>,
    started: Instant,
    last_used: Instant,
    _watch: Task,
}

/// Where one manifest's object is, or would be.
pub(crate) struct Slot {
    pub store: Arc<Store<PackedUnstructured>>,
    pub key: Key,
}

impl Slot {
    pub async fn read(&self) -> Result<Option<Unstructured>, Error> {
        match self.cached() {
            None if !self.store.is_loaded() => self.fetch().await,
            cached => Ok(cached),
        }
    }

    pub fn cached(&self) -> Option<Unstructured> {
        self.store.get(&self.key).map(|packed| packed.open())
    }

    /// Compares the cached object with the member's. If the watch has hung, the cache would otherwise go on reporting
    /// pods as ready after they have died.
    pub async fn is_cache_current(&self) -> Result<bool, Error> {
        let live = self.fetch().await?.filter(|live| live.meta.label(keys::MANAGED) == Some("true"));
        Ok(match (live, self.cached()) {
            (Some(live), Some(cached)) => cached.meta.version() >= live.meta.version(),
            (live, cached) => live.is_none() && cached.is_none() || !self.store.is_loaded(),
        })
    }

    pub async fn fetch(&self) -> Result<Option<Unstructured>, Error> {
        Ok(self.store.fetch(&self.key).await?.map(|packed| packed.open()))
    }
}

pub(crate) struct MemberObjects {
    pub client: Client,
    pub discovery: Arc<Discovery>,
    work_namespace: String,
    queues: Queues,
    kinds: Mutex<HashMap<GroupVersionKind, Watched>>,
    /// By Work: an object that had run to its end when the member deleted it. A short time to live ends before the Work's
    /// status has been written.
    collected: Arc<DashMap<Key, Arc<PackedUnstructured>>>,
}

impl MemberObjects {
    pub fn new(client: &Client, discovery: Arc<Discovery>, work_namespace: String, queues: Queues) -> Self {
        Self {
            client: client.clone(),
            discovery,
            work_namespace,
            queues,
            kinds: Mutex::default(),
            collected: Arc::default(),
        }
    }

    /// The Work's only object as it was last seen, if it had run to its end and the member has deleted it.
    pub fn last_state(&self, work: &Work, manifest: &Manifest<'_>) -> Option<Value> {
        let object = self.collected.get(&Key::of(&work.metadata))?.open().value();
        let is_its_own =
            work.spec.workload.manifests.len() == 1 && belongs_to_binding(work) && manifest.has_template_of(&object);
        is_its_own.then_some(object)
    }

    pub fn forget(&self, work: &Key) {
        self.collected.remove(work);
    }

    /// `None` if the member does not serve the kind at that version.
    pub async fn slot(&self, object: &TemplateReference) -> Result<Option<Slot>, Error> {
        let kind = object.gvk();
        let mut catalog = self.discovery.catalog();
        if catalog.resource(&kind).is_none() {
            catalog = self.discovery.refresh().await?;
        }
        match catalog.resource(&kind) {
            Some(resource) => Ok(Some(self.slot_in(resource, object).await)),
            None if catalog.stale().any(|stale| stale == kind.api_version) => {
                Err(Error::Blocked(format!("the server of {} in the cluster does not answer", kind.api_version)))
            }
            None => Ok(None),
        }
    }

    /// Like [`Self::slot`], but asks the member nothing about an unknown kind.
    pub async fn known_slot(&self, object: &TemplateReference) -> Option<Slot> {
        let catalog = self.discovery.catalog();
        Some(self.slot_in(catalog.resource(&object.gvk())?, object).await)
    }

    /// Like [`Self::slot`], but falls back to any served version of the kind. Removal needs this, because an object
    /// still exists after the API version that it was written in is no longer served.
    pub async fn slot_at_any_version(&self, object: &TemplateReference) -> Result<Option<Slot>, Error> {
        if let Some(slot) = self.slot(object).await? {
            return Ok(Some(slot));
        }
        let (catalog, group) = (self.discovery.catalog(), convoy_api::split_api_version(&object.api_version).0);
        let Some(resource) = catalog.any_version(group, &object.kind) else { return Ok(None) };
        Ok(Some(self.slot_in(resource, object).await))
    }

    pub async fn close_idle_watches(&self) {
        loop {
            tokio::time::sleep(IDLE_AFTER).await;
            let in_use =
                |watched: &Watched| watched.last_used.elapsed() < IDLE_AFTER || !watched.store.all().is_empty();
            self.kinds.lock().retain(|_, watched| in_use(watched));
        }
    }

    async fn slot_in(&self, resource: &Resource, object: &TemplateReference) -> Slot {
        let (store, started) = {
            let mut kinds = self.kinds.lock();
            let kind = GroupVersionKind::new(&resource.api_version, &resource.kind);
            let watched = kinds.entry(kind).or_insert_with(|| self.watch(resource));
            watched.last_used = Instant::now();
            (watched.store.clone(), watched.started)
        };
        if !store.is_loaded() {
            let patience = if Priority::current() == Priority::Fresh { FRESH_TIMEOUT } else { LOAD_TIMEOUT };
            let _ = tokio::time::timeout_at(started + patience, store.wait_for_sync()).await;
        }
        let namespace = match object.namespace.as_str() {
            _ if !resource.namespaced => "",
            "" => "default",
            namespace => namespace,
        };
        Slot { store, key: Key::new(namespace, &object.name) }
    }

    fn watch(&self, resource: &Resource) -> Watched {
        let store = Store::of_labelled(&self.client, resource.clone(), (keys::MANAGED, "true"));
        let queues = self.queues.clone();
        let work_namespace = self.work_namespace.clone();
        let (collected, kind) = (self.collected.clone(), resource.gvk());
        store.on_change(move |change: &Change<'_, PackedUnstructured>| {
            // The reconcile that made this write enqueues the Work's status itself.
            if change.cause == Cause::OwnWrite {
                return;
            }
            let sides: Vec<_> = change.sides().map(|packed| packed.open()).collect();
            let is_status_only = matches!(&sides[..], [old, new] if old.same_apart_from_status(new));
            let ours = sides.iter().filter(|it| it.meta.annotation(keys::WORK_NAMESPACE) == Some(&work_namespace));
            for name in ours.filter_map(|object| object.meta.annotation(keys::WORK_NAME)) {
                let work = Key::new(&work_namespace, name);
                if let (Some(last), None) = (change.old, change.new)
                    && runs_once(&kind.api_version, &kind.kind)
                    && has_finished(&kind.api_version, &kind.kind, &last.open().value()["status"])
                {
                    collected.insert(work.clone(), last.clone());
                }
                if is_status_only {
                    queues.report_soon(work);
                } else {
                    queues.apply.add(work, change.priority(Priority::Fresh));
                }
            }
        });
        let now = Instant::now();
        Watched { _watch: store.watch(), store, started: now, last_used: now }
    }
}
