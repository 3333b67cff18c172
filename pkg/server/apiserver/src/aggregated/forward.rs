//! Forwards one request to the version that the CRD serves.

use axum::body::Body;
use axum::extract::State;
use axum::response::Response;
use bytes::Bytes;
use convoy_member_client::{Caller, Failure};
use convoy_runtime::Client;
use futures::TryStreamExt;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER, USER_AGENT, WARNING};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use http_body_util::BodyDataStream;
use serde_json::Value;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::versions::translate;
use super::{Api, strategic};

const STRATEGIC: &str = "application/strategic-merge-patch+json";
/// How often a write is attempted when the caller sent no resource version. Such a write is built from a read of the
/// object, so Convoy adds the resource version that it read. The caller does not expect a conflict, so Convoy retries.
const MAX_WRITE_ATTEMPTS: usize = 5;

pub(super) async fn forward(
    State((hub, api)): State<(Client, &'static Api)>,
    caller: Caller,
    parts: Parts,
    body: Bytes,
) -> Result<Response, Failure> {
    let mut headers = caller.on_hub();
    for name in [USER_AGENT, CONTENT_TYPE] {
        if let Some(value) = parts.headers.get(&name) {
            headers.append(name, value.clone());
        }
    }
    if let Some(accept) = json_only(&parts.headers) {
        headers.append(ACCEPT, accept);
    }
    let mut request = Request::new(body);
    *request.method_mut() = parts.method;
    *request.headers_mut() = headers;
    let target = parts.uri.path_and_query().map_or("", |target| target.as_str()).replacen(api.public, api.direct, 1);
    *request.uri_mut() = target.parse().map_err(bad_request)?;

    if request.method() == Method::GET {
        // The API server ends each JSON response, and each watch event, with a line break, so the body can be
        // translated line by line.
        let (head, body) = hub.open_stream(request).await?.into_parts();
        let lines = FramedRead::new(
            StreamReader::new(BodyDataStream::new(body).map_err(std::io::Error::other)),
            LinesCodec::new(),
        );
        return Ok(answer(&head, Body::from_stream(lines.map_ok(|line| to_public(api, line.as_bytes())))));
    }
    let (head, body) = write(&hub, api, request).await?.into_parts();
    Ok(answer(&head, to_public(api, &body).into()))
}

async fn write(hub: &Client, api: &Api, mut request: Request<Bytes>) -> Result<http::Response<Bytes>, Failure> {
    if request.body().is_empty() {
        return Ok(hub.send(request).await?);
    }
    let mut sent =
        convoy_manifest::from_yaml(str::from_utf8(request.body()).map_err(bad_request)?).map_err(bad_request)?;
    translate(&mut sent, api.public, api.direct);
    let is_strategic =
        request.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(STRATEGIC.as_bytes()));
    if is_strategic {
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/merge-patch+json"));
    }
    let is_guarded = sent["metadata"]["resourceVersion"].as_str().is_some_and(|version| !version.is_empty());
    let needs_current = is_strategic || request.method() == Method::PUT && !is_guarded;
    let mut tries = if needs_current && !is_guarded { MAX_WRITE_ATTEMPTS } else { 1 };
    loop {
        let mut body = sent.clone();
        // Read with Convoy's own RBAC permissions, since a caller may be allowed to write but not to read. If the read
        // fails, send the write anyway, so that the caller gets the API server's own error.
        if needs_current && let Ok(current) = hub.get_path::<Value>(request.uri().path()).await {
            if is_strategic {
                body = strategic::to_merge_patch(body, &current);
            }
            if !is_guarded {
                json_patch::merge(
                    &mut body,
                    &serde_json::json!({"metadata": {"resourceVersion": current["metadata"]["resourceVersion"]}}),
                );
            }
        }
        *request.body_mut() = body.to_string().into();
        let response = hub.send(request.clone()).await?;
        tries -= 1;
        if tries == 0 || response.status() != StatusCode::CONFLICT {
            return Ok(response);
        }
    }
}

/// The JSON media types of the `Accept` header. Only JSON can be translated between the versions, and clients that
/// prefer protobuf also accept JSON.
fn json_only(headers: &HeaderMap) -> Option<HeaderValue> {
    let offered = headers.get(ACCEPT)?.to_str().ok()?.split(',').map(str::trim);
    offered.filter(|kind| kind.starts_with("application/json")).collect::<Vec<_>>().join(",").try_into().ok()
}

/// Translates one line of a response to the public version. In a line that is not a whole JSON value, as in indented
/// output, only the text of `apiVersion` is replaced.
fn to_public(Api { public, direct, .. }: &Api, line: &[u8]) -> Bytes {
    let mut text = match serde_json::from_slice::<Value>(line) {
        Ok(mut value) => {
            translate(&mut value, direct, public);
            value.to_string()
        }
        Err(_) => String::from_utf8_lossy(line)
            .replace(&format!(r#""apiVersion": "{direct}""#), &format!(r#""apiVersion": "{public}""#)),
    };
    text.push('\n');
    text.into()
}

fn answer(upstream: &http::response::Parts, body: Body) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = upstream.status;
    for name in [CONTENT_TYPE, WARNING, RETRY_AFTER] {
        response
            .headers_mut()
            .extend(upstream.headers.get_all(&name).iter().map(|value| (name.clone(), value.clone())));
    }
    response
}

fn bad_request(error: impl std::fmt::Display) -> Failure {
    Failure(StatusCode::BAD_REQUEST, error.to_string())
}
