//! `cluster.karmada.io/v1alpha1`, answered by forwarding each request, as its caller, to the CRD's served version.
//!
//! Clients expect a built-in kind, so it also takes updates with no resource version, and strategic merge patches.

mod documents;
mod forward;
mod strategic;
mod versions;

use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use axum::{Json, Router};
use convoy_runtime::{Client, Error};
use http::StatusCode;
use serde_json::json;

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

/// Answered as a Kubernetes Status.
struct Failure(StatusCode, String);

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let reason = self.0.canonical_reason().unwrap_or_default().replace(' ', "");
        let status = json!({
            "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": self.0.as_u16(), "reason": reason, "message": self.1,
        });
        (self.0, Json(status)).into_response()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, format!("Convoy cannot reach the hub's API server: {error}"))
    }
}
