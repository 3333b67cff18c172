//! As much of the Kubernetes API as a hub calls: no validation, defaults, label selectors or deletion.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use convoy_runtime::Key;
use convoy_test::objects::with;
use convoy_test::{Value, json, text};
use futures::{StreamExt, stream};
use http::header::{AUTHORIZATION, ETAG, IF_NONE_MATCH};
use http::request::Parts;
use http::{Method, Request, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};

use super::store::{Store, key_of};

type Body = UnsyncBoxBody<Bytes, Infallible>;

/// About as many as a real cluster serves, since each Cluster's status lists them.
const OTHER_KINDS: usize = 60;

pub async fn respond(store: Arc<Store>, request: Request<Incoming>) -> Response<Body> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.map(http_body_util::Collected::to_bytes).unwrap_or_default();
    route(&store, &head, &body).unwrap_or_else(|status| Response::builder().status(status).body(whole("")).unwrap())
}

fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).boxed_unsync()
}

fn route(store: &Store, head: &Parts, body: &[u8]) -> Result<Response<Body>, StatusCode> {
    let segments: Vec<_> = head.uri.path().split('/').skip(1).collect();
    let document = |value: Value| Ok(Response::new(whole(value.to_string())));
    // Discovery never changes here. Without a tag, the hub would take each answer for a change in what is served.
    let discovery = |groups: Value| {
        Ok(Response::builder().header(ETAG, "\"1\"").body(whole(json!({"items": groups}).to_string())).unwrap())
    };
    match segments[..] {
        ["api" | "apis"] if head.headers.contains_key(IF_NONE_MATCH) => Err(StatusCode::NOT_MODIFIED),
        ["readyz"] => document("ok".into()),
        ["version"] => document(json!({"gitVersion": "v1.34.0"})),
        ["api"] => discovery(json!([group("", ["Namespace".to_owned()])])),
        ["apis"] => {
            let others = group("example.test", (0..OTHER_KINDS).map(|n| format!("Other{n}")));
            discovery(json!([group("apps", ["Deployment".to_owned()]), group("batch", ["Job".to_owned()]), others]))
        }
        ["api", _, ref path @ ..] | ["apis", _, _, ref path @ ..] => serve(store, head, path, body).map(Response::new),
        _ => Err(StatusCode::NOT_FOUND),
    }
}

fn group(name: &str, kinds: impl IntoIterator<Item = String>) -> Value {
    let resource = |kind: String| {
        json!({
            "resource": kind.to_lowercase() + "s", "responseKind": {"group": name, "version": "v1", "kind": kind},
            "scope": if kind == "Namespace" { "Cluster" } else { "Namespaced" }, "verbs": ["list", "watch", "delete"],
            "subresources": [{"subresource": "status", "verbs": ["update"]}],
        })
    };
    let resources: Vec<_> = kinds.into_iter().map(resource).collect();
    json!({"metadata": {"name": name}, "versions": [{"version": "v1", "resources": resources}]})
}

fn serve(store: &Store, head: &Parts, path: &[&str], body: &[u8]) -> Result<Body, StatusCode> {
    let server = head.headers[AUTHORIZATION].to_str().unwrap().trim_start_matches("Bearer ");
    let (namespace, path) = match path {
        ["namespaces", namespace, rest @ ..] if !rest.is_empty() && rest != ["status"] => (*namespace, rest),
        _ => ("", path),
    };
    let parameter = |name: &str| {
        let mut pairs = head.uri.query()?.split('&').filter_map(|pair| pair.split_once('='));
        Some(pairs.find(|(key, _)| *key == name)?.1)
    };
    let number = |name: &str| parameter(name)?.parse::<u64>().ok();
    let size = |name| number(name).map_or(0, |it| it.try_into().unwrap());
    let (plural, key) = (path[0], Key::new(namespace, path.get(1).unwrap_or(&"")));
    match (&head.method, number("timeoutSeconds")) {
        (&Method::GET, Some(seconds)) => {
            let mut events = store.watch(server, plural, number("resourceVersion").unwrap());
            let frames = stream::poll_fn(move |context| events.poll_recv(context)).map(|line| Ok(Frame::data(line)));
            Ok(StreamBody::new(frames.take_until(tokio::time::sleep(Duration::from_secs(seconds)))).boxed_unsync())
        }
        (&Method::GET, _) if key.name.is_empty() => {
            let named = parameter("fieldSelector").and_then(|selector| selector.strip_prefix("metadata.name%3D"));
            let only = named.filter(|_| !namespace.is_empty()).map(|name| Key::new(namespace, name));
            Ok(whole(store.page(server, plural, only.as_ref(), size("continue"), size("limit"))))
        }
        (&Method::GET, _) => store.read(server, plural, &key).map(whole).ok_or(StatusCode::NOT_FOUND),
        (&Method::DELETE, _) => Err(StatusCode::METHOD_NOT_ALLOWED),
        (method, _) => {
            let sent: Value = serde_json::from_slice(body).map_err(|_| StatusCode::BAD_REQUEST)?;
            let key = if method == Method::POST { Key::new(namespace, &key_of(&sent).name) } else { key };
            store.write(server, plural, &key, |old| written(method, path, old, sent)).map(whole)
        }
    }
}

fn written(method: &Method, path: &[&str], old: &Value, sent: Value) -> Result<Value, StatusCode> {
    let guard = &sent["metadata"]["resourceVersion"];
    if method == Method::POST && !old.is_null() || guard.is_string() && *guard != old["metadata"]["resourceVersion"] {
        return Err(StatusCode::CONFLICT);
    }
    let proposed = if method == Method::PATCH { with(old, &sent) } else { sent };
    let (mut object, status) = match path {
        [.., "status"] => (old.clone(), proposed["status"].clone()),
        ["customresourcedefinitions", ..] => {
            (proposed, json!({"conditions": [{"type": "Established", "status": "True"}]}))
        }
        _ => (proposed, old["status"].clone()),
    };
    if let Some(plain) = object.get_mut("stringData").map(Value::take) {
        let encoded = |(name, value): (&String, &Value)| (name.clone(), STANDARD.encode(text(value)));
        object["data"] = plain.as_object().into_iter().flatten().map(encoded).collect();
    }
    object.as_object_mut().ok_or(StatusCode::NOT_FOUND)?.remove("status");
    if !status.is_null() {
        object["status"] = status;
    }
    Ok(object)
}
