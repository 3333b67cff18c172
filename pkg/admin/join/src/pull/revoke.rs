//! Takes a pull member's agent off the hub, and leaves its Cluster, its Works and its workloads as they are.

use convoy_api::loose::items;
use convoy_api::{Cluster, Metadata, keys, names};
use k8s_openapi::api::rbac::v1::{ClusterRoleBinding, RoleBinding};
use kube::Config;
use kube::api::DynamicObject;
use serde_json::{Value, json};

use crate::Error;
use crate::server::{Object, Server};

pub async fn revoke_agent(hub: Config, name: &str) -> Result<(), Error> {
    let hub = Server::new("hub", hub)?;
    let cluster = hub.object::<Cluster>("", name);
    let found = cluster.get().await?.ok_or_else(|| Error::NotJoined(name.to_owned()))?;
    if found.data["spec"]["syncMode"] != "Pull" {
        return Err(Error::HasNoAgent(name.to_owned()));
    }
    // This comes first, or the hub would put the bindings back.
    cluster.patch(&json!({"metadata": {"annotations": {keys::AGENT_IDENTITY: keys::REVOKED_AGENT}}})).await?;

    // The hub deletes only its own bindings. An agent that registered with Karmada has others.
    let (user, identity) = (names::agent_user(name), names::agent_identity_prefix(name));
    let is_agent = |subject: &&Value| {
        subject["name"] == user || subject["name"].as_str().is_some_and(|it| it.starts_with(&identity))
    };
    let unbind = async |object: Object, binding: &DynamicObject| {
        let (agents, others): (Vec<_>, Vec<_>) = items(&binding.data["subjects"]).iter().partition(is_agent);
        match (agents.is_empty(), others.is_empty()) {
            (true, _) => Ok(()),
            (false, true) => object.delete().await,
            (false, false) => object
                .patch(&json!({"metadata": {"resourceVersion": binding.metadata.resource_version}, "subjects": others}))
                .await,
        }
    };
    for binding in hub.list::<ClusterRoleBinding>("").await? {
        unbind(hub.object::<ClusterRoleBinding>("", binding.metadata.name()), &binding).await?;
    }
    for binding in hub.list::<RoleBinding>("").await? {
        unbind(hub.object::<RoleBinding>(binding.metadata.namespace(), binding.metadata.name()), &binding).await?;
    }
    Ok(())
}
