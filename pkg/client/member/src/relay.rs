//! Forwards one request and streams its response back. After a protocol upgrade it copies raw bytes, so SPDY and
//! WebSocket both work.

use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use convoy_runtime::{Client, Error};
use http::header::{
    ACCEPT, AUTHORIZATION, CONNECTION, CONTENT_LENGTH, EXPECT, HOST, PROXY_AUTHORIZATION, TE, TRANSFER_ENCODING,
    UPGRADE,
};
use http::{HeaderValue, Request, StatusCode, Version};
use http_body_util::{BodyExt, Collected, Limited};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;

/// The limit on a request body. It must fit an AdmissionReview, which holds both the old and the new object, each up to
/// the API server's limit of 3 MiB.
pub const MAX_BODY_BYTES: usize = 8 << 20;
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(10);

/// Forwards `request` through `client`. A request to upgrade the protocol needs a client that is `http1_only`.
pub async fn relay(client: &Client, request: Request<Bytes>) -> Result<Response, Error> {
    let (mut head, body) = request.into_parts();
    let downstream = std::mem::take(&mut head.extensions).remove::<OnUpgrade>();
    // `Connection` must not be forwarded. It lists headers for the next hop to drop, and could name those that
    // impersonate the caller.
    for name in [AUTHORIZATION, CONNECTION, CONTENT_LENGTH, EXPECT, HOST, PROXY_AUTHORIZATION, TE, TRANSFER_ENCODING] {
        head.headers.remove(name);
    }
    if head.headers.contains_key(UPGRADE) {
        head.headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    }
    // Without an `Accept` header the client would ask for JSON, and a kubelet's streams are not JSON.
    head.headers.entry(ACCEPT).or_insert(HeaderValue::from_static("*/*"));
    head.version = Version::HTTP_11;
    let mut response = client.open_stream(Request::from_parts(head, body)).await?;
    if let Some(downstream) = downstream
        && response.status() == StatusCode::SWITCHING_PROTOCOLS
    {
        splice(downstream, hyper::upgrade::on(&mut response).await.map_err(|error| Error::transport(&error))?);
    } else {
        response.headers_mut().remove(CONNECTION);
        response.headers_mut().remove(TRANSFER_ENCODING);
    }
    Ok(response.map(Body::new))
}

/// Sends a request to upgrade the protocol, through a client that is `http1_only`, and returns the connection.
pub async fn upgraded(client: &Client, request: Request<Bytes>) -> Result<Upgraded, Error> {
    let response = client.open_stream(request).await?;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        return hyper::upgrade::on(response).await.map_err(|error| Error::transport(&error));
    }
    let (head, body) = response.into_parts();
    let body = tokio::time::timeout(REFUSAL_TIMEOUT, Limited::new(body, MAX_BODY_BYTES).collect()).await;
    Err(Error::from_response(head.status, &body.ok().and_then(Result::ok).map_or_else(Bytes::new, Collected::to_bytes)))
}

/// Copies both ways in the background, until both ends have closed or one fails.
pub(crate) fn splice(downstream: OnUpgrade, upstream: Upgraded) {
    tokio::spawn(async move {
        let mut downstream = TokioIo::new(downstream.await.ok()?);
        tokio::io::copy_bidirectional(&mut downstream, &mut TokioIo::new(upstream)).await.ok()
    });
}
