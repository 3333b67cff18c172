//! How to reach a push member, from its Cluster and the Secret that it names.

use base64::Engine;
use convoy_api::{ClusterSpec, Labels};
use convoy_runtime::{Client, ClientOptions, Error, Key, Resource};
use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use k8s_openapi::api::core::v1::Secret;

/// Holds a token, so it is not `Debug`.
#[derive(Clone, PartialEq)]
pub(crate) struct Access {
    endpoint: Uri,
    token: String,
    /// `None` where verification is off.
    authorities: Option<Vec<u8>>,
    proxy: Option<Uri>,
    proxy_headers: Labels,
}

impl Access {
    /// [`Error::Blocked`] means that the Cluster or its Secret is at fault; any other error is the hub's.
    pub async fn read(hub: &Client, spec: &ClusterSpec) -> Result<Self, Error> {
        let endpoint = spec.api_endpoint.parse::<Uri>().ok().filter(|uri| uri.scheme_str() == Some("https"));
        let endpoint = endpoint.ok_or_else(|| fault("spec.apiEndpoint must be an https:// address"))?;
        let proxy = (!spec.proxy_url.is_empty()).then(|| spec.proxy_url.parse()).transpose();
        let proxy = proxy.map_err(|_| fault("spec.proxyURL is not a URL"))?;
        let reference = spec.secret_ref.as_ref().ok_or_else(|| fault("spec.secretRef is not set"))?;
        let key = Key::new(&reference.namespace, &reference.name);
        let secret = hub.get(&Resource::of::<Secret>(), &key).await?;
        let secret: serde_json::Value =
            secret.ok_or_else(|| fault(format!("Secret {key} does not exist")))?.decode()?;
        let value = |name: &str| {
            let encoded = secret["data"][name].as_str().filter(|text| !text.is_empty());
            let decoded = encoded.and_then(|text| base64::engine::general_purpose::STANDARD.decode(text).ok());
            decoded.ok_or_else(|| fault(format!("Secret {key} lacks the key {name}")))
        };
        Ok(Self {
            endpoint,
            token: String::from_utf8_lossy(&value("token")?).trim().to_owned(),
            authorities: (!spec.insecure_skip_tls_verification).then(|| value("caBundle")).transpose()?,
            proxy,
            proxy_headers: spec.proxy_header.clone(),
        })
    }

    pub fn connect(&self, member: &str, max_in_flight: usize) -> Result<Client, Error> {
        let mut config = kube::Config::new(self.endpoint.clone());
        config.auth_info.token = Some(self.token.clone().into());
        config.accept_invalid_certs = self.authorities.is_none();
        config.root_cert = Some(self.authorities.as_deref().map(certificates).transpose()?.unwrap_or_default());
        config.proxy_url.clone_from(&self.proxy);
        // kube would panic on such a token.
        HeaderValue::from_str(&self.token).map_err(|_| fault("the token has characters that no header can hold"))?;
        let mut proxy_headers = HeaderMap::new();
        for (name, values) in &self.proxy_headers {
            let malformed = || fault(format!("spec.proxyHeader[{name}] is not a valid HTTP header"));
            for value in values.split(',') {
                let name = HeaderName::try_from(name).map_err(|_| malformed())?;
                proxy_headers.append(name, value.trim().try_into().map_err(|_| malformed())?);
            }
        }
        let options =
            ClientOptions { member: member.to_owned(), max_in_flight, proxy_headers, ..ClientOptions::default() };
        Client::new(&config, &options).map_err(|error| fault(error.to_string()))
    }
}

fn certificates(pem: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
    use rustls::pki_types::CertificateDer;
    use rustls::pki_types::pem::PemObject;

    let parsed: Vec<_> = CertificateDer::pem_slice_iter(pem).flatten().map(|der| der.to_vec()).collect();
    if parsed.is_empty() { Err(fault("caBundle holds no PEM certificate")) } else { Ok(parsed) }
}

fn fault(message: impl Into<String>) -> Error {
    Error::Blocked(message.into())
}
