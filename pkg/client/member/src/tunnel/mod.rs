//! The tunnel to a pull member.
//!
//! The agent upgrades a request to `clusters/NAME/attach`, so the hub's API server authenticates and authorises the
//! agent. The roles are then reversed: the hub is the HTTP/2 client, and opens one CONNECT stream for each connection
//! that it needs to the member.

mod agent;
mod hub;
mod replicas;

use std::time::Duration;

use axum::response::{IntoResponse, Response};
use convoy_runtime::{Client, Error};
use http::header::{CONNECTION, UPGRADE};
use http::{HeaderValue, Method, StatusCode};
use hyper::upgrade::Upgraded;
use serde_json::Value;

pub use self::agent::attach;
pub use self::hub::Tunnels;
pub use self::replicas::{REPLICA_NAME, REPLICA_PATH};

const PROTOCOL: &str = "convoy-tunnel/1";
/// A silent tunnel is pinged this often, and dropped if the ping goes unanswered for as long.
const PING: Duration = Duration::from_secs(10);
const STREAM_WINDOW: u32 = 256 << 10;
/// The HTTP/2 flow-control window of the whole tunnel. It is far larger than a stream's window, so that streams whose
/// readers have stalled do not block the others.
const TUNNEL_WINDOW: u32 = 1 << 30;

/// The destination of a stream in the tunnel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    /// The member's API server, in HTTP/1.1.
    Api,
    /// The agent's estimator, in gRPC.
    Estimator,
}

impl Service {
    fn name(self) -> &'static str {
        match self {
            Self::Api => "api",
            Self::Estimator => "estimator",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        [Self::Api, Self::Estimator].into_iter().find(|service| service.name() == name)
    }
}

async fn upgrade(server: &Client, path: &str) -> Result<Upgraded, Error> {
    let mut request = Client::request(Method::POST, path, &Value::Null)?;
    request.headers_mut().insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    request.headers_mut().insert(UPGRADE, HeaderValue::from_static(PROTOCOL));
    crate::upgraded(server, request).await
}

fn switching() -> Response {
    (StatusCode::SWITCHING_PROTOCOLS, [(CONNECTION, "Upgrade"), (UPGRADE, PROTOCOL)]).into_response()
}
