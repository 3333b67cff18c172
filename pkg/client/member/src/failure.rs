//! An error that is answered as a Kubernetes Status.

use axum::Json;
use axum::response::{IntoResponse, Response};
use convoy_runtime::Error;
use http::StatusCode;
use serde_json::json;

#[derive(Debug)]
pub struct Failure(pub StatusCode, pub String);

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
