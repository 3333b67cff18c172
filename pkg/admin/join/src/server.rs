//! Requests to one API server, with errors that name the server and the object.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use convoy_api::{Cluster, Metadata, keys};
use convoy_kubeconfig::{REQUEST_DEADLINE, describe};
use convoy_storage_client::MemberApi;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams, TypeMeta};
use kube::{Api, Client, Config, Resource};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::Error;

const POLL: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Server {
    client: Client,
    config: Arc<Config>,
    /// For messages: `the hub (https://...)`.
    pub title: String,
}

impl Server {
    pub fn new(role: &str, config: Config) -> Result<Self, Error> {
        let title = format!("the {role} ({})", endpoint(&config));
        match convoy_kubeconfig::client(config.clone(), REQUEST_DEADLINE) {
            Ok(client) => Ok(Self { client, config: config.into(), title }),
            Err(error) => Err(failure(&title, "set up a client".to_owned(), &error)),
        }
    }

    /// `namespace` is empty for a cluster-scoped kind.
    pub fn object<K: Resource<DynamicType = ()>>(&self, namespace: &str, name: &str) -> Object {
        let resource = ApiResource::erase::<K>(&());
        Object { server: self.clone(), resource, namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub async fn list<K: Resource<DynamicType = ()>>(&self, namespace: &str) -> Result<Vec<DynamicObject>, Error> {
        self.list_where::<K>(namespace, "").await
    }

    pub async fn list_where<K: Resource<DynamicType = ()>>(
        &self,
        namespace: &str,
        fields: &str,
    ) -> Result<Vec<DynamicObject>, Error> {
        let resource = ApiResource::erase::<K>(&());
        let list = self.api(&resource, namespace).list(&ListParams::default().fields(fields)).await;
        Ok(list.map_err(|error| failure(&self.title, format!("list {}", resource.plural), &error))?.items)
    }

    pub async fn clusters(&self) -> Result<Vec<DynamicObject>, Error> {
        self.list::<Cluster>("").await.map_err(|error| match error.code() {
            Some(404 | 503) => Error::NoClusterApi { server: self.title.clone() },
            _ => error,
        })
    }

    /// What would be lost with a namespace of this member, which the hub knows as `cluster`. `None` if nothing would.
    pub async fn contents_of(&self, namespace: &str, cluster: &str) -> Result<Option<String>, Error> {
        let contents = async {
            let client = convoy_runtime::Client::new(&self.config, &convoy_runtime::ClientOptions::default())?;
            let catalog = convoy_runtime::Discovery::new(&client).refresh().await?;
            MemberApi { client: &client, catalog: &catalog }.contents_of_namespace(namespace, cluster).await
        };
        let contents = contents.await.map_err(|error| Error::Request {
            server: self.title.clone(),
            action: format!("list what is in namespace {namespace}"),
            reason: error.to_string(),
            code: error.code(),
        })?;
        Ok((!contents.is_empty()).then(|| contents.to_string()))
    }

    /// What tells this cluster from every other: the uid of its kube-system namespace.
    pub async fn id(&self) -> Result<String, Error> {
        let system = self.object::<Namespace>("", "kube-system");
        let found = system.api().get(&system.name).await.map_err(|error| system.failure("read", &error))?;
        Ok(found.metadata.uid().to_owned())
    }

    fn api(&self, resource: &ApiResource, namespace: &str) -> Api<DynamicObject> {
        if namespace.is_empty() {
            Api::all_with(self.client.clone(), resource)
        } else {
            Api::namespaced_with(self.client.clone(), namespace, resource)
        }
    }
}

/// The place of one object on a server, whether or not it exists.
#[derive(Clone)]
pub struct Object {
    pub server: Server,
    resource: ApiResource,
    pub namespace: String,
    pub name: String,
}

impl Object {
    /// This object with the given top-level fields.
    pub fn with(&self, fields: Value) -> DynamicObject {
        let types = TypeMeta { api_version: self.resource.api_version.clone(), kind: self.resource.kind.clone() };
        DynamicObject { types: Some(types), metadata: convoy_api::named(&self.namespace, &self.name), data: fields }
    }

    /// The same, labelled as the federation's own.
    pub fn labelled(&self, fields: Value) -> DynamicObject {
        let mut object = self.with(fields);
        object.metadata.set_label(keys::SYSTEM, Some("true"));
        object
    }

    pub async fn get(&self) -> Result<Option<DynamicObject>, Error> {
        self.api().get_opt(&self.name).await.map_err(|error| self.failure("read", &error))
    }

    pub async fn create(&self, object: &DynamicObject, params: &PostParams) -> Result<DynamicObject, Error> {
        self.api().create(params, object).await.map_err(|error| self.failure("create", &error))
    }

    pub async fn patch(&self, patch: &Value) -> Result<(), Error> {
        self.try_patch(patch, false).await
    }

    pub async fn try_patch(&self, patch: &Value, dry_run: bool) -> Result<(), Error> {
        let params = PatchParams { dry_run, ..PatchParams::default() };
        let patched = self.api().patch(&self.name, &params, &Patch::Merge(patch)).await;
        patched.map(drop).map_err(|error| self.failure("update", &error))
    }

    /// The resource version in `object` guards the write.
    pub async fn replace_status(&self, object: &DynamicObject) -> Result<(), Error> {
        let replaced = self.api().replace_status(&self.name, &PostParams::default(), object).await;
        replaced.map(drop).map_err(|error| self.failure("update the status of", &error))
    }

    /// An object that is already gone counts as deleted.
    pub async fn delete(&self) -> Result<(), Error> {
        match self.api().delete(&self.name, &DeleteParams::default()).await {
            Err(error) if !convoy_kubeconfig::is_status(&error, 404) => Err(self.failure("delete", &error)),
            _ => Ok(()),
        }
    }

    /// Takes off one finalizer and keeps any others.
    pub async fn release(&self, finalizer: &str) -> Result<(), Error> {
        while let Some(mut live) = self.get().await?.filter(|live| live.metadata.has_finalizer(finalizer)) {
            live.metadata.set_finalizer(finalizer, false);
            let (version, finalizers) = (live.metadata.resource_version, live.metadata.finalizers);
            match self.patch(&json!({"metadata": {"resourceVersion": version, "finalizers": finalizers}})).await {
                Err(error) if matches!(error.code(), Some(404 | 409)) => tokio::time::sleep(POLL).await,
                done => return done,
            }
        }
        Ok(())
    }

    /// Reads the object until `pick` finds what it wants in it, or `limit` has passed.
    pub async fn wait_for<T>(
        &self,
        limit: Duration,
        mut pick: impl FnMut(Option<DynamicObject>) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        let start = Instant::now();
        loop {
            let picked = pick(self.get().await?);
            if picked.is_some() || start.elapsed() >= limit {
                return Ok(picked);
            }
            tokio::time::sleep(POLL).await;
        }
    }

    pub async fn is_gone_within(&self, limit: Duration) -> Result<bool, Error> {
        Ok(self.wait_for(limit, |live| live.is_none().then_some(())).await?.is_some())
    }

    /// `NAMESPACE/NAME`, or the name alone.
    pub fn path(&self) -> String {
        if self.namespace.is_empty() { self.name.clone() } else { format!("{}/{}", self.namespace, self.name) }
    }

    fn api(&self) -> Api<DynamicObject> {
        self.server.api(&self.resource, &self.namespace)
    }

    fn failure(&self, verb: &str, error: &kube::Error) -> Error {
        failure(&self.server.title, format!("{verb} {self}"), error)
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.resource.kind, self.path())
    }
}

/// The server's address without user information, which may hold a password.
pub fn endpoint(config: &Config) -> String {
    let url = &config.cluster_url;
    let host = url.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default();
    let scheme = url.scheme_str().map(|scheme| format!("{scheme}://")).unwrap_or_default();
    format!("{scheme}{host}{}", url.path().trim_end_matches('/'))
}

pub fn is_labelled(object: &DynamicObject) -> bool {
    object.metadata.label(keys::SYSTEM) == Some("true")
}

fn failure(server: &str, action: String, error: &kube::Error) -> Error {
    let code = if let kube::Error::Api(status) = error { Some(status.code) } else { None };
    Error::Request { server: server.to_owned(), action, reason: describe(error), code }
}
