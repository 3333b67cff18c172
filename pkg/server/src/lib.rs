//! The HTTPS server behind the Cluster API and the admission webhooks.
//!
//! It needs neither the cache nor the lease, so every replica serves from the moment that it starts.

mod caller;
mod cluster_api;
mod tls;
mod webhook;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use convoy_runtime::Client;
use tokio::net::TcpListener;

pub use self::caller::FrontProxy;
pub use self::tls::{Trust, TrustError};
pub use self::webhook::{Admission, MUTATE_PATH, PROTECT_PATH, VALIDATE_PATH};

/// A review holds the old object and the new, each up to the API server's limit of 3 MiB.
const MAX_BODY_BYTES: usize = 8 << 20;

/// Serves until dropped. `hub` is the client through which Cluster requests are forwarded.
pub async fn serve(listener: TcpListener, trust: Arc<Trust>, hub: Client, admission: Admission) {
    let routes = webhook::routes(admission, hub.clone())
        .merge(cluster_api::routes(hub))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES));
    tls::accept(listener, trust, routes).await;
}
