//! Copies the cached objects that one registry selects to OpenSearch.
//!
//! An indexer first reads which documents OpenSearch already has, so it also removes objects that were deleted while no
//! hub replica was the leader. It never removes documents because of a cache that has not finished loading.

mod document;
mod server;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use convoy_api::{OpenSearch, RegistrySpec};
use convoy_runtime::{Client, Task};
use parking_lot::Mutex;
use serde_json::json;

use self::document::{document, index_of};
use self::server::Server;
use crate::Search;
use crate::cache::{Cache, Holding, State};
use crate::registries::{Registries, TICK};

const RETRY_BACKOFF: Duration = Duration::from_secs(10);
/// The size at which a bulk request is sent. It is far below the 100 MB that OpenSearch accepts by default.
const BULK_BYTES: usize = 2 << 20;
const BULK_DELETES: usize = 5000;

type Outcome = Arc<Mutex<Option<Result<(), String>>>>;

pub struct Indexer {
    pub spec: RegistrySpec,
    outcome: Outcome,
    _task: Task,
}

impl Indexer {
    /// Starts indexing. `None` if the registry has no OpenSearch back end, or the search cache is disabled.
    pub fn start(search: &Search, hub: &Client, spec: &RegistrySpec) -> Option<Self> {
        if !search.options.serves_cache {
            return None;
        }
        let back_end = spec.open_search()?.clone();
        let registries = search.registries.clone();
        let cache = search.cache.clone();
        let outcome = Outcome::default();
        let copier =
            Copier { hub: hub.clone(), registries, cache, spec: spec.clone(), back_end, outcome: outcome.clone() };
        let task = Task::spawn(async move {
            loop {
                let Err(cause) = copier.until_failure().await;
                *copier.outcome.lock() = Some(Err(cause));
                tokio::time::sleep(RETRY_BACKOFF).await;
            }
        });
        Some(Self { spec: spec.clone(), outcome, _task: task })
    }

    pub fn outcome(&self) -> Option<Result<(), String>> {
        self.outcome.lock().clone()
    }
}

struct Copier {
    hub: Client,
    registries: Arc<Registries>,
    cache: Arc<Cache>,
    spec: RegistrySpec,
    back_end: OpenSearch,
    outcome: Outcome,
}

impl Copier {
    async fn until_failure(&self) -> Result<Infallible, String> {
        let server = Server::connect(&self.hub, &self.back_end).await?;
        let mut mirrors = BTreeMap::new();
        loop {
            let coverage = self.registries.coverage_of(&[&self.spec]).await.map_err(|failure| failure.1)?;
            mirrors.retain(|place, _| coverage.contains_key(place));
            let mut is_loading = false;
            for (place, namespaces) in coverage {
                let state = self.cache.state(&place).await;
                is_loading |= matches!(state, State::Loading);
                let State::Held(holding) = state else {
                    continue;
                };
                let cluster = place.cluster.clone();
                let parts = namespaces.parts(&holding.resource, "");
                if !holding.covers(&parts) {
                    is_loading = true;
                    continue;
                }
                let mirror = match mirrors.entry(place) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => {
                        server.prepare(&holding.resource).await?;
                        new.insert(Mirror {
                            revision: 0,
                            stored: server.stored(&holding.resource, &cluster, &parts).await?,
                        })
                    }
                };
                mirror.update(&server, &cluster, &holding, &parts).await?;
            }
            if !is_loading {
                *self.outcome.lock() = Some(Ok(()));
            }
            tokio::time::sleep(TICK).await;
        }
    }
}

/// The documents that OpenSearch has for one kind in one cluster. After a failure they are read from OpenSearch again.
struct Mirror {
    revision: u64,
    /// Resource versions, by uid.
    stored: HashMap<String, u64>,
}

impl Mirror {
    async fn update(
        &mut self,
        server: &Server,
        cluster: &str,
        holding: &Holding,
        namespaces: &[String],
    ) -> Result<(), String> {
        let revision = holding.revision();
        if std::mem::replace(&mut self.revision, revision) == revision {
            return Ok(());
        }
        let entries = holding.entries(namespaces);
        let index = index_of(&holding.resource);
        let mut lines = String::new();
        for entry in &entries {
            if self.stored.insert(entry.uid.clone(), entry.version) != Some(entry.version) {
                let pair = [json!({"index": {"_id": entry.uid}}), document(&entry.object(), cluster)];
                lines.extend(pair.map(|line| format!("{line}\n")));
            }
            if lines.len() > BULK_BYTES {
                server.bulk(&index, std::mem::take(&mut lines)).await?;
            }
        }
        server.bulk(&index, lines).await?;
        let present: HashSet<_> = entries.iter().map(|entry| &entry.uid).collect();
        let gone = self.stored.extract_if(|uid, _| !present.contains(uid));
        let deletes: Vec<_> = gone.map(|(uid, _)| format!("{}\n", json!({"delete": {"_id": uid}}))).collect();
        for some in deletes.chunks(BULK_DELETES) {
            server.bulk(&index, some.concat()).await?;
        }
        Ok(())
    }
}
