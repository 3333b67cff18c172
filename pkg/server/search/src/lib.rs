//! Reads many members at once: the search cache, the search proxy and `clusters/*/proxy`.
//!
//! A result holds only what its caller may read in each member. A member that fails is left out, and named in a
//! warning. With no ResourceRegistry, nothing in a member is watched.

mod cache;
mod cluster_marks;
mod coverage;
mod kinds;
mod leader;
mod opensearch;
mod protobuf;
mod proxy;
mod registries;
mod status;
mod target;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::response::Response;
use axum::routing::{any, get};
use bytes::Bytes;
use convoy_member_client::{Caller, Failure, MemberClients};
use convoy_runtime::{Client, Task};
use http::request::Parts;
use http::{Request, StatusCode, Uri};

use self::cache::Cache;
use self::kinds::Kinds;
use self::registries::Registries;
use convoy_member_client::cluster_errors::ClusterErrors;

const CACHE_PATH: &str = "/apis/search.karmada.io/v1alpha1/search/cache";
const PROXY_PATH: &str = "/apis/search.karmada.io/v1alpha1/proxying/karmada/proxy";

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub serves_cache: bool,
    pub serves_proxy: bool,
}

pub struct Search {
    hub: Client,
    options: Options,
    registries: Arc<Registries>,
    kinds: Kinds,
    cache: Arc<Cache>,
    _tasks: Vec<Task>,
}

impl Search {
    /// Called on every replica, after the CRDs are installed.
    pub fn start(hub: &Client, member_clients: Arc<MemberClients>, options: Options) -> Arc<Self> {
        let registries = Registries::new(hub, member_clients);
        let cache = Cache::new(registries.clone());
        let mut tasks = vec![registries.store.watch()];
        if options.serves_cache {
            tasks.push(Task::spawn(cache.clone().follow()));
        }
        let kinds = Kinds::new(hub, registries.member_clients.clone());
        Arc::new(Self { hub: hub.clone(), options, registries, kinds, cache, _tasks: tasks })
    }

    pub fn routes(self: &Arc<Self>) -> Router {
        let mut routes = Router::new();
        for rest in ["", "/", "/{*path}"] {
            routes = routes.route(&format!("{CACHE_PATH}{rest}"), get(in_cache));
            routes = routes.route(&format!("{PROXY_PATH}{rest}"), any(in_registered));
        }
        routes.with_state(self.clone())
    }

    /// Serves `clusters/*/proxy`. The request's URI must already be a path in a member's API server.
    pub async fn in_all_clusters(&self, caller: &Caller, request: Request<Bytes>) -> Result<Response, Failure> {
        let mut cluster_errors = ClusterErrors::default();
        let answer = proxy::in_all(self, caller, request, &mut cluster_errors).await;
        Ok(cluster_errors.warn(answer))
    }

    /// Runs the work that only the leader does: indexing into OpenSearch and writing the registries' status. Runs until
    /// dropped.
    pub async fn lead(self: Arc<Self>, fenced: Client) {
        leader::run(&self, &fenced).await;
    }
}

async fn in_cache(State(search): State<Arc<Search>>, caller: Caller, uri: Uri) -> Result<Response, Failure> {
    require(search.options.serves_cache, "--disable-search")?;
    let mut cluster_errors = ClusterErrors::default();
    let answer = cache::answer(&search, &caller, &below(CACHE_PATH, &uri)?, &mut cluster_errors).await;
    Ok(cluster_errors.warn(answer))
}

async fn in_registered(
    State(search): State<Arc<Search>>,
    caller: Caller,
    mut head: Parts,
    body: Bytes,
) -> Result<Response, Failure> {
    require(search.options.serves_proxy, "--disable-proxy")?;
    head.uri = below(PROXY_PATH, &head.uri)?;
    let mut cluster_errors = ClusterErrors::default();
    let answer = proxy::in_registered(&search, &caller, Request::from_parts(head, body), &mut cluster_errors).await;
    Ok(cluster_errors.warn(answer))
}

fn require(is_on: bool, flag: &str) -> Result<(), Failure> {
    if is_on { Ok(()) } else { Err(Failure(StatusCode::NOT_FOUND, format!("the hub was started with {flag}"))) }
}

fn below(prefix: &str, uri: &Uri) -> Result<Uri, Failure> {
    let rest = uri.path_and_query().and_then(|whole| whole.as_str().strip_prefix(prefix)).unwrap_or_default();
    format!("/{}", rest.trim_start_matches('/')).parse().map_err(bad_request)
}

fn bad_request(message: impl std::fmt::Display) -> Failure {
    Failure(StatusCode::BAD_REQUEST, message.to_string())
}
