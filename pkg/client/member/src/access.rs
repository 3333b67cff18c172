//! The address and credentials of a member, read from its Cluster and the Secrets that the Cluster names.

use base64::Engine;
use convoy_api::{ClusterSpec, Labels, SecretReference};
use convoy_runtime::{Client, ClientOptions, Error, Key, Resource};
use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use k8s_openapi::api::core::v1::Secret;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Account {
    Manager,
    /// The account that may only impersonate other users.
    Impersonator,
}

impl Account {
    pub fn secret(self, spec: &ClusterSpec) -> Option<&SecretReference> {
        if self == Self::Manager { &spec.secret_ref } else { &spec.impersonator_secret_ref }.as_ref()
    }

    async fn read(
        self,
        hub: &Client,
        spec: &ClusterSpec,
    ) -> Result<impl Fn(&str) -> Result<Vec<u8>, Error> + use<>, Error> {
        let field = if self == Self::Manager { "secretRef" } else { "impersonatorSecretRef" };
        let reference = self.secret(spec).ok_or_else(|| fault(format!("spec.{field} is not set")))?;
        let key = Key::new(&reference.namespace, &reference.name);
        let secret = hub.get(&Resource::of::<Secret>(), &key).await?;
        let secret: serde_json::Value =
            secret.ok_or_else(|| fault(format!("Secret {key} does not exist")))?.decode()?;
        Ok(move |name: &str| {
            let encoded = secret["data"][name].as_str().filter(|text| !text.is_empty());
            let decoded = encoded.and_then(|text| base64::engine::general_purpose::STANDARD.decode(text).ok());
            decoded.ok_or_else(|| fault(format!("Secret {key} lacks the key {name}")))
        })
    }
}

/// Holds a token, so it is not `Debug`.
#[derive(Clone, PartialEq)]
pub struct Access {
    endpoint: Uri,
    token: String,
    /// The CA bundle as PEM. `None` if the Cluster turns TLS verification off.
    authorities: Option<Vec<u8>>,
    tls_server_name: Option<String>,
    proxy: Option<Uri>,
    proxy_headers: Labels,
}

impl Access {
    /// Reads the connection settings for `account`. [`Error::Blocked`] means that the Cluster or its Secret is invalid.
    /// Any other error comes from the request to the hub.
    pub async fn read(hub: &Client, spec: &ClusterSpec, account: Account) -> Result<Self, Error> {
        let endpoint = spec.api_endpoint.parse::<Uri>().ok().filter(|uri| uri.scheme_str() == Some("https"));
        let endpoint = endpoint.ok_or_else(|| fault("spec.apiEndpoint must be an https:// address"))?;
        let proxy = (!spec.proxy_url.is_empty()).then(|| spec.proxy_url.parse()).transpose();
        let proxy = proxy.map_err(|_| fault("spec.proxyURL is not a URL"))?;
        let value = account.read(hub, spec).await?;
        let authorities = match account {
            _ if spec.insecure_skip_tls_verification => None,
            Account::Manager => Some(value("caBundle")?),
            Account::Impersonator => Some(Account::Manager.read(hub, spec).await?("caBundle")?),
        };
        Ok(Self {
            endpoint,
            token: String::from_utf8_lossy(&value("token")?).trim().to_owned(),
            authorities,
            tls_server_name: Some(spec.tls_server_name.clone()).filter(|name| !name.is_empty()),
            proxy,
            proxy_headers: spec.proxy_header.clone(),
        })
    }

    /// `None` unless Convoy requested the token.
    pub fn claims(&self) -> Option<convoy_api::TokenClaims> {
        convoy_api::TokenClaims::of(&self.token)
    }

    /// The settings, without the headers for a proxy.
    pub fn config(&self) -> Result<kube::Config, Error> {
        let mut config = kube::Config::new(self.endpoint.clone());
        config.auth_info.token = Some(self.token.clone().into());
        config.accept_invalid_certs = self.authorities.is_none();
        config.root_cert = Some(self.authorities.as_deref().map(certificates).transpose()?.unwrap_or_default());
        config.proxy_url.clone_from(&self.proxy);
        config.tls_server_name.clone_from(&self.tls_server_name);
        // kube panics on a token that is not a valid header value, so check it first.
        HeaderValue::from_str(&self.token).map_err(|_| fault("the token has characters that no header can hold"))?;
        Ok(config)
    }

    pub fn connect(&self, options: ClientOptions) -> Result<Client, Error> {
        let config = self.config()?;
        let mut proxy_headers = HeaderMap::new();
        for (name, values) in &self.proxy_headers {
            let malformed = || fault(format!("spec.proxyHeader[{name}] is not a valid HTTP header"));
            for value in values.split(',') {
                let name = HeaderName::try_from(name).map_err(|_| malformed())?;
                proxy_headers.append(name, value.trim().try_into().map_err(|_| malformed())?);
            }
        }
        Client::new(&config, &ClientOptions { proxy_headers, ..options }).map_err(|error| fault(error.to_string()))
    }
}

pub(crate) fn certificates(pem: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
    use rustls::pki_types::CertificateDer;
    use rustls::pki_types::pem::PemObject;

    let parsed: Vec<_> = CertificateDer::pem_slice_iter(pem).flatten().map(|der| der.to_vec()).collect();
    if parsed.is_empty() { Err(fault("caBundle holds no PEM certificate")) } else { Ok(parsed) }
}

fn fault(message: impl Into<String>) -> Error {
    Error::Blocked(message.into())
}
