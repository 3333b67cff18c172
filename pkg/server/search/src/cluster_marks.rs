//! An object read from a member gets an annotation that names its cluster and, through the proxy, a resource version
//! that encodes cluster names. This module adds both, and removes them when the object is written back.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::Bytes;
use convoy_api::CACHED_FROM_CLUSTER;
use http::header::CONTENT_TYPE;
use http::{Method, Request};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::protobuf;

/// Each member's resource version, keyed by cluster name. Where a member's namespaces are listed separately, the key is
/// `CLUSTER/NAMESPACE`.
pub type Versions = BTreeMap<String, String>;

const PROTOBUF_MAGIC: &[u8] = b"k8s\0";
// Paths of protobuf field numbers, starting at Kubernetes' envelope. They are the same for every built-in kind.
const RESOURCE_VERSION: [u32; 3] = [2, 1, 6];
const ANNOTATION: [u32; 3] = [2, 1, 12];
const DELETE_PRECONDITION: [u32; 3] = [2, 2, 2];

pub fn encode(token: &impl Serialize) -> String {
    URL_SAFE_NO_PAD.encode(serde_json::to_vec(token).unwrap_or_default())
}

pub fn decode<T: DeserializeOwned>(token: &str) -> Option<T> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token).ok()?).ok()
}

pub fn version_in(cluster: &str, version: &str) -> String {
    encode(&BTreeMap::from([(cluster, version)]))
}

pub fn is_table(api_version: &str, kind: &str) -> bool {
    kind == "Table" && api_version.starts_with("meta.k8s.io/")
}

/// Annotates an object, or each object in a Table, with its cluster. `version` maps the member's resource version to
/// the one that the caller sees.
pub fn mark(object: &mut Value, cluster: &str, version: &impl Fn(&str) -> String) {
    let text = |field: &str| object[field].as_str().unwrap_or_default();
    let is_table = is_table(text("apiVersion"), text("kind"));
    let Some(Value::Object(metadata)) = object.get_mut("metadata") else {
        return;
    };
    if let Some(Value::String(own)) = metadata.get_mut("resourceVersion") {
        *own = version(own);
    }
    if is_table {
        let rows = object.get_mut("rows").and_then(Value::as_array_mut).into_iter().flatten();
        for object in rows.filter_map(|row| row.get_mut("object")) {
            mark(object, cluster, version);
        }
    } else if let annotations @ (Value::Object(_) | Value::Null) = metadata.entry("annotations").or_insert(Value::Null)
    {
        annotations[CACHED_FROM_CLUSTER] = cluster.into();
    }
}

/// Undoes [`mark`] in the body of a write, so that the member gets its own resource version and no cluster annotation.
/// A body that cannot be parsed is left for the member to reject.
pub fn unmark(request: &mut Request<Bytes>, cluster: &str, namespace: &str) {
    let own = |version: &str| {
        let Some(mut versions) = decode::<Versions>(version) else {
            return version.to_owned();
        };
        let found = versions.remove(cluster).or_else(|| versions.remove(&format!("{cluster}/{namespace}")));
        // If the version has no entry for this cluster, the object was read from another cluster. Send a stale version,
        // so that the write fails with a conflict.
        found.unwrap_or_else(|| "1".to_owned())
    };
    let content_type = request.headers().get(CONTENT_TYPE).and_then(|it| it.to_str().ok()).unwrap_or_default();
    let edited = match request.body().strip_prefix(PROTOBUF_MAGIC) {
        Some(message) => unmark_protobuf(message, request.method(), own),
        None => unmark_text(request.body(), content_type.contains("yaml"), own),
    };
    if let Some(body) = edited {
        *request.body_mut() = body.into();
    }
}

fn unmark_protobuf(message: &[u8], method: &Method, own: impl Fn(&str) -> String) -> Option<Vec<u8>> {
    let path = if method == Method::DELETE { DELETE_PRECONDITION } else { RESOURCE_VERSION };
    let message = protobuf::edit(message, &path, &|version| Some(own(&String::from_utf8_lossy(version)).into()))?;
    let origin = protobuf::field(1, CACHED_FROM_CLUSTER);
    let message =
        protobuf::edit(&message, &ANNOTATION, &|entry| (!entry.starts_with(&origin)).then(|| entry.to_vec()))?;
    Some([PROTOBUF_MAGIC, &message].concat())
}

fn unmark_text(body: &[u8], may_be_yaml: bool, own: impl Fn(&str) -> String) -> Option<Vec<u8>> {
    let as_yaml = || {
        if !may_be_yaml {
            return None;
        }
        convoy_manifest::from_yaml(str::from_utf8(body).ok()?).ok()
    };
    let sent: Value = serde_json::from_slice(body).ok().or_else(as_yaml)?;
    let restore = |version: Option<&mut Value>| {
        if let Some(Value::String(version)) = version {
            *version = own(version);
        }
    };
    let mut edited = sent.clone();
    restore(edited.pointer_mut("/metadata/resourceVersion"));
    restore(edited.pointer_mut("/preconditions/resourceVersion"));
    let operations = edited.as_array_mut().into_iter().flatten();
    for operation in operations {
        if operation["path"] == "/metadata/resourceVersion" {
            restore(operation.get_mut("value"));
        }
    }
    if let Some(Value::Object(annotations)) = edited.pointer_mut("/metadata/annotations") {
        annotations.remove(CACHED_FROM_CLUSTER);
    }
    (edited != sent).then(|| edited.to_string().into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::protobuf::field;

    fn unmarked(method: Method, body: impl Into<Bytes>) -> Bytes {
        let request = Request::builder().method(method).header(CONTENT_TYPE, "application/apply-patch+yaml");
        let mut request = request.body(body.into()).unwrap();
        unmark(&mut request, "east", "shop");
        request.into_body()
    }

    #[test]
    fn an_object_goes_back_as_it_came() {
        let original = json!({"metadata": {"resourceVersion": "7", "annotations": {"team": "till"}}});
        let mut marked = original.clone();
        mark(&mut marked, "east", &|own| version_in("east", own));
        assert_eq!(marked["metadata"]["resourceVersion"], "eyJlYXN0IjoiNyJ9");
        assert_eq!(marked["metadata"]["annotations"][CACHED_FROM_CLUSTER], "east");
        for body in [marked.to_string(), convoy_manifest::to_yaml(&marked), original.to_string()] {
            assert_eq!(unmarked(Method::PUT, body), original.to_string());
        }
    }

    #[test]
    fn a_guard_holds_only_in_the_cluster_that_it_was_read_from() {
        let test =
            |version: &str| json!([{"op": "test", "path": "/metadata/resourceVersion", "value": version}]).to_string();
        assert_eq!(unmarked(Method::PATCH, test(&version_in("east/shop", "7"))), test("7"));
        assert_eq!(unmarked(Method::PATCH, test(&version_in("west", "7"))), test("1"));
    }

    #[test]
    fn protobuf_loses_its_marks_and_nothing_else() {
        let envelope = |raw: Vec<u8>| [PROTOBUF_MAGIC.to_vec(), field(1, "type"), field(2, raw), field(4, "")].concat();
        let object = |version: &str, keys: &[&str]| {
            let annotations = keys.iter().flat_map(|key| field(12, [field(1, *key), field(2, "east")].concat()));
            // Field 7 is the generation, a varint.
            let metadata = [field(1, "web"), field(6, version), vec![7 << 3, 0x81, 1], annotations.collect()].concat();
            envelope([field(1, metadata), field(2, "spec")].concat())
        };
        let marked = object(&version_in("east", "7"), &[CACHED_FROM_CLUSTER, "team"]);
        assert_eq!(unmarked(Method::PUT, marked.clone()), object("7", &["team"]));
        assert_eq!(unmarked(Method::PUT, marked[..30].to_vec()), marked[..30]);
        let options = |version: &str| envelope([vec![1 << 3, 30], field(2, field(2, version))].concat());
        assert_eq!(unmarked(Method::DELETE, options(&version_in("east", "7"))), options("7"));
    }
}
