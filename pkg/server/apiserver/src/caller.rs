//! Identifies the caller of a request. The hub's API server authenticates the user and names them in request headers.
//! Anyone could send such headers, so they are trusted only on a connection that presented the API server's front-proxy
//! certificate.

use std::sync::Arc;

use convoy_api::Labels;
use convoy_member_client::Caller;
use convoy_member_client::tunnel::REPLICA_NAME;
use http::Request;
use rustls::pki_types::CertificateDer;

/// The API server's request-header settings, from the ConfigMap `extension-apiserver-authentication`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FrontProxy {
    pub(crate) authorities_pem: String,
    /// The common names that a front-proxy certificate may have. If empty, every certificate that those authorities
    /// signed is accepted.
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

/// The other end of a connection.
#[derive(Clone)]
pub(crate) enum Peer {
    FrontProxy(Arc<FrontProxy>),
    /// Another `convoy hub`.
    Replica,
    Stranger,
}

impl Peer {
    /// Classifies a peer by its client certificate. The TLS handshake must already have verified `certificate` against
    /// the front proxy's authorities and Convoy's own.
    pub fn new(certificate: Option<&CertificateDer<'_>>, front_proxy: Arc<FrontProxy>) -> Self {
        let Some((_, certificate)) = certificate.and_then(|der| x509_parser::parse_x509_certificate(der).ok()) else {
            return Self::Stranger;
        };
        let name = certificate.subject().iter_common_name().find_map(|name| name.as_str().ok()).unwrap_or_default();
        let allowed = &front_proxy.allowed_names;
        if name == REPLICA_NAME {
            Self::Replica
        } else if allowed.is_empty() || allowed.iter().any(|allowed| allowed == name) {
            Self::FrontProxy(front_proxy)
        } else {
            Self::Stranger
        }
    }

    /// Moves the headers that name the caller into a [`Caller`], for the handlers.
    pub fn identify<B>(&self, request: &mut Request<B>) {
        let Self::FrontProxy(proxy) = self else { return };
        let headers = request.headers_mut();
        let extras: Vec<_> = (headers.iter())
            .filter_map(|(name, value)| {
                let key = proxy.extra_prefixes.iter().find_map(|it| name.as_str().strip_prefix(&it.to_lowercase()))?;
                Some((name.clone(), (key.to_owned(), value.clone())))
            })
            .collect();
        let (extra_names, extras): (Vec<_>, _) = extras.into_iter().unzip();
        for name in extra_names {
            headers.remove(name);
        }
        let [users, uids, groups] = [&proxy.user_headers, &proxy.uid_headers, &proxy.group_headers].map(|names| {
            let values = names.iter().flat_map(|name| headers.get_all(name)).filter(|value| !value.is_empty());
            let values: Vec<_> = values.cloned().collect();
            for name in names {
                headers.remove(name);
            }
            values
        });
        if let Some(user) = users.into_iter().next() {
            request.extensions_mut().insert(Caller { user, uid: uids.into_iter().next(), groups, extras });
        }
    }
}
