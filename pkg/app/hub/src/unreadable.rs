//! Tells the owner of a stored object that Convoy cannot read it.

use std::sync::Arc;

use convoy_api::{Condition, READABLE};
use convoy_runtime::{Cached, Client, Error, Key, Priority, Queue, Recorder, Regarding, Store, Task};
use jiff::Timestamp;
use serde_json::{Value, json};

/// Gives each unreadable object of the store an event, and the condition `Readable=False` if it has a status.
pub(crate) fn report<T: Cached>(store: &Arc<Store<T>>, client: &Client, recorder: &Recorder) -> Task {
    let queue = Queue::<Key>::new("unreadable");
    let adding = queue.clone();
    store.on_change(move |change| {
        if change.unreadable.is_some() {
            adding.add(change.key.clone(), Priority::Status);
        }
    });
    let (store, client, recorder) = (store.clone(), client.clone(), recorder.clone());
    Task::spawn(async move { queue.run(2, |key| mark(store.clone(), client.clone(), recorder.clone(), key)).await })
}

async fn mark<T: Cached>(store: Arc<Store<T>>, client: Client, recorder: Recorder, key: Key) -> Result<(), Error> {
    let Some(unreadable) = store.unreadable(&key) else { return Ok(()) };
    let resource = store.resource(&key.namespace);
    // The position in the server's JSON means nothing to a user, and moves with this very write.
    let cause = unreadable.error.rsplit_once(" at line ").map_or(unreadable.error.as_str(), |(cause, _)| cause);
    let message = format!("Convoy leaves this object alone until it can read it: {cause}");
    recorder.warning(&Regarding::new(resource, &unreadable.meta), "Unreadable", &message);

    let Some(live) = client.get(resource, &key).await? else { return Ok(()) };
    let stored = live.decode::<Value>().ok().and_then(|object| object["status"]["conditions"].as_array().cloned());
    let mut conditions = stored.unwrap_or_default();
    if conditions.iter().any(|condition| condition["type"] == READABLE && condition["message"] == message.as_str()) {
        return Ok(());
    }
    conditions.retain(|condition| condition["type"] != READABLE);
    conditions.push(json!(Condition::new(READABLE, false, "DecodeFailed", message, Timestamp::now())));
    let patch = json!({"metadata": {"resourceVersion": unreadable.meta.resource_version}, "status": {"conditions": conditions}});
    match client.patch(resource, &key, "/status", &patch).await {
        // A newer version is queued by its own event, and a kind with no status has only the event.
        Err(error) if !error.is_stale() => Err(error),
        _ => Ok(()),
    }
}
