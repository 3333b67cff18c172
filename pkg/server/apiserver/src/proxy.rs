//! The routes that lead to members: `clusters/NAME/proxy`, and the tunnels behind it.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::response::Response;
use axum::routing::{any, post};
use axum::{Extension, Router};
use bytes::Bytes;
use convoy_member_client::tunnel::{REPLICA_PATH, Service};
use convoy_member_client::{Caller, Failure, MemberClients};
use convoy_search::Search;
use http::request::Parts;
use http::{Request, StatusCode, Uri};
use hyper::upgrade::OnUpgrade;
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use crate::caller::Peer;
use crate::tls::Here;

const CLUSTER: &str = "/apis/cluster.karmada.io/v1alpha1/clusters/{name}";

type ProxyState = State<(Arc<MemberClients>, Arc<Search>)>;

#[derive(Deserialize)]
struct Named {
    name: String,
}

pub(crate) fn routes(member_clients: Arc<MemberClients>, search: Arc<Search>) -> Router {
    let mut routes = Router::new();
    for rest in ["", "/", "/{*path}"] {
        routes = routes.route(&format!("{CLUSTER}/proxy{rest}"), any(proxy));
    }
    // Agents open their tunnels at `attach`, because the API server applies no request timeout to a subresource of that
    // name.
    let routes = routes.route(&format!("{CLUSTER}/attach"), post(attach));
    routes.route(&format!("{REPLICA_PATH}/{{uid}}/{{service}}"), post(pass_on)).with_state((member_clients, search))
}

async fn proxy(
    State((member_clients, search)): ProxyState,
    caller: Caller,
    Path(Named { name }): Path<Named>,
    mut head: Parts,
    body: Bytes,
) -> Result<Response, Failure> {
    head.uri = in_member(&head.uri).ok_or(Failure(StatusCode::BAD_REQUEST, "the path must not contain '..'".into()))?;
    let request = Request::from_parts(head, body);
    if name == "*" {
        return search.in_all_clusters(&caller, request).await;
    }
    member_clients.forward(&member_clients.cluster(&name).await?.0, &caller, request).await
}

/// The path and query that follow `/proxy`, which are sent to the member. `None` if the path contains `..`: a member's
/// endpoint may have a path prefix, and a request must not escape from it.
fn in_member(uri: &Uri) -> Option<Uri> {
    let path = uri.path().splitn(CLUSTER.split('/').count() + 2, '/').nth(CLUSTER.split('/').count() + 1);
    let (path, query) = (path.unwrap_or_default(), uri.query().map(|query| format!("?{query}")).unwrap_or_default());
    let climbs = percent_decode_str(path).decode_utf8_lossy().split('/').any(|segment| segment == "..");
    if climbs {
        return None;
    }
    format!("/{path}{query}").parse().ok()
}

async fn attach(
    State((member_clients, _)): ProxyState,
    _: Caller,
    Path(name): Path<String>,
    Extension(Here(here)): Extension<Here>,
    head: Parts,
) -> Result<Response, Failure> {
    member_clients.tunnels.clone().accept(&name, here, upgrade(head)?).await
}

async fn pass_on(
    State((member_clients, _)): ProxyState,
    Extension(peer): Extension<Peer>,
    Path((uid, service)): Path<(String, String)>,
    head: Parts,
) -> Result<Response, Failure> {
    if !matches!(peer, Peer::Replica) {
        return Err(Failure(StatusCode::FORBIDDEN, "only a replica of the hub may ask for this".into()));
    }
    let service = Service::named(&service).ok_or(Failure(StatusCode::NOT_FOUND, "no such service".into()))?;
    member_clients.tunnels.pass_on(&uid, service, upgrade(head)?).await
}

fn upgrade(mut head: Parts) -> Result<OnUpgrade, Failure> {
    head.extensions.remove().ok_or(Failure(StatusCode::BAD_REQUEST, "the request must upgrade to a tunnel".into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rest_of_the_path_and_the_query_pass_as_they_came() {
        let rest = |tail: &str| {
            let uri = format!("/apis/cluster.karmada.io/v1alpha1/clusters/proxy/proxy{tail}").parse().unwrap();
            in_member(&uri).map(|uri| uri.to_string())
        };
        for tail in ["/", "/api/v1/namespaces/a/services/b/proxy/x%2Fy/", "/api?labelSelector=a%3D..&watch=1"] {
            assert_eq!(rest(tail).as_deref(), Some(tail));
        }
        assert_eq!(rest("?timeout=1s").as_deref(), Some("/?timeout=1s"));
        assert_eq!([rest("/../other"), rest("/api/%2e%2E/x"), rest("/a%2F..%2Fb")], [None, None, None]);
    }
}
