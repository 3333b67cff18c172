//! Discovery and OpenAPI documents, which hold nothing private.

use axum::Json;
use serde_json::{Value, json};

use super::versions::PUBLIC;

pub(super) async fn resources() -> Json<Value> {
    let all_verbs = ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];
    let resource = |name: &str, singular: &str, verbs: &[&str]| json!({"name": name, "singularName": singular, "namespaced": false, "kind": "Cluster", "verbs": verbs});
    let resources = [
        resource("clusters", "cluster", &all_verbs),
        resource("clusters/attach", "", &["create"]),
        resource("clusters/proxy", "", &["create", "delete", "get", "patch", "update"]),
        resource("clusters/status", "", &["get", "patch", "update"]),
    ];
    Json(json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": PUBLIC, "resources": resources}))
}

pub(super) async fn openapi_index() -> Json<Value> {
    Json(json!({"paths": {format!("apis/{PUBLIC}"): {"serverRelativeURL": format!("/openapi/v3/apis/{PUBLIC}")}}}))
}

/// kubectl needs it for `explain`, and to leave validation to the server.
///
/// It is made from the CRD, and not fetched: the API server holds a lock on its own documents while it asks for this
/// one, so a request back to it can deadlock.
pub(super) async fn openapi() -> Json<Value> {
    let kind = json!({"group": "cluster.karmada.io", "version": "v1alpha1", "kind": "Cluster"});
    let mut schema = convoy_api::crds::cluster()["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take();
    for (field, shape) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
        schema["properties"][field] = json!({"type": shape});
    }
    schema["x-kubernetes-group-version-kind"] = json!([kind]);
    let validation = json!({"name": "fieldValidation", "in": "query", "schema": {"type": "string"}});
    let operation = json!({"x-kubernetes-group-version-kind": kind, "parameters": [validation], "responses": {}});
    Json(json!({
        "openapi": "3.0.0",
        "info": {"title": "Convoy", "version": env!("CARGO_PKG_VERSION")},
        "paths": {
            format!("/apis/{PUBLIC}/clusters"): {"get": operation, "post": operation},
            format!("/apis/{PUBLIC}/clusters/{{name}}"): {"get": operation, "put": operation, "patch": operation},
        },
        "components": {"schemas": {"io.karmada.cluster.v1alpha1.Cluster": schema}},
    }))
}
