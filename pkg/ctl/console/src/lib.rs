//! `convoyctl console`: a web page, on loopback, that shows a federation as the user's own credentials see it.
//!
//! The process watches the hub and answers with one page of rows at a time, so the browser's work does not grow with
//! the federation.

mod details;
mod fleet;
mod guard;
mod picture;
mod routes;
mod tenants;
mod views;
mod workloads;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use convoy_ctl::Hub;
use convoy_planner::Planner;
use tokio::net::TcpListener;

use self::picture::Picture;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on port {port}: {cause}; choose another with --port")]
    Listen { port: u16, cause: std::io::Error },
    #[error("cannot set up a client: {0}")]
    Client(#[from] convoy_runtime::Error),
    #[error(transparent)]
    Hub(#[from] convoy_ctl::Error),
}

pub struct Console {
    listener: TcpListener,
    shared: Arc<Shared>,
}

struct Shared {
    config: kube::Config,
    hub: Hub,
    planner: Planner,
    picture: Arc<Picture>,
    address: SocketAddr,
    token: String,
    /// How the commands that a page suggests start.
    invocation: String,
}

impl Console {
    /// An empty `namespace` stands for all. Port 0 takes any that is free.
    pub async fn open(
        config: kube::Config,
        planner: Planner,
        namespace: &str,
        port: u16,
        invocation: String,
    ) -> Result<Self, Error> {
        let hub = Hub::connect(&config).await?;
        if !hub.is_convoys() {
            return Err(convoy_ctl::Error::NotAHub.into());
        }
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(|cause| Error::Listen { port, cause })?;
        let address = listener.local_addr().map_err(|cause| Error::Listen { port, cause })?;
        let picture = Picture::new(&config, namespace)?;
        let token = uuid::Uuid::new_v4().simple().to_string();
        Ok(Self { listener, shared: Arc::new(Shared { config, hub, planner, picture, address, token, invocation }) })
    }

    /// The token is in the fragment, which a browser sends to no server.
    pub fn link(&self) -> String {
        format!("http://{}/#token={}", self.shared.address, self.shared.token)
    }

    /// Runs until dropped.
    pub async fn serve(self) {
        let picture = self.shared.picture.clone();
        // The server handles its own errors and never returns.
        let _ = tokio::join!(picture.follow(), axum::serve(self.listener, routes::all(self.shared)).into_future());
    }
}
