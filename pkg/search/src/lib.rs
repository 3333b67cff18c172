//! Reads many members at once.

use std::sync::Arc;

use axum::Router;
use axum::response::Response;
use bytes::Bytes;
use convoy_reach::{Caller, Failure, Reach};
use convoy_runtime::Client;
use http::{Request, StatusCode};

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub serves_cache: bool,
    pub serves_proxy: bool,
}

pub struct Search;

impl Search {
    /// Called on every replica, after the CRDs are installed.
    pub fn start(_hub: &Client, _reach: Arc<Reach>, _options: Options) -> Arc<Self> {
        Arc::new(Self)
    }

    pub fn routes(self: &Arc<Self>) -> Router {
        Router::new()
    }

    /// `clusters/*/proxy`. The request's URI is a path in a member.
    pub async fn in_all_clusters(&self, _caller: &Caller, _request: Request<Bytes>) -> Result<Response, Failure> {
        Err(Failure(StatusCode::NOT_IMPLEMENTED, "name one cluster".into()))
    }

    /// What only the leader does. Runs until dropped.
    pub async fn lead(self: Arc<Self>, _fenced: Client) {}
}
