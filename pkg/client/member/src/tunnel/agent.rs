//! The agent's end of the tunnel.

use std::convert::Infallible;

use convoy_runtime::{Client, Error, escape};
use http::{Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::upgrade::Upgraded;
use hyper_util::rt::{TokioExecutor, TokioTimer};

use super::{PING, STREAM_WINDOW, Service, TUNNEL_WINDOW, upgrade};

/// Dials the hub, whose client must be `http1_only`, and hands each stream to `serve`. Returns when the tunnel closes.
pub async fn attach<F: Future<Output = ()> + Send + 'static>(
    hub: &Client,
    cluster: &str,
    serve: impl Fn(Service, Upgraded) -> F + Clone + Send + 'static,
) -> Result<(), Error> {
    let tunnel =
        upgrade(hub, &format!("/apis/cluster.karmada.io/v1alpha1/clusters/{}/attach", escape(cluster))).await?;
    tracing::info!("the tunnel to the hub is open");
    let accept = hyper::service::service_fn(move |request: Request<Incoming>| {
        let mut response = Response::new(String::new());
        match request.uri().host().and_then(Service::named).filter(|_| request.method() == Method::CONNECT) {
            Some(service) => {
                let serve = serve.clone();
                tokio::spawn(async move {
                    if let Ok(stream) = hyper::upgrade::on(request).await {
                        serve(service, stream).await;
                    }
                });
            }
            None => *response.status_mut() = StatusCode::NOT_FOUND,
        }
        std::future::ready(Ok::<_, Infallible>(response))
    });
    let mut http = http2::Builder::new(TokioExecutor::new());
    http.timer(TokioTimer::new()).keep_alive_interval(PING).keep_alive_timeout(PING).max_concurrent_streams(None);
    http.initial_stream_window_size(STREAM_WINDOW).initial_connection_window_size(TUNNEL_WINDOW);
    http.serve_connection(tunnel, accept).await.map_err(|error| Error::transport(&error))
}
