//! Keeps other users of the machine, and other sites in the browser, from using the user's credentials.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use ring::digest::{SHA256, digest};

use crate::Shared;

/// Trusted Types makes the browser refuse any string as markup, whatever the script does.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

fn refusal(request: &Request, token: &str) -> Option<(StatusCode, &'static str)> {
    let text = |name| request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    // Guards against DNS rebinding, in which a site makes its own name resolve to loopback. The port is not checked,
    // because it may differ behind a tunnel.
    if !matches!(text(header::HOST).split(':').next(), Some("127.0.0.1" | "localhost")) {
        return Some((StatusCode::FORBIDDEN, "Open the console at 127.0.0.1 or localhost."));
    }
    // Digests are compared, so that the time taken says nothing of the token.
    let [given, wanted] =
        [text(header::AUTHORIZATION), &format!("Bearer {token}")].map(|it| digest(&SHA256, it.as_bytes()));
    let advice = "This page does not have the token of this run. Open the link that `convoyctl console` printed.";
    (request.uri().path().starts_with("/api/") && given.as_ref() != wanted.as_ref())
        .then_some((StatusCode::UNAUTHORIZED, advice))
}

pub(crate) async fn guard(State(shared): State<Arc<Shared>>, request: Request, next: Next) -> Response {
    let mut response = match refusal(&request, &shared.token) {
        Some(refusal) => refusal.into_response(),
        None => next.run(request).await,
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
