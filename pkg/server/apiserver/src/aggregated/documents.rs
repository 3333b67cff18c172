//! The discovery and OpenAPI documents of the aggregated API groups. They hold nothing private.

use axum::Json;
use convoy_api::split_api_version;
use serde_json::{Value, json};

use super::{APIS, Api};

pub(super) fn resources(api: &Api) -> Json<Value> {
    let all_verbs = ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];
    let status = format!("{}/status", api.plural);
    let stored = [(api.plural, api.kind, &all_verbs[..]), (&status, api.kind, &["get", "patch", "update"])];
    let resources = stored.iter().chain(api.others).map(|(name, kind, verbs)| {
        let singular = if name.contains('/') { String::new() } else { kind.to_lowercase() };
        json!({"name": name, "singularName": singular, "namespaced": false, "kind": kind, "verbs": verbs})
    });
    let resources: Value = resources.collect();
    Json(json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": api.public, "resources": resources}))
}

pub(super) fn openapi_index() -> Json<Value> {
    let paths = APIS.iter().map(|Api { public, .. }| {
        (format!("apis/{public}"), json!({"serverRelativeURL": format!("/openapi/v3/apis/{public}")}))
    });
    Json(json!({"paths": paths.collect::<Value>()}))
}

/// The OpenAPI document of one group. kubectl needs it for `explain`, and to leave validation to the server.
///
/// The document is built from the CRD instead of being fetched from the hub. The API server holds a lock on its own
/// OpenAPI documents while it asks for this one, so a request back to the API server can deadlock.
pub(super) fn openapi(Api { public, kind, plural, crd, .. }: &Api) -> Json<Value> {
    let (group, version) = split_api_version(public);
    let name = format!("io.karmada.{}.{version}.{kind}", group.trim_end_matches(".karmada.io"));
    let kind = json!({"group": group, "version": version, "kind": kind});
    let mut schema = crd()["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take();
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
            format!("/apis/{public}/{plural}"): {"get": operation, "post": operation},
            format!("/apis/{public}/{plural}/{{name}}"): {"get": operation, "put": operation, "patch": operation},
        },
        "components": {"schemas": {name: schema}},
    }))
}
