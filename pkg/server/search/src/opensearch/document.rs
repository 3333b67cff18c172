//! The OpenSearch document for an object. Its shape is Karmada's, plus the fields `cluster`, `group` and `uid`, by
//! which Convoy finds the documents that it has indexed.

use convoy_api::{CACHED_FROM_CLUSTER, split_api_version};
use convoy_runtime::{Resource, escape};
use serde_json::{Value, json};

pub fn index_of(resource: &Resource) -> String {
    format!("kubernetes-{}", escape(&resource.kind.to_lowercase()))
}

pub fn own_fields() -> Value {
    json!({"cluster": {"type": "keyword"}, "group": {"type": "keyword"}, "uid": {"type": "keyword"}})
}

/// The mappings of an index. Fields not named here are stored but not indexed, since keys that users choose, such as
/// those of labels, would make the mapping grow without bound.
pub fn mappings() -> Value {
    let text = json!({"type": "text", "fields": {"keyword": {"type": "keyword"}}});
    let mut fields = own_fields();
    fields["metadata"] = json!({"properties": {"name": text, "namespace": text}});
    fields["apiVersion"] = text.clone();
    fields["kind"] = text;
    json!({"dynamic": false, "properties": fields})
}

/// Builds the document from the object's metadata, `spec` and `status` only, so a Secret's data is never indexed.
pub fn document(object: &Value, cluster: &str) -> Value {
    let meta = &object["metadata"];
    let (group, _) = split_api_version(object["apiVersion"].as_str().unwrap_or_default());
    let kept = ["name", "namespace", "resourceVersion", "creationTimestamp", "deletionTimestamp", "labels"];
    let mut metadata: Value = kept.into_iter().map(|field| (field, meta[field].clone())).collect();
    // Leave out a Secret's annotations: tools such as `kubectl apply` copy the whole object, with its data, into an
    // annotation.
    let annotations = if object["kind"] == "Secret" { None } else { meta["annotations"].as_object() };
    metadata["annotations"] = annotations.cloned().unwrap_or_default().into();
    metadata["annotations"][CACHED_FROM_CLUSTER] = cluster.into();
    json!({
        "cluster": cluster, "group": group, "uid": meta["uid"],
        "apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata,
        "spec": object["spec"].to_string(), "status": object["status"].to_string(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_of_a_secrets_contents_is_indexed() {
        let metadata =
            json!({"name": "login", "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}});
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"password": "hunter2"}});
        let indexed = document(&secret, "east");
        assert!(!indexed.to_string().contains("hunter2"), "{indexed}");
        assert_eq!(indexed["metadata"]["name"], "login");
        assert_eq!(indexed["metadata"]["annotations"], json!({CACHED_FROM_CLUSTER: "east"}));
    }
}
