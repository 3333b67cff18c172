//! What is indexed of an object. The shape is Karmada's, with three more fields by which documents are found again.

use convoy_api::{CACHED_FROM_CLUSTER, split_api_version};
use convoy_runtime::{Resource, escape};
use serde_json::{Value, json};

pub fn index_of(resource: &Resource) -> String {
    format!("kubernetes-{}", escape(&resource.kind.to_lowercase()))
}

pub fn own_fields() -> Value {
    json!({"cluster": {"type": "keyword"}, "group": {"type": "keyword"}, "uid": {"type": "keyword"}})
}

/// Other fields are stored and not indexed, since users' keys would make the mapping grow without bound.
pub fn mappings() -> Value {
    let text = json!({"type": "text", "fields": {"keyword": {"type": "keyword"}}});
    let mut fields = own_fields();
    fields["metadata"] = json!({"properties": {"name": text, "namespace": text}});
    fields["apiVersion"] = text.clone();
    fields["kind"] = text;
    json!({"dynamic": false, "properties": fields})
}

/// Takes only the metadata, `spec` and `status`, so never the data of a Secret.
pub fn document(object: &Value, cluster: &str) -> Value {
    let (meta, group) = (&object["metadata"], split_api_version(object["apiVersion"].as_str().unwrap_or_default()).0);
    let kept = ["name", "namespace", "resourceVersion", "creationTimestamp", "deletionTimestamp", "labels"];
    let mut metadata: Value = kept.into_iter().map(|field| (field, meta[field].clone())).collect();
    // Tools copy a whole object into an annotation, as `kubectl apply` does.
    let annotations = meta["annotations"].as_object().filter(|_| object["kind"] != "Secret");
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
