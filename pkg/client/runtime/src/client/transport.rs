//! The HTTP stack. kube's own speaks only HTTP/1.1, which takes a socket for every watch and request.

use std::time::Duration;

use base64::Engine;
use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::upgrade::Upgraded;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kube::Config;
use kube::client::ConfigExt;
use percent_encoding::percent_decode_str;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use super::{ClientOptions, Error};

pub(super) type Transport = BoxCloneSyncService<Request<Full<Bytes>>, Response<Incoming>, BoxError>;
type Dialer = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<tokio::net::TcpStream>>, BoxError>;

/// A silent connection is pinged this often, and dropped if the ping goes unanswered for as long.
const PING: Duration = Duration::from_secs(20);
const MOST_GOODBYES: usize = 8;

/// Sends a request, and repeats a read that the server has turned away because it is closing the connection in good order.
/// An API server does that after each refused login, so the other requests would fail with no word of the cause.
pub(super) async fn send(transport: Transport, request: Request<Bytes>) -> Result<Response<Incoming>, BoxError> {
    let is_goodbye = |error: &BoxError| {
        let mut causes = std::iter::successors(error.source(), |error| error.source());
        causes.any(|it| it.downcast_ref::<h2::Error>().is_some_and(|it| it.reason() == Some(h2::Reason::NO_ERROR)))
    };
    for _ in 0..if request.method() == Method::GET { MOST_GOODBYES } else { 0 } {
        match transport.clone().oneshot(request.clone().map(Full::new)).await {
            Err(error) if is_goodbye(&error) => {}
            answer => return answer,
        }
    }
    transport.oneshot(request.map(Full::new)).await
}

/// Builds one connection pool, with the TLS settings, credentials, impersonation headers and proxy of `config`.
pub(super) fn build(config: &Config, options: &ClientOptions) -> Result<Transport, BoxError> {
    let mut tls = HttpsConnectorBuilder::new().with_tls_config(config.rustls_client_config()?).https_or_http();
    if let Some(name) = &config.tls_server_name {
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name.clone().try_into()?));
    }
    let dialer = dialer(config, options)?;
    let connector = if options.http1_only {
        tls.enable_http1().wrap_connector(dialer)
    } else {
        tls.enable_all_versions().wrap_connector(dialer)
    };
    let pool = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .http2_keep_alive_interval(PING)
        .http2_keep_alive_timeout(PING)
        .build(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(BoxCloneSyncService::new(service))
}

/// Sends each request, in HTTP/1.1, over a new stream from `dial`.
pub(super) fn over<F>(dial: impl Fn() -> F + Clone + Send + Sync + 'static) -> Transport
where
    F: Future<Output = Result<Upgraded, Error>> + Send + 'static,
{
    Transport::new(tower::service_fn(move |request| {
        let stream = dial();
        async move {
            let (mut sender, connection) = hyper::client::conn::http1::handshake(stream.await?).await?;
            // This task ends when the response body does.
            tokio::spawn(connection.with_upgrades());
            Ok(sender.send_request(request).await?)
        }
    }))
}

fn dialer(config: &Config, options: &ClientOptions) -> Result<Dialer, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(PING));
    tcp.set_connect_timeout(Some(options.connect_timeout));
    let Some(proxy) = &config.proxy_url else {
        return Ok(Dialer::new(tcp.map_response(MaybeHttpsStream::Http).map_err(BoxError::from)));
    };
    let login = proxy.authority().and_then(|authority| authority.as_str().rsplit_once('@')).map(|(login, _)| {
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        [user, password].map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned())
    });
    if proxy.scheme_str().is_some_and(|scheme| scheme.starts_with("socks5")) {
        let mut socks = SocksV5::new(proxy.clone(), tcp);
        if let Some([user, password]) = login {
            socks = socks.with_auth(user, password);
        }
        return Ok(Dialer::new(socks.map_response(MaybeHttpsStream::Http).map_err(BoxError::from)));
    }
    // As in kubectl, an HTTPS proxy is verified with the same authorities as the server behind it.
    let to_proxy = HttpsConnectorBuilder::new().with_tls_config(config.rustls_client_config()?).https_or_http();
    let mut tunnel = Tunnel::new(proxy.clone(), to_proxy.enable_http1().wrap_connector(tcp))
        .with_headers(options.proxy_headers.clone());
    if let Some(login) = login {
        let encoded = base64::engine::general_purpose::STANDARD.encode(login.join(":"));
        tunnel = tunnel.with_auth(HeaderValue::try_from(format!("Basic {encoded}"))?);
    }
    Ok(Dialer::new(tunnel.map_err(BoxError::from)))
}
