//! Creates objects and records them, so that a command that fails can delete them again.

use convoy_api::Metadata;
use kube::api::{DynamicObject, PostParams};
use serde_json::json;

use crate::Error;
use crate::access::NAMESPACE_WAIT;
use crate::server::Object;

/// What this run has created, in order.
#[derive(Default)]
pub struct Created(pub Vec<Object>);

impl Created {
    pub async fn create(&mut self, object: &Object, body: &DynamicObject) -> Result<DynamicObject, Error> {
        let result = object.create(body, &PostParams::default()).await;
        // Only a 4xx answer proves that the object was not stored. A request that timed out may have succeeded.
        if !result.as_ref().is_err_and(|error| matches!(error.code(), Some(400..500))) {
            self.0.push(object.clone());
        }
        result
    }

    /// Returns true if the object was absent, and so was created.
    pub async fn create_if_absent(&mut self, object: &Object, body: &DynamicObject) -> Result<bool, Error> {
        if object.get().await?.is_some() {
            return Ok(false);
        }
        match self.create(object, body).await {
            Err(error) if error.code() == Some(409) => Ok(false),
            result => result.map(|_| true),
        }
    }

    pub async fn undo(self, cause: Error) -> Error {
        let mut left = Vec::new();
        let mut silent_servers = Vec::new();
        for object in self.0.iter().rev() {
            let server = &object.server.title;
            if !silent_servers.contains(&server) {
                match object.delete().await {
                    Ok(()) => continue,
                    Err(error) if error.code().is_none() => silent_servers.push(server),
                    Err(_) => {}
                }
            }
            left.push(format!("{object} on {server}"));
        }
        if left.is_empty() { cause } else { Error::NotUndone { cause: Box::new(cause), left } }
    }
}

pub async fn ensure_namespace(namespace: &Object, created: &mut Created) -> Result<(), Error> {
    let settled = |live: Option<DynamicObject>| match live {
        Some(live) if live.metadata.is_terminating() => None,
        live => Some(live.is_some()),
    };
    match namespace.wait_for(NAMESPACE_WAIT, settled).await? {
        Some(true) => Ok(()),
        Some(false) => created.create_if_absent(namespace, &namespace.labelled(json!({}))).await.map(drop),
        None => Err(Error::StillTerminating { server: namespace.server.title.clone(), namespace: namespace.path() }),
    }
}

pub async fn grant_administration(
    account: &Object,
    [role, binding]: [&Object; 2],
    created: &mut Created,
) -> Result<(), Error> {
    let rules = json!({"rules": [
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]},
        {"nonResourceURLs": ["*"], "verbs": ["get"]},
    ]});
    let subjects = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role.name},
        "subjects": [{"kind": "ServiceAccount", "namespace": account.namespace, "name": account.name}],
    });
    for (object, fields) in [(role, rules), (binding, subjects)] {
        if !created.create_if_absent(object, &object.labelled(fields.clone())).await? {
            object.patch(&fields).await?;
        }
    }
    Ok(())
}
