//! A feed caches the objects of one kind in one member, or records why it cannot. It reads with Convoy's own RBAC
//! permissions.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use convoy_api::{Labels, Metadata};
use convoy_member_client::MemberClients;
use convoy_runtime::{Cached, Client, Error, Index, Key, PackedUnstructured, RawObject, Resource, Store, Task};
use futures::future::join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::coverage::{Namespaces, Place};
use crate::kinds::served;
use convoy_member_client::cluster_errors::ready;

/// How often a feed lists one object to check that the member still answers. A store does not report its failures, and
/// keeps the credentials that it started with, so a failed check is what makes the feed start again.
const CHECK_PERIOD: Duration = Duration::from_secs(20);
const RETRY_BACKOFF: Duration = Duration::from_secs(5);

/// The source of revision numbers. All holdings share it, so that a restarted feed never repeats a revision.
static REVISIONS: AtomicU64 = AtomicU64::new(1);

/// One cached object. The fields that a search filters on are kept decoded, and the rest stays packed.
pub struct Entry {
    pub key: Key,
    pub uid: String,
    pub version: u64,
    pub labels: Labels,
    document: PackedUnstructured,
}

impl Entry {
    /// The object without `managedFields`, since the cache keeps only a part of them.
    pub fn object(&self) -> Value {
        self.document.open().to_replace()
    }
}

impl Cached for Entry {
    fn decode(raw: &RawObject, resource: &Resource) -> Result<Self, Error> {
        let meta = &raw.meta;
        let document = PackedUnstructured::decode(raw, resource)?;
        Ok(Self {
            key: Key::of(meta),
            uid: meta.uid().to_owned(),
            version: meta.version(),
            labels: meta.labels().clone(),
            document,
        })
    }
}

pub struct Holding {
    pub resource: Resource,
    /// The namespace of each store.
    parts: Vec<String>,
    /// An index by namespace for each store.
    indexes: Vec<Index<String, Entry>>,
    revision: Arc<AtomicU64>,
}

impl Holding {
    /// The entries in `namespaces`, sorted by key if `namespaces` is sorted. The empty name stands for all namespaces.
    pub fn entries(&self, namespaces: &[String]) -> Vec<Arc<Entry>> {
        let mut namespaces = namespaces.to_vec();
        if namespaces == [""] {
            namespaces = self.indexes.iter().flat_map(Index::terms).collect();
            namespaces.sort();
        }
        namespaces.iter().flat_map(|namespace| self.indexes.iter().flat_map(|index| index.get(namespace))).collect()
    }

    /// Whether all of `namespaces` are cached. False for a moment after a namespace is added to a registry, until the
    /// feed restarts.
    pub fn covers(&self, namespaces: &[String]) -> bool {
        self.parts == [""] || namespaces.iter().all(|namespace| self.parts.contains(namespace))
    }

    /// Changes whenever the entries do.
    pub fn revision(&self) -> u64 {
        self.revision.load(Ordering::Acquire)
    }
}

#[derive(Clone)]
pub enum State {
    Loading,
    Held(Arc<Holding>),
    /// The member does not serve the kind, or does not support watching it.
    Unserved,
    Failed(String),
}

pub struct Feed {
    /// The uid of the Cluster, and the namespaces to cache. The feed is replaced when either changes.
    pub purpose: (String, Namespaces),
    state: Arc<Mutex<State>>,
    _task: Task,
}

impl Feed {
    pub fn start(member_clients: Arc<MemberClients>, place: Place, purpose: (String, Namespaces)) -> Self {
        let state = Arc::new(Mutex::new(State::Loading));
        let task_state = state.clone();
        let namespaces = purpose.1.clone();
        let task = Task::spawn(async move {
            loop {
                let ended = hold(&member_clients, &place, &namespaces, &task_state).await;
                let failure = ended.err().filter(|error| !error.is_not_found());
                *task_state.lock() = failure.map_or(State::Unserved, |error| State::Failed(error.to_string()));
                tokio::time::sleep(RETRY_BACKOFF).await;
            }
        });
        Self { purpose, state, _task: task }
    }

    pub fn state(&self) -> State {
        self.state.lock().clone()
    }
}

/// Watches the kind in the member, and returns only when a request to the member fails. `Ok` means that the member does
/// not serve the kind.
async fn hold(
    member_clients: &MemberClients,
    place: &Place,
    namespaces: &Namespaces,
    state: &Mutex<State>,
) -> Result<(), Error> {
    let client = member_clients.client(&ready(member_clients, &place.cluster).await?.0).await?;
    let is_wanted = |it: &APIResource| it.kind == place.kind.kind && it.verbs.iter().any(|verb| verb == "watch");
    let Some(resource) = served(&client, &place.kind.api_version, is_wanted).await? else {
        return Ok(());
    };
    let parts = namespaces.parts(&resource, "");
    check(&client, &resource, &parts).await?;

    let next_revision = || REVISIONS.fetch_add(1, Ordering::Relaxed);
    let revision = Arc::new(AtomicU64::new(next_revision()));
    let mut stores = Vec::new();
    let mut indexes = Vec::new();
    for namespace in &parts {
        let store = Store::<Entry>::filtered(&client, resource.clone(), Key::new(namespace, ""));
        indexes.push(store.index(|entry| [entry.key.namespace.clone()]));
        let revision = revision.clone();
        store.on_change(move |_| revision.store(next_revision(), Ordering::Release));
        stores.push((store.watch(), store));
    }
    let load = async {
        join_all(stores.iter().map(|(_, store)| store.wait_for_sync())).await;
        *state.lock() =
            State::Held(Arc::new(Holding { resource: resource.clone(), parts: parts.clone(), indexes, revision }));
        std::future::pending().await
    };
    let until_failure = async {
        loop {
            tokio::time::sleep(CHECK_PERIOD).await;
            check(&client, &resource, &parts).await?;
        }
    };
    tokio::select! {
        never = load => never,
        failure = until_failure => failure,
    }
}

async fn check(client: &Client, resource: &Resource, namespaces: &[String]) -> Result<(), Error> {
    for namespace in namespaces {
        client.get_path::<IgnoredAny>(&format!("{}?limit=1", resource.collection(namespace))).await?;
    }
    Ok(())
}
