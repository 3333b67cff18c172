//! The HTTPS server behind the aggregated Cluster endpoint, the cluster proxy, search, the metrics APIs and the
//! admission webhooks.
//!
//! The server needs neither the controllers' cache nor the leader lease, so every replica serves from the moment that
//! it starts.

mod aggregated;
mod caller;
mod conversion;
mod estimates;
mod members_only;
mod namespace_views;
mod proxy;
mod quota;
mod tls;
mod webhook;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use convoy_api::ResourceBinding;
use convoy_member_client::{MAX_BODY_BYTES, MemberClients};
use convoy_runtime::{Client, Store};
use convoy_search::Search;
use tokio::net::TcpListener;
use tokio::sync::Notify;

pub use self::caller::FrontProxy;
pub use self::conversion::CONVERT_PATH;
pub use self::estimates::Estimates;
pub use self::members_only::MEMBERS_ONLY_PATH;
pub use self::tls::{Server, Trust, TrustError};
pub use self::webhook::{Admission, MUTATE_AS_ADMINISTRATOR_PATH, MUTATE_PATH, PROTECT_PATH, VALIDATE_PATH};

/// The clients and settings that the request handlers use.
pub struct Backends {
    pub hub: Client,
    /// Every replica keeps this cache current, whether or not it leads.
    pub bindings: Arc<Store<ResourceBinding>>,
    pub admission: Admission,
    pub member_clients: Arc<MemberClients>,
    pub search: Arc<Search>,
    pub estimates: Arc<dyn Estimates>,
    /// Told when a chart is uninstalled that had taken over one of Convoy's APIServices.
    pub registration_deleted: Arc<Notify>,
}

pub fn serve(
    listener: TcpListener,
    trust: Arc<Trust>,
    Backends { hub, bindings, admission, member_clients, search, estimates, registration_deleted }: Backends,
) -> Server {
    let routes = webhook::routes(admission, hub.clone())
        .merge(conversion::routes())
        .merge(members_only::routes(hub.clone(), registration_deleted))
        .merge(aggregated::routes(&hub))
        .merge(namespace_views::routes(hub.clone(), bindings, estimates))
        .merge(search.routes())
        .merge(convoy_metrics_adapter::routes(member_clients.clone()))
        .merge(proxy::routes(member_clients, search))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES));
    Server::start(listener, trust, routes)
}
