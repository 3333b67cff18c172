//! Helm 3 judges a Deployment by its newest ReplicaSet, and no controller on the hub makes one. So a Deployment of a Helm
//! release gets a stand-in while it is rolled out everywhere. The stand-in asks for no pods and goes to no member.

use convoy_api::keys;
use convoy_api::loose::{items, text};
use convoy_runtime::{Client, Delete, Error, Key, Resource};
use k8s_openapi::api::apps::v1::ReplicaSet;
use serde_json::{Value, json};

const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const MAX_PREFIX_BYTES: usize = 240;

pub(super) fn is_released_deployment(template: &Value) -> bool {
    template["apiVersion"] == "apps/v1"
        && template["kind"] == "Deployment"
        && template["metadata"]["annotations"][RELEASE_NAME].is_string()
}

/// `status` is the one that the Deployment is about to get.
pub(super) async fn keep_replica_set(client: &Client, deployment: &Value, status: &Value) -> Result<(), Error> {
    let (meta, spec, resource) = (&deployment["metadata"], &deployment["spec"], Resource::of::<ReplicaSet>());
    let (name, uid) = (text(&meta["name"]), text(&meta["uid"]));
    let prefix = name.get(..MAX_PREFIX_BYTES).unwrap_or(name).trim_end_matches('.');
    let key = Key::new(text(&meta["namespace"]), &format!("{prefix}-{}", uid.get(..8).unwrap_or(uid)));
    let stored = client.get(&resource, &key).await?;
    let is_rolled_out = status["observedGeneration"] == meta["generation"]
        && items(&status["conditions"]).iter().any(|condition| condition["reason"] == "NewReplicaSetAvailable");
    let mut set: Value = stored.as_ref().map(convoy_runtime::RawObject::decode).transpose()?.unwrap_or_default();
    let is_wanted = is_rolled_out && set["spec"]["template"] == spec["template"];
    if let Some(stored) = stored.filter(|_| !is_wanted) {
        client.delete(&resource, Delete::SameObject(&stored.meta)).await?;
    }
    if !is_rolled_out {
        return Ok(());
    }
    if !is_wanted {
        let mut labels = spec["template"]["metadata"]["labels"].clone();
        labels[keys::CLAIMED_BY] = "deployment".into();
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name, "uid": uid, "controller": true});
        let new = json!({
            "metadata": {"name": key.name, "labels": labels, "ownerReferences": [owner]},
            "spec": {"replicas": 0, "selector": spec["selector"], "template": spec["template"]},
        });
        set = client.create(&resource, &key, &new).await?.decode()?;
    }
    let (replicas, generation) = (spec["replicas"].as_i64().unwrap_or(1), &set["metadata"]["generation"]);
    if set["status"]["replicas"] != replicas || set["status"]["observedGeneration"] != *generation {
        let ready = json!({"replicas": replicas, "readyReplicas": replicas, "observedGeneration": generation});
        client.patch(&resource, &key, "/status", &json!({"status": ready})).await?;
    }
    Ok(())
}
