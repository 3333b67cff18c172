//! The search proxy and `clusters/*/proxy`. Both send the request to the members, impersonating the caller, and merge
//! the responses.
//!
//! Karmada's search proxy answers from its cache instead. Asking the members leaves RBAC, field selectors and Tables to
//! their API servers.

mod list;
mod object;
mod watch;

use std::sync::Arc;

use axum::response::Response;
use bytes::Bytes;
use convoy_api::Metadata;
use convoy_member_client::{Caller, Failure, relay};
use convoy_runtime::{Client, Error, Resource};
use http::header::ACCEPT;
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Search;
use crate::cluster_marks::{Versions, decode};
use crate::registries::Registries;
use crate::target::{Query, Target};
use convoy_member_client::cluster_errors::{ClusterErrors, ask};

pub async fn in_all(
    search: &Search,
    caller: &Caller,
    request: Request<Bytes>,
    cluster_errors: &mut ClusterErrors,
) -> Result<Response, Failure> {
    match Target::parse(request.uri())? {
        Some(target) => {
            Fanout::new(search, caller, target, None, request.headers()).answer(request, cluster_errors).await
        }
        None => in_hub(search, caller, request).await,
    }
}

pub async fn in_registered(
    search: &Search,
    caller: &Caller,
    request: Request<Bytes>,
    cluster_errors: &mut ClusterErrors,
) -> Result<Response, Failure> {
    let Some(target) = Target::parse(request.uri())? else {
        return in_hub(search, caller, request).await;
    };
    let coverage = search.registries.coverage().await?;
    if coverage.keys().any(|place| place.kind.api_version == target.api_version) {
        let resource = search.kinds.find(&target, &coverage, cluster_errors).await?;
        if cluster_errors.errors().next().is_some() {
            let message = format!("no cluster that answers serves {} in {}", target.plural, target.api_version);
            return Err(Failure(StatusCode::SERVICE_UNAVAILABLE, message));
        }
        let kind = resource.as_ref().map(Resource::gvk);
        if coverage.keys().any(|place| Some(&place.kind) == kind.as_ref()) {
            return Fanout::new(search, caller, target, resource, request.headers())
                .answer(request, cluster_errors)
                .await;
        }
    }
    if decode::<Versions>(target.query.get("resourceVersion")).is_some() {
        return Err(expired("this resource is no longer read from members"));
    }
    in_hub(search, caller, request).await
}

async fn in_hub(search: &Search, caller: &Caller, mut request: Request<Bytes>) -> Result<Response, Failure> {
    Caller::remove_identity(request.headers_mut());
    Ok(relay(&search.hub.with_headers(caller.on_hub()), request).await?)
}

/// One list or watch in one member.
#[derive(Clone)]
struct Source {
    /// The key of this source in [`Versions`].
    id: String,
    cluster: String,
    namespace: String,
}

/// One request that is sent to several members.
struct Fanout {
    registries: Arc<Registries>,
    caller: Caller,
    target: Target,
    /// The resource, if the request goes only to the clusters that a registry selects for it. `None` sends the request
    /// to every cluster, regardless of the registries.
    registered: Option<Resource>,
    accept: Option<HeaderValue>,
}

impl Fanout {
    fn new(
        search: &Search,
        caller: &Caller,
        target: Target,
        registered: Option<Resource>,
        headers: &HeaderMap,
    ) -> Self {
        // Only JSON is merged. Clients that prefer protobuf also accept JSON.
        let offered = headers.get(ACCEPT).and_then(|accept| accept.to_str().ok()).unwrap_or_default().split(',');
        let in_json = offered.map(str::trim).filter(|kind| kind.starts_with("application/json"));
        let accept = in_json.chain(["application/json"]).collect::<Vec<_>>().join(",").try_into().ok();
        Self { registries: search.registries.clone(), caller: caller.clone(), target, registered, accept }
    }

    async fn answer(self, request: Request<Bytes>, cluster_errors: &mut ClusterErrors) -> Result<Response, Failure> {
        let verb = match *request.method() {
            _ if !self.target.key.name.is_empty() => return self.object(request, cluster_errors).await,
            Method::GET if self.target.query.is_on("watch") => return self.watch(cluster_errors).await,
            Method::GET => return self.list(cluster_errors).await,
            Method::POST => "create",
            Method::DELETE => "deletecollection",
            _ => request.method().as_str(),
        };
        let message = format!("Request verb {verb} is not supported across clusters; use clusters/NAME/proxy");
        Err(Failure(StatusCode::METHOD_NOT_ALLOWED, message))
    }

    /// The lists or watches that the request needs, sorted by id.
    async fn sources(&self) -> Result<Vec<Source>, Failure> {
        let wanted = &self.target.key.namespace;
        let source = |cluster: &str, namespace: String| {
            let id = if namespace == *wanted { cluster.to_owned() } else { format!("{cluster}/{namespace}") };
            Source { id, cluster: cluster.to_owned(), namespace }
        };
        let mut sources = Vec::new();
        if let Some(resource) = &self.registered {
            let coverage = self.registries.coverage().await?;
            let kind = resource.gvk();
            for (place, namespaces) in coverage.iter().filter(|(place, _)| place.kind == kind) {
                sources.extend(namespaces.parts(resource, wanted).into_iter().map(|it| source(&place.cluster, it)));
            }
        } else {
            let clusters = self.registries.member_clients.clusters().await?.all();
            sources.extend(clusters.iter().map(|cluster| source(cluster.0.metadata.name(), wanted.clone())));
        }
        sources.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(sources)
    }

    /// The resource version that the caller gave, for each source.
    fn given_versions(&self, sources: &[Source]) -> Result<Versions, Failure> {
        match self.target.query.get("resourceVersion") {
            "" => Ok(Versions::new()),
            "0" => Ok(sources.iter().map(|source| (source.id.clone(), "0".to_owned())).collect()),
            given => decode(given).ok_or_else(|| expired("resourceVersion is not from a list across clusters")),
        }
    }

    /// The caller's query, with its resource version replaced by `version`, which is one member's own.
    fn query_at(&self, version: Option<&String>) -> Query {
        let mut query = self.target.query.clone();
        query.set("pretty", "");
        query.set("resourceVersion", version.map_or("", String::as_str));
        if version.is_none() {
            query.set("resourceVersionMatch", "");
        }
        query
    }

    fn request(&self, source: &Source, query: &Query) -> Result<Request<Bytes>, Error> {
        let path = format!("{}?{}", self.target.path(&source.namespace), query.text());
        let mut request = Client::request(Method::GET, &path, &Value::Null)?;
        if let Some(accept) = &self.accept {
            request.headers_mut().append(ACCEPT, accept.clone());
        }
        Ok(request)
    }

    async fn get<T: DeserializeOwned>(&self, source: &Source, query: &Query) -> Result<T, Error> {
        let request = self.request(source, query)?;
        let send = |client: Client| async move { Client::successful(client.send(request).await?) };
        Ok(serde_json::from_slice(
            &ask(&self.registries.member_clients, &source.cluster, Some(&self.caller), send).await?,
        )?)
    }

    /// Decides the result of a list or watch that no member answered. `Ok` means that an empty result, with its
    /// warnings, is accurate. Otherwise the caller gets an error, for example for a malformed or forbidden request.
    fn accept_silence(&self, cluster_errors: &ClusterErrors) -> Result<(), Failure> {
        let malformed = cluster_errors.errors().find(|error| matches!(error.code(), Some(400 | 422)));
        let is_forbidden = cluster_errors.errors().all(|error| error.code() == Some(403));
        match (malformed, cluster_errors.errors().next()) {
            (Some(error), _) => Err(crate::bad_request(error)),
            _ if self.registered.is_none() => Err(not_found()),
            (_, Some(error)) if is_forbidden => Err(Failure(StatusCode::FORBIDDEN, error.to_string())),
            _ => Ok(()),
        }
    }
}

fn not_found() -> Failure {
    // Tools written for Karmada match these words.
    Failure(StatusCode::NOT_FOUND, "resource not found or don't have permission to get it".into())
}

/// A 410 Gone error, which makes an informer list again.
fn expired(cause: impl std::fmt::Display) -> Failure {
    Failure(StatusCode::GONE, format!("{cause}; list again from the start"))
}
