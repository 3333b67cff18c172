//! Keeps the tunnel to the hub open, and answers what comes through it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::response::{IntoResponse, Response};
use backon::{BackoffBuilder, ExponentialBuilder};
use convoy_cluster_controller::Members;
use convoy_member_client::tunnel::{Service, attach};
use convoy_member_client::{Failure, MAX_BODY_BYTES, relay};
use convoy_runtime::Client;
use futures::FutureExt;
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::upgrade::Upgraded;

const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const MAX_BACKOFF: Duration = Duration::from_secs(5);
const BACKOFF: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(FIRST_BACKOFF).with_max_delay(MAX_BACKOFF).without_max_times();

pub async fn keep_open(hub: &Client, cluster: &str, member: &Client, members: &Arc<Members>) {
    let ends = (cluster.to_owned(), member.clone(), members.clone());
    let serve = move |service, stream| {
        let (cluster, member, members) = ends.clone();
        async move {
            // Errors are dropped here, because the hub opened the stream and reports its failure.
            match (service, members.usage(&cluster)) {
                (Service::Api, _) => converse(stream, member).await,
                (Service::Estimator, Some(usage)) => drop(convoy_estimator::serve_stream(stream, cluster, usage).await),
                (Service::Estimator, None) => {}
            }
        }
    };
    let mut complaint = String::new();
    let mut backoff = BACKOFF.build();
    // The shortest delay is only for reopening a tunnel that had been working.
    backoff.next();
    loop {
        let started = Instant::now();
        let outcome = attach(hub, cluster, serve.clone()).await;
        if let Err(error) = outcome
            && std::mem::replace(&mut complaint, error.to_string()) != complaint
        {
            tracing::warn!(%error, "there is no tunnel to the hub, so the proxy cannot reach this member");
        }
        if started.elapsed() > MAX_BACKOFF {
            backoff = BACKOFF.build();
        }
        let delay = backoff.next().unwrap_or(MAX_BACKOFF);
        // The jitter shortens the delay. backon's own jitter would lengthen it beyond the maximum.
        tokio::time::sleep(delay.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
    }
}

async fn converse(stream: Upgraded, member: Client) {
    let service = hyper::service::service_fn(move |request| {
        pass_on(member.clone(), request).map(|it| Ok::<_, Infallible>(it.into_response()))
    });
    drop(http1::Builder::new().serve_connection(stream, service).with_upgrades().await);
}

/// Relays a request to the member's API server. The hub has named the caller in the impersonation headers, and the
/// agent adds its own credential.
async fn pass_on(member: Client, request: Request<Incoming>) -> Result<Response, Failure> {
    let (head, body) = request.into_parts();
    let body = Limited::new(body, MAX_BODY_BYTES).collect().await;
    let body = body.map_err(|error| Failure(StatusCode::BAD_REQUEST, error.to_string()))?.to_bytes();
    let answer = relay(&member, Request::from_parts(head, body)).await;
    answer.map_err(|error| {
        Failure(StatusCode::SERVICE_UNAVAILABLE, format!("the agent cannot reach its API server: {error}"))
    })
}
