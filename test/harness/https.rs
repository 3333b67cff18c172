//! An HTTPS server on loopback, under an authority of its own.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use convoy_pki::{Authority, Subject};
use futures::FutureExt;
use http::{Request, Response};
use hyper::body::{Body, Incoming};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::runtime::Runtime;

const LIFETIME: Duration = Duration::from_hours(24);

/// Serves for as long as it is held.
pub struct Https {
    pub port: u16,
    /// The authority's certificate, as PEM in base64.
    pub ca_bundle: String,
    _runtime: Runtime,
}

impl Https {
    /// The certificate names `host`. `protocol` is `h2` or `http/1.1`.
    pub fn start<Answer, B>(
        host: &str,
        protocol: &str,
        respond: impl Fn(SocketAddr, Request<Incoming>) -> Answer + Clone + Send + 'static,
    ) -> Self
    where
        Answer: Future<Output = Response<B>> + Send + 'static,
        B: Body<Data: Send, Error = Infallible> + Send + 'static,
    {
        let authority = Authority::generate("test", LIFETIME).unwrap();
        let subject = Subject { common_name: "server".to_owned(), hosts: vec![host.to_owned()], ..Subject::default() };
        let leaf = authority.issue(&subject, LIFETIME).unwrap();
        let chain = vec![CertificateDer::from_pem_slice(leaf.cert_pem.as_bytes()).unwrap()];
        let key = PrivateKeyDer::from_pem_slice(leaf.key_pem.as_bytes()).unwrap();
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, which a test does not need")]
        let tls = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let mut tls = tls.with_single_cert(chain, key).unwrap();
        tls.alpn_protocols = vec![protocol.into()];
        let (tls, runtime) = (tokio_rustls::TlsAcceptor::from(Arc::new(tls)), Runtime::new().unwrap());
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let port = listener.local_addr().unwrap().port();
        runtime.spawn(async move {
            while let Ok((socket, peer)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                let (handshake, respond) = (tls.accept(socket), respond.clone());
                let service =
                    hyper::service::service_fn(move |request| respond(peer, request).map(Ok::<_, Infallible>));
                tokio::spawn(async move {
                    let stream = TokioIo::new(handshake.await.ok()?);
                    auto::Builder::new(TokioExecutor::new()).serve_connection_with_upgrades(stream, service).await.ok()
                });
            }
        });
        Self { port, ca_bundle: STANDARD.encode(&authority.credential().cert_pem), _runtime: runtime }
    }
}
