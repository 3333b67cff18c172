//! The tunnel to a pull member.
//!
//! The agent upgrades a request to `clusters/NAME/attach`, so the hub's API server authenticates and authorises it.
//! The roles then turn round: the hub speaks HTTP/2 as the client, and opens a CONNECT stream for each conversation.

mod agent;
mod hub;
mod replicas;

use std::time::Duration;

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use convoy_runtime::{Client, Error};
use http::header::{CONNECTION, UPGRADE};
use http::{HeaderValue, Method, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::upgrade::Upgraded;
use serde_json::Value;

pub use self::agent::attach;
pub use self::hub::Tunnels;
pub use self::replicas::{REPLICA_NAME, REPLICA_PATH};

const PROTOCOL: &str = "convoy-tunnel/1";
/// A silent tunnel is pinged this often, and dropped if the ping goes unanswered for as long.
const PING: Duration = Duration::from_secs(10);
const STREAM_WINDOW: u32 = 256 << 10;
/// Far above a stream's, so that readers who have stalled do not stop the others.
const TUNNEL_WINDOW: u32 = 1 << 30;

/// What a stream leads to.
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
    let response = server.open_stream(request).await?;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        return hyper::upgrade::on(response).await.map_err(|error| Error::transport(&error));
    }
    let (head, body) = response.into_parts();
    let body = tokio::time::timeout(PING, Limited::new(body, crate::MAX_BODY_BYTES).collect()).await;
    Err(Error::from_response(
        head.status,
        &body.ok().and_then(Result::ok).map_or_else(Bytes::new, http_body_util::Collected::to_bytes),
    ))
}

fn switching() -> Response {
    (StatusCode::SWITCHING_PROTOCOLS, [(CONNECTION, "Upgrade"), (UPGRADE, PROTOCOL)]).into_response()
}
