//! Ends a pause whose time has come. The hub removes the annotations, so that agents of any version follow.

use convoy_api::{Metadata, ObjectMeta, keys};
use convoy_runtime::{Action, Cached, Error, Key, Store};
use jiff::Timestamp;
use serde_json::json;

use crate::Members;

impl Members {
    /// `key` is that of a Cluster, or empty for the pause of the whole federation.
    pub(crate) async fn end_expired_pause(&self, key: &Key) -> Result<(), Error> {
        let hub = &self.context.hub;
        if hub.is_an_agents() {
            return Ok(());
        }
        let system = hub.namespaces.get(&Key::new("", keys::SYSTEM_NAMESPACE)).filter(|_| key.name.is_empty());
        let action = match (system, hub.clusters.get(key)) {
            (Some(system), _) => end_if_expired(&hub.namespaces, &system.meta).await?,
            (_, Some(cluster)) => end_if_expired(&hub.clusters, &cluster.metadata).await?,
            _ => Action::await_change(),
        };
        self.queue.requeue(key.clone(), action);
        Ok(())
    }
}

async fn end_if_expired<T: Cached>(store: &Store<T>, meta: &ObjectMeta) -> Result<Action, Error> {
    let until = meta.annotation(keys::PAUSED_UNTIL).and_then(|time| time.parse::<Timestamp>().ok());
    if until.is_none_or(|until| until > Timestamp::now()) {
        return Ok(Action::requeue_at(until));
    }
    let marks = json!({keys::PAUSED: null, keys::PAUSED_UNTIL: null, keys::PAUSE_REASON: null});
    store.patch(meta, json!({"metadata": {"annotations": marks}})).await.map(|_| Action::await_change())
}
