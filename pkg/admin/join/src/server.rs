//! Requests to one API server, with errors that name the server and the object.
//!
//! kube's request builder checks each object's name and makes the path, and the runtime's [`Client`] sends the request.
//! Each request is tried once, because a person is waiting for the result.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use convoy_api::{CLUSTER_DIRECT_VERSION, Cluster, Metadata, keys};
use convoy_kubeconfig::{REQUEST_DEADLINE, describe, endpoint, is_status};
use convoy_runtime::{Client, ClientOptions};
use convoy_storage_client::MemberApi;
use http::header::USER_AGENT;
use http::{HeaderMap, HeaderValue};
use http_body_util::BodyExt;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, GetParams, ListParams, ObjectList, Patch, PatchParams, PostParams,
    TypeMeta,
};
use kube::core::{Request, Status};
use kube::{Config, Resource};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::Error;

const POLL: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Server {
    pub client: Client,
    config: Arc<Config>,
    /// How messages refer to this server, such as `the hub (https://...)`.
    pub title: String,
}

impl Server {
    pub fn new(role: &str, config: Config) -> Result<Self, Error> {
        let title = format!("the {role} ({})", endpoint(&config));
        let options = ClientOptions {
            timeout: REQUEST_DEADLINE,
            connect_timeout: REQUEST_DEADLINE,
            http1_only: true,
            transport_error,
            ..ClientOptions::default()
        };
        let client = Client::new(&config, &options);
        let client = client.map_err(|error| failure(&title, "set up a client".to_owned(), &from_runtime(error)))?;
        // The API server names the field manager after the user agent. With the client's default, what a user's command
        // writes would be recorded as written by the controllers.
        let headers = HeaderMap::from_iter([(USER_AGENT, HeaderValue::from_static(""))]);
        Ok(Self { client: client.with_headers(headers), config: config.into(), title })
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
        self.list_of(&ApiResource::erase::<K>(&()), namespace, fields).await
    }

    async fn list_of(
        &self,
        resource: &ApiResource,
        namespace: &str,
        fields: &str,
    ) -> Result<Vec<DynamicObject>, Error> {
        let request = requests_for(resource, namespace).list(&ListParams::default().fields(fields));
        let list = self.send::<ObjectList<DynamicObject>>(request).await;
        Ok(list.map_err(|error| failure(&self.title, format!("list {}", resource.plural), &error))?.items)
    }

    pub async fn clusters(&self) -> Result<Vec<DynamicObject>, Error> {
        self.list::<Cluster>("").await.map_err(|error| match error.code() {
            Some(404 | 503) => Error::NoClusterApi { server: self.title.clone() },
            _ => error,
        })
    }

    /// The Clusters at the version that the API server serves itself, and so also while no hub process runs.
    pub async fn stored_clusters(&self) -> Result<Vec<(Object, DynamicObject)>, Error> {
        let (version, api_version) = (CLUSTER_DIRECT_VERSION.into(), convoy_runtime::Resource::clusters().api_version);
        let resource = ApiResource { version, api_version, ..ApiResource::erase::<Cluster>(&()) };
        let listed = self.list_of(&resource, "", "").await.map_err(|error| match error.code() {
            Some(404) => Error::NoClusterApi { server: self.title.clone() },
            _ => error,
        })?;
        let object = |it: &DynamicObject| Object {
            resource: resource.clone(),
            ..self.object::<Cluster>("", it.metadata.name())
        };
        Ok(listed.into_iter().map(|it| (object(&it), it)).collect())
    }

    /// Describes the objects that deleting a namespace of this member would destroy, or returns `None` if there are
    /// none. `cluster` is the member's name on the hub.
    pub async fn contents_of(&self, namespace: &str, cluster: &str) -> Result<Option<String>, Error> {
        let contents = async {
            let client = Client::new(&self.config, &ClientOptions::default())?;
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

    pub fn failed(&self, action: &str) -> impl FnOnce(convoy_runtime::Error) -> Error {
        let (server, action) = (self.title.clone(), action.to_owned());
        move |error| Error::Request { server, action, reason: error.to_string(), code: error.code() }
    }

    /// Returns the cluster's unique id, which is the uid of its kube-system namespace.
    pub async fn id(&self) -> Result<String, Error> {
        let system = self.object::<Namespace>("", "kube-system");
        let found = system.read().await.map_err(|error| system.failure("read", &error))?;
        Ok(found.metadata.uid().to_owned())
    }

    /// Sends a request and decodes the answer. The deadline applies to the start of the answer and then to each silence
    /// within it, so that a long list can still arrive over a slow link.
    async fn send<T: DeserializeOwned>(
        &self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<T, kube::Error> {
        let request = request.map_err(kube::Error::BuildRequest)?.map(Into::into);
        let (head, mut stream) = self.client.open_stream(request).await.map_err(from_runtime)?.into_parts();
        let mut body = Vec::new();
        while let Some(frame) = tokio::time::timeout(REQUEST_DEADLINE, stream.frame()).await.map_err(|_| timed_out())? {
            if let Some(data) = frame.map_err(kube::Error::HyperError)?.data_ref() {
                body.extend_from_slice(data);
            }
        }
        if head.status.is_client_error() || head.status.is_server_error() {
            // A proxy in front of the server may answer with plain text, which is then the best explanation there is.
            let as_text = |_| Status::failure(&String::from_utf8_lossy(&body), "").with_code(head.status.as_u16());
            return Err(kube::Error::Api(serde_json::from_slice(&body).unwrap_or_else(as_text).boxed()));
        }
        serde_json::from_slice(&body).map_err(kube::Error::SerdeError)
    }
}

/// A reference to one object on a server, whether or not the object exists.
#[derive(Clone)]
pub struct Object {
    pub server: Server,
    resource: ApiResource,
    pub namespace: String,
    pub name: String,
}

impl Object {
    /// Builds a manifest of this object with the given top-level fields.
    pub fn with(&self, fields: Value) -> DynamicObject {
        let types = TypeMeta { api_version: self.resource.api_version.clone(), kind: self.resource.kind.clone() };
        DynamicObject { types: Some(types), metadata: convoy_api::named(&self.namespace, &self.name), data: fields }
    }

    /// As [`Self::with`], and adds the label that marks the federation's own objects.
    pub fn labelled(&self, fields: Value) -> DynamicObject {
        let mut object = self.with(fields);
        object.metadata.set_label(keys::SYSTEM, Some("true"));
        object
    }

    pub async fn get(&self) -> Result<Option<DynamicObject>, Error> {
        match self.read().await {
            Ok(object) => Ok(Some(object)),
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(None),
            Err(error) => Err(self.failure("read", &error)),
        }
    }

    pub async fn create(&self, object: &DynamicObject, params: &PostParams) -> Result<DynamicObject, Error> {
        let request = encode(object).and_then(|body| self.requests().create(params, body));
        self.server.send(request).await.map_err(|error| self.failure("create", &error))
    }

    pub async fn create_subresource(&self, subresource: &str, body: &Value) -> Result<Value, Error> {
        let request = self.requests().create_subresource(
            subresource,
            &self.name,
            &PostParams::default(),
            body.to_string().into_bytes(),
        );
        self.server.send(request).await.map_err(|error| self.failure(&format!("get a {subresource} for"), &error))
    }

    pub async fn patch(&self, patch: &Value) -> Result<(), Error> {
        self.try_patch(patch, false).await
    }

    pub async fn try_patch(&self, patch: &Value, dry_run: bool) -> Result<(), Error> {
        let params = PatchParams { dry_run, ..PatchParams::default() };
        let request = self.requests().patch(&self.name, &params, &Patch::Merge(patch));
        let patched = self.server.send::<DynamicObject>(request).await;
        patched.map(drop).map_err(|error| self.failure("update", &error))
    }

    /// The resource version in `object` guards the write.
    pub async fn replace_status(&self, object: &DynamicObject) -> Result<(), Error> {
        let params = PostParams::default();
        let request =
            encode(object).and_then(|body| self.requests().replace_subresource("status", &self.name, &params, body));
        let replaced = self.server.send::<DynamicObject>(request).await;
        replaced.map(drop).map_err(|error| self.failure("update the status of", &error))
    }

    /// An object that is already gone counts as deleted.
    pub async fn delete(&self) -> Result<(), Error> {
        let request = self.requests().delete(&self.name, &DeleteParams::default());
        match self.server.send::<IgnoredAny>(request).await {
            Err(error) if !is_status(&error, 404) => Err(self.failure("delete", &error)),
            _ => Ok(()),
        }
    }

    /// Takes off one finalizer and keeps any others.
    pub async fn release(&self, finalizer: &str) -> Result<(), Error> {
        while let Some(mut live) = self.get().await?.filter(|live| live.metadata.has_finalizer(finalizer)) {
            live.metadata.set_finalizer(finalizer, false);
            let version = live.metadata.resource_version;
            let finalizers = live.metadata.finalizers;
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

    async fn read(&self) -> Result<DynamicObject, kube::Error> {
        self.server.send(self.requests().get(&self.name, &GetParams::default())).await
    }

    fn requests(&self) -> Request {
        requests_for(&self.resource, &self.namespace)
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

pub fn is_labelled(object: &DynamicObject) -> bool {
    object.metadata.label(keys::SYSTEM) == Some("true")
}

/// Returns a builder of requests for a resource in one namespace, or in the whole cluster if `namespace` is empty.
fn requests_for(resource: &ApiResource, namespace: &str) -> Request {
    let namespace = if namespace.is_empty() { None } else { Some(namespace) };
    Request::new(DynamicObject::url_path(resource, namespace))
}

fn encode(object: &DynamicObject) -> Result<Vec<u8>, kube::core::request::Error> {
    serde_json::to_vec(object).map_err(kube::core::request::Error::SerializeBody)
}

/// Keeps only what [`describe`] says of a failure. The client's default, the whole chain of causes, names the layers of
/// the HTTP stack and could quote the output of an exec plugin, which may hold credentials.
fn transport_error(error: Box<dyn std::error::Error + Send + Sync>) -> convoy_runtime::Error {
    let error = error.downcast::<kube::Error>().map_or_else(kube::Error::Service, |error| *error);
    convoy_runtime::Error::Transport(describe(&error))
}

/// Converts a failure to get any answer into the error type that [`describe`] takes.
fn from_runtime(error: convoy_runtime::Error) -> kube::Error {
    match error {
        convoy_runtime::Error::Timeout(_) => timed_out(),
        other => kube::Error::Service(other.into()),
    }
}

fn timed_out() -> kube::Error {
    kube::Error::Service(std::io::Error::from(std::io::ErrorKind::TimedOut).into())
}

fn failure(server: &str, action: String, error: &kube::Error) -> Error {
    let code = if let kube::Error::Api(status) = error { Some(status.code) } else { None };
    Error::Request { server: server.to_owned(), action, reason: describe(error), code }
}
