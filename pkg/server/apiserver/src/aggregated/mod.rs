//! Serves Clusters and ResourceRegistries in `v1alpha1`. Each request is forwarded to the version that the CRD serves,
//! impersonating the caller.
//!
//! Clients expect these kinds to behave like built-in kinds, so this module also accepts what a CRD does not: updates
//! with no resource version, and strategic merge patches.

mod documents;
mod forward;
mod strategic;
mod versions;

use axum::Router;
use axum::routing::{any, get};
use convoy_api::crds;
use convoy_member_client::Failure;
use convoy_runtime::Client;
use http::StatusCode;
use serde_json::Value;

/// An API group that an APIService routes to this server, because the group has paths that a CRD cannot serve, such as
/// `clusters/NAME/proxy`. Each group stores one kind.
struct Api {
    public: &'static str,
    direct: &'static str,
    kind: &'static str,
    plural: &'static str,
    crd: fn() -> Value,
    /// The name, kind and verbs of each resource of the group that is served outside this module, for discovery.
    others: &'static [(&'static str, &'static str, &'static [&'static str])],
}

const PROXY_VERBS: &[&str] = &["create", "delete", "get", "patch", "update"];

static APIS: [Api; 2] = [
    Api {
        public: "cluster.karmada.io/v1alpha1",
        direct: "cluster.karmada.io/direct",
        kind: "Cluster",
        plural: "clusters",
        crd: crds::cluster,
        others: &[("clusters/attach", "Cluster", &["create"]), ("clusters/proxy", "Cluster", PROXY_VERBS)],
    },
    Api {
        public: "search.karmada.io/v1alpha1",
        direct: "search.karmada.io/direct",
        kind: "ResourceRegistry",
        plural: "resourceregistries",
        crd: crds::registry,
        others: &[
            ("proxying", "Proxying", &[]),
            ("proxying/proxy", "Proxying", PROXY_VERBS),
            ("search", "Search", &["get"]),
        ],
    },
];

pub(crate) fn is_aggregated(object: &Value) -> bool {
    APIS.iter().any(|api| object["kind"] == api.kind)
}

pub(crate) fn routes(hub: &Client) -> Router {
    let of_api = |api: &'static Api| {
        let (public, collection) = (api.public, format!("/apis/{}/{}", api.public, api.plural));
        Router::new()
            .route(&format!("/apis/{public}"), get(async || documents::resources(api)))
            .route(&format!("/openapi/v3/apis/{public}"), get(async || documents::openapi(api)))
            .route(&collection, any(forward::forward))
            .route(&format!("{collection}/{{name}}"), any(forward::forward))
            .route(&format!("{collection}/{{name}}/status"), any(forward::forward))
            .with_state((hub.clone(), api))
    };
    (APIS.iter().map(of_api).fold(Router::new(), Router::merge))
        .route("/openapi/v3", get(async || documents::openapi_index()))
        .fallback(async || Failure(StatusCode::NOT_FOUND, "the server could not find the requested resource".into()))
}
