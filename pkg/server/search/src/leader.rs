//! Runs one indexer for each registry that has a back end, and writes a registry's conditions when they change.

use std::collections::HashMap;
use std::time::Duration;

use convoy_api::{Metadata, ResourceRegistry};
use convoy_runtime::{Client, Error, Key};
use jiff::Timestamp;
use serde_json::json;

use crate::Search;
use crate::cache::State;
use crate::opensearch::Indexer;
use crate::status::{Seen, conditions};

const RETRY_BACKOFF: Duration = Duration::from_secs(5);

pub async fn run(search: &Search, hub: &Client) {
    let registries = &search.registries;
    let mut indexers = HashMap::<String, Indexer>::new();
    let mut changes = registries.changes.clone();
    registries.store.wait_for_sync().await;
    loop {
        let mut earlier = std::mem::take(&mut indexers);
        let mut has_failed = false;
        for registry in registries.store.all() {
            let registry = &registry.0;
            let uid = registry.metadata.uid();
            let indexer = earlier.remove(uid).filter(|indexer| indexer.spec == registry.spec);
            let indexer = indexer.or_else(|| Indexer::start(search, hub, &registry.spec));
            let indexing = indexer.as_ref().and_then(Indexer::outcome);
            if let Some(indexer) = indexer {
                indexers.insert(uid.to_owned(), indexer);
            }
            if let Err(error) = report(search, hub, registry, indexing).await
                && !error.is_stale()
            {
                tracing::warn!(registry = registry.metadata.name(), %error, "cannot write the status");
                has_failed = true;
            }
        }
        drop(earlier);
        if has_failed {
            tokio::time::sleep(RETRY_BACKOFF).await;
        }
        registries.next_round(&mut changes).await;
    }
}

async fn report(
    search: &Search,
    hub: &Client,
    registry: &ResourceRegistry,
    indexing: Option<Result<(), String>>,
) -> Result<(), Error> {
    let coverage = search.registries.coverage_of(&[&registry.spec]).await.map_err(|it| Error::Blocked(it.1))?;
    let mut places = Vec::new();
    for place in coverage.into_keys() {
        let seen = match search.cache.state(&place).await {
            State::Loading => Seen::Loading,
            State::Held(holding) => Seen::Held { is_namespaced: holding.resource.namespaced },
            State::Unserved => Seen::Unserved,
            State::Failed(cause) => Seen::Failed(cause),
        };
        places.push((place, seen));
    }
    let conditions = conditions(registry, search.options.serves_cache.then_some(&places), indexing, Timestamp::now());
    if registry.status.as_ref().is_some_and(|status| status.conditions == conditions) {
        return Ok(());
    }
    let metadata = json!({"resourceVersion": registry.metadata.resource_version});
    let patch = json!({"metadata": metadata, "status": {"conditions": conditions}});
    hub.patch(search.registries.store.resource(""), &Key::of(&registry.metadata), "/status", &patch).await.map(drop)
}
