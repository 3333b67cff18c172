//! `cluster.karmada.io/v1alpha1`, answered by forwarding each request, as its caller, to the CRD's served version.
//!
//! Clients expect a built-in kind, so it also takes updates with no resource version, and strategic merge patches.

mod documents;
mod forward;
mod strategic;
mod versions;

use axum::Router;
use axum::routing::{any, get};
use convoy_reach::Failure;
use convoy_runtime::Client;
use http::StatusCode;

use self::versions::PUBLIC;

pub(crate) fn routes(hub: Client) -> Router {
    let clusters = format!("/apis/{PUBLIC}/clusters");
    Router::new()
        .route(&format!("/apis/{PUBLIC}"), get(documents::resources))
        .route("/openapi/v3", get(documents::openapi_index))
        .route(&format!("/openapi/v3/apis/{PUBLIC}"), get(documents::openapi))
        .route(&clusters, any(forward::forward))
        .route(&format!("{clusters}/{{name}}"), any(forward::forward))
        .route(&format!("{clusters}/{{name}}/status"), any(forward::forward))
        .fallback(async || Failure(StatusCode::NOT_FOUND, "the server could not find the requested resource".into()))
        .with_state(hub)
}
