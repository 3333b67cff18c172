//! The TLS accept loop, with certificates that can be replaced while it runs.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use convoy_pki::Credential;
use convoy_runtime::Task;
use http::{HeaderValue, Request, Response, StatusCode, header};
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use parking_lot::RwLock;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::{BoxError, ServiceExt};

use crate::FrontProxy;
use crate::caller::Peer;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// An API server keeps an idle connection to a webhook for 90 s. If this end closed it first, a request that was sent at
/// that moment would fail, and the API server would not repeat it.
const IDLE_TIMEOUT: Duration = Duration::from_mins(2);
const PING_INTERVAL: Duration = Duration::from_secs(30);
/// Enough for an admission request. Watches and streams are cut after it, and their clients start them again.
const GRACE: Duration = Duration::from_secs(1);

/// The address at which a connection arrived.
#[derive(Clone, Copy)]
pub(crate) struct Here(pub SocketAddr);

#[derive(Debug, thiserror::Error)]
#[error("cannot set up TLS: {0}")]
pub struct TrustError(BoxError);

/// The server's certificate, and the front-proxy settings by which callers are identified. Both can be replaced at any
/// time, and each new connection uses the latest.
#[derive(Default)]
pub struct Trust(RwLock<Option<(TlsAcceptor, Arc<FrontProxy>)>>);

impl Trust {
    pub fn set(&self, serving: &Credential, authority_pem: &str, front_proxy: FrontProxy) -> Result<(), TrustError> {
        let config = server_config(serving, [authority_pem, &front_proxy.authorities_pem]).map_err(TrustError)?;
        *self.0.write() = Some((Arc::new(config).into(), Arc::new(front_proxy)));
        Ok(())
    }
}

fn server_config(serving: &Credential, clients_pem: [&str; 2]) -> Result<ServerConfig, BoxError> {
    let mut authorities = RootCertStore::empty();
    for pem in clients_pem {
        authorities.add_parsable_certificates(CertificateDer::pem_slice_iter(pem.as_bytes()).flatten());
    }
    // A client certificate is optional, because the API server calls webhooks without one.
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but the other provider is a long C build")]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let verifier = WebPkiClientVerifier::builder_with_provider(authorities.into(), crypto.clone())
        .allow_unauthenticated()
        .build()?;
    let mut config = ServerConfig::builder_with_provider(crypto)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_single_cert(
            vec![CertificateDer::from_pem_slice(serving.cert_pem.as_bytes())?],
            PrivateKeyDer::from_pem_slice(serving.key_pem.as_bytes())?,
        )?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}

/// Accepts connections until dropped. A request that came through the API server carries its
/// [`convoy_member_client::Caller`] as an extension.
pub struct Server {
    listener: Task,
    ending: CancellationToken,
    connections: TaskTracker,
}

impl Server {
    pub fn start(listener: TcpListener, trust: Arc<Trust>, routes: Router) -> Self {
        let (ending, connections) = (CancellationToken::new(), TaskTracker::new());
        let listener = Task::spawn(accept(listener, trust, routes, ending.clone(), connections.clone()));
        Self { listener, ending, connections }
    }

    /// Sends callers on to other replicas, and answers what they have asked. An API server does not repeat a request to
    /// a webhook, so cutting one would fail a user's write.
    pub async fn finish(self) {
        drop(self.listener);
        self.ending.cancel();
        self.connections.close();
        drop(tokio::time::timeout(GRACE, self.connections.wait()).await);
    }
}

async fn accept(
    listener: TcpListener,
    trust: Arc<Trust>,
    routes: Router,
    ending: CancellationToken,
    connections: TaskTracker,
) {
    loop {
        match listener.accept().await {
            Ok((socket, address)) => {
                let Some((acceptor, front_proxy)) = trust.0.read().clone() else { continue };
                let (routes, ending) = (routes.clone(), ending.clone());
                connections.spawn(async move {
                    if let Err(error) = serve_connection(socket, acceptor, front_proxy, routes, ending).await {
                        tracing::debug!(%address, %error, "a connection failed");
                    }
                });
            }
            Err(error) => {
                // Most likely out of file descriptors, which closing connections will free.
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn serve_connection(
    socket: TcpStream,
    acceptor: TlsAcceptor,
    front_proxy: Arc<FrontProxy>,
    routes: Router,
    ending: CancellationToken,
) -> Result<(), BoxError> {
    socket.set_nodelay(true)?;
    let here = socket.local_addr()?;
    let stream = tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(socket)).await??;
    let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
    let peer = Peer::new(certificate, front_proxy);
    let (is_http2, closing) = (stream.get_ref().1.alpn_protocol() == Some(b"h2"), ending.clone());
    // HTTP/1.1 can announce the end of a connection only in an answer. Closing an idle one would race the next request.
    let routes = ServiceExt::<Request<Incoming>>::map_response(routes, move |mut response: Response<_>| {
        if !is_http2 && closing.is_cancelled() && response.status() != StatusCode::SWITCHING_PROTOCOLS {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        response
    });
    let service = TowerToHyperService::new(routes.map_request(move |mut request: Request<Incoming>| {
        peer.identify(&mut request);
        request.extensions_mut().insert(peer.clone());
        request.extensions_mut().insert(Here(here));
        request
    }));
    let mut http = Builder::new(TokioExecutor::new());
    http.http1().timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
    http.http2().timer(TokioTimer::new()).keep_alive_interval(PING_INTERVAL);
    let mut connection = std::pin::pin!(http.serve_connection_with_upgrades(TokioIo::new(stream), service));
    tokio::select! {
        ended = &mut connection => return ended,
        () = ending.cancelled(), if is_http2 => connection.as_mut().graceful_shutdown(),
    }
    connection.await
}
