//! The HTTPS server behind the aggregated Cluster endpoint, the cluster proxy, search, the metrics APIs and the
//! admission webhooks.
//!
//! The server needs neither the controllers' cache nor the leader lease, so every replica serves from the moment that
//! it starts.

mod aggregated;
mod caller;
mod conversion;
mod estimates;
mod namespace_views;
mod proxy;
mod quota;
mod tls;
mod webhook;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use convoy_member_client::{MAX_BODY_BYTES, MemberClients};
use convoy_runtime::Client;
use convoy_search::Search;
use tokio::net::TcpListener;

pub use self::caller::FrontProxy;
pub use self::conversion::CONVERT_PATH;
pub use self::estimates::Estimates;
pub use self::tls::{Trust, TrustError, accept};
pub use self::webhook::{Admission, MUTATE_AS_ADMINISTRATOR_PATH, MUTATE_PATH, PROTECT_PATH, VALIDATE_PATH};

/// The clients and settings that the request handlers use.
pub struct Backends {
    pub hub: Client,
    pub admission: Admission,
    pub member_clients: Arc<MemberClients>,
    pub search: Arc<Search>,
    pub estimates: Arc<dyn Estimates>,
}

/// Serves until dropped.
pub async fn serve(
    listener: TcpListener,
    trust: Arc<Trust>,
    Backends { hub, admission, member_clients, search, estimates }: Backends,
) {
    let routes = webhook::routes(admission, hub.clone())
        .merge(conversion::routes())
        .merge(aggregated::routes(&hub))
        .merge(namespace_views::routes(hub.clone(), estimates))
        .merge(search.routes())
        .merge(convoy_metrics_adapter::routes(member_clients.clone()))
        .merge(proxy::routes(member_clients, search))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES));
    tls::accept(listener, trust, routes).await;
}
