//! Finds a Deployment's newest ReplicaSet. This is seldom needed, so the objects are read on demand instead of being
//! watched.

use convoy_api::{LabelSelector, ObjectMeta};
use convoy_runtime::{Client, Error, Key, Resource};
use k8s_openapi::api::apps::v1 as apps;
use serde::Deserialize;

/// The Deployment controller gives the highest revision to the ReplicaSet in use, also after a rollback.
const REVISION: &str = "deployment.kubernetes.io/revision";

#[derive(Deserialize)]
struct Deployment {
    spec: Spec,
}

#[derive(Deserialize)]
struct Spec {
    selector: LabelSelector,
}

#[derive(Deserialize)]
struct List {
    items: Vec<ReplicaSet>,
}

#[derive(Deserialize)]
struct ReplicaSet {
    metadata: ObjectMeta,
}

/// The uid of the Deployment's newest ReplicaSet. `None` if the Deployment does not exist or has no ReplicaSet.
pub(crate) async fn newest_replica_set(client: &Client, key: &Key) -> Result<Option<String>, Error> {
    let Some(deployment) = client.get(&Resource::of::<apps::Deployment>(), key).await? else { return Ok(None) };
    // Labels need no escaping in a query. The selector only shortens the list: the owner reference decides whether a
    // ReplicaSet belongs to the Deployment.
    let labels = deployment.decode::<Deployment>()?.spec.selector.match_labels;
    let labels: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let collection = Resource::of::<apps::ReplicaSet>().collection(&key.namespace);
    let list: List = client.get_path(&format!("{collection}?labelSelector={}", labels.join(","))).await?;
    let is_owned = |set: &ObjectMeta| {
        set.owner_references.iter().flatten().any(|owner| Some(&owner.uid) == deployment.meta.uid.as_ref())
    };
    let revision = |set: &ObjectMeta| set.annotations.as_ref()?.get(REVISION)?.parse::<u64>().ok();
    Ok(list.items.into_iter().map(|set| set.metadata).filter(is_owned).max_by_key(revision).and_then(|set| set.uid))
}
