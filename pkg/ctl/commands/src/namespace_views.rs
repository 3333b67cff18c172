//! Reads fleet-wide resources for a user whose permissions cover only some namespaces.

use std::collections::BTreeSet;

use convoy_runtime::{Client, Error, Resource, escape};
use serde_json::Value;

use crate::get::cluster_client::objects_of;

/// The part of a resource that concerns one namespace. `query` is empty or starts with `?`.
pub async fn read_view(hub: &Client, namespace: &str, resource: &Resource, query: &str) -> Result<Vec<Value>, Error> {
    let path = format!(
        "/apis/cluster.karmada.io/v1alpha1/namespaces/{}/namespaceviews/{}{query}",
        escape(namespace),
        resource.plural
    );
    Ok(objects_of(hub.get_path(&path).await?, resource))
}

/// Lists a cluster-scoped resource. A user who may not do that gets what the views of these namespaces show of it, and
/// the first refusal if they may not read those either. An empty name stands for all namespaces, which have no view.
pub(crate) async fn list_or_view(
    hub: &Client,
    resource: &Resource,
    namespaces: &BTreeSet<&str>,
) -> Result<Vec<Value>, Error> {
    let refusal = match hub.read_pages(&resource.collection(""), &[]).await {
        Err(error) if error.code() == Some(403) && !namespaces.is_empty() && !namespaces.contains("") => error,
        list => return Ok(objects_of(list?, resource)),
    };
    let mut objects = Vec::<Value>::new();
    for namespace in namespaces {
        let view = match read_view(hub, namespace, resource, "").await {
            Err(error) if matches!(error.code(), Some(403 | 404)) => return Err(refusal),
            view => view?,
        };
        for object in view {
            match objects.iter_mut().find(|known| known["metadata"]["name"] == object["metadata"]["name"]) {
                Some(known) => merge_policy(known, &object),
                None => objects.push(object),
            }
        }
    }
    Ok(objects)
}

/// Each namespace's view has its own selectors and rules of a policy.
fn merge_policy(known: &mut Value, other: &Value) {
    for list in ["/spec/resourceSelectors", "/spec/overrideRules"] {
        if let (Some(Value::Array(known)), Some(Value::Array(more))) = (known.pointer_mut(list), other.pointer(list)) {
            let new: Vec<_> = more.iter().filter(|item| !known.contains(item)).cloned().collect();
            known.extend(new);
        }
    }
}
