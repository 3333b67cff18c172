//! Discovery and OpenAPI documents, which hold nothing private.

use axum::Json;
use axum::extract::State;
use convoy_runtime::Client;
use serde_json::{Value, json};

use super::Failure;
use super::versions::{DIRECT, PUBLIC};

pub(super) async fn resources() -> Json<Value> {
    let all_verbs = ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];
    let resource = |name: &str, singular: &str, verbs: &[&str]| json!({"name": name, "singularName": singular, "namespaced": false, "kind": "Cluster", "verbs": verbs});
    let resources =
        [resource("clusters", "cluster", &all_verbs), resource("clusters/status", "", &["get", "patch", "update"])];
    Json(json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": PUBLIC, "resources": resources}))
}

pub(super) async fn openapi_index() -> Json<Value> {
    Json(json!({"paths": {format!("apis/{PUBLIC}"): {"serverRelativeURL": format!("/openapi/v3/apis/{PUBLIC}")}}}))
}

/// The served version's document, renamed. kubectl needs it for `explain`, and to leave validation to the server.
pub(super) async fn openapi(State(hub): State<Client>) -> Result<Json<Value>, Failure> {
    let document: Value = hub.get_path(&format!("/openapi/v3/apis/{DIRECT}")).await?;
    let renamed = document
        .to_string()
        .replace(DIRECT, PUBLIC)
        .replace("io.karmada.cluster.direct.", "io.karmada.cluster.v1alpha1.")
        .replace(r#""version":"direct""#, r#""version":"v1alpha1""#);
    Ok(Json(serde_json::from_str(&renamed).map_err(convoy_runtime::Error::from)?))
}
