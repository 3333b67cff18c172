//! Finds and scales the objects on the hub that autoscalers name.

use std::sync::Arc;

use convoy_api::{CrossVersionObjectReference, GroupVersionKind, split_api_version};
use convoy_runtime::{Catalog, Client, Discovery, Error, Key, Resource};
use serde_json::{Value, json};

pub struct Targets {
    client: Client,
    discovery: Discovery,
}

impl Targets {
    pub fn new(client: &Client) -> Arc<Self> {
        Arc::new(Self { client: client.clone(), discovery: Discovery::new(client) })
    }

    pub(crate) async fn resource(&self, object: &CrossVersionObjectReference) -> Result<Resource, Error> {
        let find = |catalog: Arc<Catalog>| {
            let any = || catalog.any_version(split_api_version(&object.api_version).0, &object.kind);
            catalog.resource(&GroupVersionKind::new(&object.api_version, &object.kind)).or_else(any).cloned()
        };
        let known = find(self.discovery.catalog());
        let found = if known.is_some() { known } else { find(self.discovery.refresh().await?) };
        let CrossVersionObjectReference { api_version, kind, .. } = object;
        found.ok_or_else(|| {
            Error::Blocked(format!("the hub has no kind {kind} in {api_version:?}; check apiVersion and kind"))
        })
    }

    /// Resolves a target in the autoscaler's namespace. Cluster-scoped kinds are refused, so that the permission to
    /// write an autoscaler in one namespace gives no access outside it.
    pub(crate) async fn find(
        &self,
        namespace: &str,
        object: &CrossVersionObjectReference,
    ) -> Result<(Resource, Key), Error> {
        let resource = self.resource(object).await?;
        let found = resource.namespaced.then(|| (resource, Key::new(namespace, &object.name)));
        found.ok_or_else(|| Error::Blocked(format!("{} is not namespaced, so it cannot be a target", object.kind)))
    }

    pub(crate) async fn replicas(&self, (resource, key): &(Resource, Key)) -> Result<i32, Error> {
        let scale: Value = self.client.get_path(&(resource.path(key) + "/scale")).await?;
        Ok(serde_json::from_value(scale["spec"]["replicas"].clone()).unwrap_or(0))
    }

    /// The patch has no resource version precondition. Each status update from a member changes the template's resource
    /// version, and would make the patch conflict.
    pub(crate) async fn scale(&self, (resource, key): &(Resource, Key), replicas: i32) -> Result<(), Error> {
        self.client.patch(resource, key, "/scale", &json!({"spec": {"replicas": replicas}})).await.map(drop)
    }
}
