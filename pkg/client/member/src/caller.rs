//! The user behind a request, as the hub's API server authenticated them.

use axum::extract::FromRequestParts;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use crate::Failure;

/// Groups that are not sent to a member, whose API server adds the right one to an impersonated user itself.
const IMPLIED_GROUPS: [&str; 2] = ["system:authenticated", "system:unauthenticated"];

/// An authenticated user. As an axum extractor, it rejects a request that did not come through the hub's API server.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Caller {
    pub user: HeaderValue,
    pub uid: Option<HeaderValue>,
    pub groups: Vec<HeaderValue>,
    pub extras: Vec<(String, HeaderValue)>,
}

impl Caller {
    /// The headers that make a request to the hub run as the caller.
    pub fn on_hub(&self) -> HeaderMap {
        let mut headers = self.impersonation(|_| true);
        if let Some(uid) = &self.uid {
            headers.append(HeaderName::from_static("impersonate-uid"), uid.clone());
        }
        for (key, value) in &self.extras {
            // This cannot fail, because the key was taken from a header's name.
            if let Ok(name) = HeaderName::try_from(format!("impersonate-extra-{key}")) {
                headers.append(name, value.clone());
            }
        }
        headers
    }

    /// The headers that make a request to a member run as the caller. The uid and extras are left out, since they mean
    /// nothing in another cluster.
    pub(crate) fn in_member(&self) -> HeaderMap {
        self.impersonation(|group| IMPLIED_GROUPS.iter().all(|implied| group != implied))
    }

    pub(crate) fn has_own_groups(&self) -> bool {
        self.groups.iter().any(|group| IMPLIED_GROUPS.iter().all(|implied| group != implied))
    }

    fn impersonation(&self, is_sent: impl Fn(&HeaderValue) -> bool) -> HeaderMap {
        let groups = self.groups.iter().filter(|group| is_sent(group)).map(|group| ("impersonate-group", group));
        let named = [("impersonate-user", &self.user)].into_iter().chain(groups);
        named.map(|(name, value)| (HeaderName::from_static(name), value.clone())).collect()
    }

    /// Removes the impersonation and front-proxy headers, by which a client could claim another identity.
    pub fn remove_identity(headers: &mut HeaderMap) {
        let is_claim =
            |name: &&HeaderName| ["impersonate-", "x-remote-"].iter().any(|it| name.as_str().starts_with(it));
        let claims: Vec<_> = headers.keys().filter(is_claim).cloned().collect();
        for name in claims {
            headers.remove(name);
        }
    }
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Failure> {
        let unknown = || Failure(StatusCode::UNAUTHORIZED, "ask through the hub's API server".into());
        parts.extensions.get().cloned().ok_or_else(unknown)
    }
}
