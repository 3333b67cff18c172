//! Builds and installs RBAC objects.

use convoy_runtime::{Client, Error, Resource};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding};
use serde_json::{Value, json};

pub const RBAC: &str = "rbac.authorization.k8s.io";

/// An RBAC rule. With no `names`, the rule covers every object of its resources.
pub fn rule(group: &str, resources: &[&str], verbs: &[&str], names: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs, "resourceNames": names})
}

/// A list of one user or group.
pub fn subject(kind: &str, name: &str) -> Value {
    json!([{"apiGroup": RBAC, "kind": kind, "name": name}])
}

/// Creates or updates a role and its binding, both with this metadata. If the metadata has no namespace, they are a
/// ClusterRole and a ClusterRoleBinding.
pub async fn grant(hub: &Client, metadata: &Value, subjects: Value, rules: Vec<Value>) -> Result<(), Error> {
    let (role, binding) = if metadata["namespace"].is_null() {
        (Resource::of::<ClusterRole>(), Resource::of::<ClusterRoleBinding>())
    } else {
        (Resource::of::<Role>(), Resource::of::<RoleBinding>())
    };
    let reference = json!({"apiGroup": RBAC, "kind": role.kind, "name": metadata["name"]});
    hub.ensure(&role, json!({"metadata": metadata, "rules": rules})).await?;
    hub.ensure(&binding, json!({"metadata": metadata, "roleRef": reference, "subjects": subjects})).await
}
