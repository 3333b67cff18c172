//! TLS for both ends of the protocol, from PEM files that are read once.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::WantsClientCert;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::{
    ClientConfig, ConfigBuilder, DigitallySignedStruct, RootCertStore, ServerConfig, SignatureScheme, WantsVerifier,
};

const CERTIFICATE: &str = "certificate";

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: std::io::Error },
    #[error("{} does not hold a PEM-encoded {expected}", path.display())]
    Contents { path: PathBuf, expected: &'static str },
    #[error("cannot use the certificate {} with the key {}: {cause}", .0.cert_file.display(), .0.key_file.display(), cause = .1)]
    Pair(Identity, rustls::Error),
    #[error("cannot set up TLS: {0}")]
    Setup(#[from] rustls::Error),
}

/// A certificate, with any intermediates after it, and its key.
#[derive(Clone, Debug)]
pub struct Identity {
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
}

#[derive(Clone, Debug)]
pub struct ClientTls(pub(crate) Arc<ClientConfig>);

#[derive(Clone, Debug)]
pub struct ServerTls(pub(crate) Arc<ServerConfig>);

impl ClientTls {
    /// Accepts the servers that the authorities in `ca_file` vouch for.
    pub fn verifying(ca_file: &Path, identity: Option<&Identity>) -> Result<Self, TlsError> {
        Self::finish(Self::builder()?.with_root_certificates(authorities(ca_file)?), identity)
    }

    /// Accepts any server.
    pub fn insecure(identity: Option<&Identity>) -> Result<Self, TlsError> {
        let verifier = Arc::new(AnyServer(crypto().signature_verification_algorithms));
        Self::finish(Self::builder()?.dangerous().with_custom_certificate_verifier(verifier), identity)
    }

    fn builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, TlsError> {
        Ok(ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions()?)
    }

    fn finish(
        builder: ConfigBuilder<ClientConfig, WantsClientCert>,
        identity: Option<&Identity>,
    ) -> Result<Self, TlsError> {
        let mut config = match identity {
            Some(identity) => identity.load(|chain, key| builder.with_client_auth_cert(chain, key))?,
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Self(config.into()))
    }
}

impl ServerTls {
    /// With `client_ca_file`, each client needs a certificate from one of its authorities.
    pub fn new(identity: &Identity, client_ca_file: Option<&Path>) -> Result<Self, TlsError> {
        let clients = match client_ca_file {
            Some(path) => WebPkiClientVerifier::builder_with_provider(authorities(path)?.into(), crypto())
                .build()
                .map_err(|_| TlsError::Contents { path: path.to_owned(), expected: CERTIFICATE })?,
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let builder =
            ServerConfig::builder_with_provider(crypto()).with_protocol_versions(&[&rustls::version::TLS13])?;
        let mut config =
            identity.load(|chain, key| builder.with_client_cert_verifier(clients).with_single_cert(chain, key))?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Self(config.into()))
    }
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, and is the one provider in this program")]
fn crypto() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

impl Identity {
    fn load<T>(
        &self,
        install: impl FnOnce(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>) -> Result<T, rustls::Error>,
    ) -> Result<T, TlsError> {
        let chain = certificates(&self.cert_file)?;
        let key = PrivateKeyDer::from_pem_file(&self.key_file).map_err(unreadable(&self.key_file, "private key"))?;
        install(chain, key).map_err(|cause| TlsError::Pair(self.clone(), cause))
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let all = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    all.and_then(|all| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) })
        .map_err(unreadable(path, CERTIFICATE))
}

fn authorities(path: &Path) -> Result<RootCertStore, TlsError> {
    let mut store = RootCertStore::empty();
    for certificate in certificates(path)? {
        store.add(certificate).map_err(|_| TlsError::Contents { path: path.to_owned(), expected: CERTIFICATE })?;
    }
    Ok(store)
}

/// Maps an error from reading a PEM file. The parser's own message is dropped, because it can quote the file, which may
/// hold a private key.
fn unreadable(path: &Path, expected: &'static str) -> impl FnOnce(pem::Error) -> TlsError {
    let path = path.to_owned();
    move |error| match error {
        pem::Error::Io(cause) => TlsError::Read { path, cause },
        _ => TlsError::Contents { path, expected },
    }
}

#[derive(Debug)]
struct AnyServer(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
