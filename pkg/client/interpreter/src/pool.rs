//! A pool of HTTPS connections, shared by the webhooks that have the same CA bundle and server name.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};

/// The limit on a response. It is enough for a base64-encoded patch that replaces the largest object that etcd stores.
const MAX_ANSWER_MIB: usize = 3;
/// A silent connection is pinged this often, and dropped if the ping goes unanswered for as long.
const PING_INTERVAL: Duration = Duration::from_secs(20);

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Trust {
    /// PEM in base64. Empty for the system's authorities.
    pub ca_bundle: String,
    /// The name that the certificate must have, if not the URL's host.
    pub server_name: Option<String>,
}

#[derive(Clone)]
pub struct Pool(Client<HttpsConnector<HttpConnector>, Full<Bytes>>);

impl Pool {
    pub fn new(trust: &Trust) -> Result<Self, String> {
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, and is the one provider in this program")]
        let tls = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let tls = tls.with_safe_default_protocol_versions().map_err(|error| error.to_string())?;
        let tls = tls.with_root_certificates(authorities(&trust.ca_bundle)?).with_no_client_auth();
        let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_only();
        if let Some(name) = &trust.server_name {
            let name = ServerName::try_from(name.clone()).map_err(|_| format!("{name} is not a host name"))?;
            https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let mut pool = Client::builder(TokioExecutor::new());
        pool.timer(TokioTimer::new()).pool_timer(TokioTimer::new());
        pool.http2_keep_alive_interval(PING_INTERVAL).http2_keep_alive_timeout(PING_INTERVAL);
        Ok(Self(pool.build(https.enable_all_versions().wrap_connector(tcp))))
    }

    /// Posts `body` and returns the response's body. A redirect is an error. The body of an error response is not read,
    /// since it may quote the object, which could be a Secret.
    pub async fn post(&self, url: &str, body: Vec<u8>) -> Result<Vec<u8>, String> {
        let request = http::Request::post(url).header(CONTENT_TYPE, "application/json");
        let request = request.header(ACCEPT, "application/json").body(body.into());
        let request = request.map_err(|error| format!("clientConfig gives no usable URL: {error}"))?;
        let response = self.0.request(request).await.map_err(|error| with_causes(&error))?;
        if !response.status().is_success() {
            return Err(format!("the server answered {}", response.status()));
        }
        match Limited::new(response.into_body(), MAX_ANSWER_MIB << 20).collect().await {
            Ok(body) => Ok(body.to_bytes().into()),
            Err(error) if error.is::<LengthLimitError>() => Err(format!("the answer is over {MAX_ANSWER_MIB} MiB")),
            Err(error) => Err(with_causes(&*error)),
        }
    }
}

fn authorities(ca_bundle: &str) -> Result<RootCertStore, String> {
    let certificates = if ca_bundle.is_empty() {
        rustls_native_certs::load_native_certs().certs
    } else {
        let pem = base64::engine::general_purpose::STANDARD.decode(ca_bundle).unwrap_or_default();
        CertificateDer::pem_slice_iter(&pem).flatten().collect()
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    if roots.is_empty() {
        return Err("there is no certificate to trust; set clientConfig.caBundle to PEM in base64".to_owned());
    }
    Ok(roots)
}

fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
