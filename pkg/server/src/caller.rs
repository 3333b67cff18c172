//! Who is asking. The hub's API server authenticates the user and names them in headers, which are believed only
//! on a connection that showed its front-proxy certificate.

use std::sync::Arc;

use convoy_api::Labels;
use http::{HeaderMap, HeaderName};
use rustls::pki_types::CertificateDer;

/// The API server's request-header settings, from the ConfigMap `extension-apiserver-authentication`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FrontProxy {
    pub(crate) authorities_pem: String,
    /// Empty allows every certificate of those authorities.
    allowed_names: Vec<String>,
    user_headers: Vec<String>,
    uid_headers: Vec<String>,
    group_headers: Vec<String>,
    extra_prefixes: Vec<String>,
}

impl FrontProxy {
    /// `None` if the API server has no aggregation layer.
    pub fn from_config_map(data: &Labels) -> Option<Self> {
        let list = |name: &str| {
            let text = data.get(&format!("requestheader-{name}"));
            text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
        };
        Some(Self {
            authorities_pem: data.get("requestheader-client-ca-file")?.clone(),
            allowed_names: list("allowed-names"),
            user_headers: list("username-headers"),
            uid_headers: list("uid-headers"),
            group_headers: list("group-headers"),
            extra_prefixes: list("extra-headers-prefix"),
        })
    }
}

/// The other end of a connection: the front proxy, or a stranger.
#[derive(Clone)]
pub(crate) struct Peer(Option<Arc<FrontProxy>>);

impl Peer {
    /// `certificate` has been verified against the front proxy's authorities.
    pub fn new(certificate: Option<&CertificateDer<'_>>, front_proxy: Arc<FrontProxy>) -> Self {
        let parsed = certificate.and_then(|der| x509_parser::parse_x509_certificate(der).ok());
        let is_allowed = parsed.is_some_and(|(_, certificate)| {
            let name = certificate.subject().iter_common_name().find_map(|name| name.as_str().ok());
            let allowed = &front_proxy.allowed_names;
            allowed.is_empty() || allowed.iter().any(|allowed| Some(allowed.as_str()) == name)
        });
        Self(is_allowed.then_some(front_proxy))
    }

    /// The headers that make a request to the hub run as the caller.
    pub fn impersonation(&self, request: &HeaderMap) -> Option<HeaderMap> {
        let proxy = self.0.as_ref()?;
        let values = |names: &[String]| -> Vec<_> {
            names.iter().flat_map(|name| request.get_all(name)).filter(|value| !value.is_empty()).cloned().collect()
        };
        let mut headers = HeaderMap::new();
        headers.insert("impersonate-user", values(&proxy.user_headers).into_iter().next()?);
        if let Some(uid) = values(&proxy.uid_headers).into_iter().next() {
            headers.insert("impersonate-uid", uid);
        }
        for group in values(&proxy.group_headers) {
            headers.append("impersonate-group", group);
        }
        for (name, value) in request {
            let extra =
                proxy.extra_prefixes.iter().find_map(|prefix| name.as_str().strip_prefix(&prefix.to_lowercase()));
            if let Some(extra) = extra {
                headers.append(HeaderName::try_from(format!("impersonate-extra-{extra}")).ok()?, value.clone());
            }
        }
        Some(headers)
    }
}
