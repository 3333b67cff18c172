//! The objects that run the agent in a member.

use convoy_api::keys;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use serde_json::{Value, json};

use super::Register;
use crate::server::{Object, Server};

const LOGIN_FOLDER: &str = "/etc/kubeconfig";
/// The conventional uid of the "nonroot" user in container images.
const USER_ID: u32 = 65532;

pub struct Agent {
    pub login: Object,
    pub account: Object,
    pub role: Object,
    pub binding: Object,
    pub deployment: Object,
}

impl Agent {
    pub const NAME: &str = "karmada-agent";

    pub fn new(member: &Server, namespace: &str, name: &str) -> Self {
        Self {
            login: member.object::<Secret>(namespace, keys::AGENT_KUBECONFIG),
            account: member.object::<ServiceAccount>(namespace, "karmada-agent-sa"),
            role: member.object::<ClusterRole>("", Self::NAME),
            binding: member.object::<ClusterRoleBinding>("", Self::NAME),
            deployment: member.object::<Deployment>(namespace, name),
        }
    }

    /// Returns the top-level fields of the agent's Deployment.
    pub fn workload(&self, request: &Register) -> Value {
        let labels = json!({"app": self.deployment.name});
        let namespace = &self.deployment.namespace;
        let probe =
            |path: &str| json!({"httpGet": {"path": path, "port": "health"}, "periodSeconds": 5, "timeoutSeconds": 5});
        let container = json!({
            "name": "agent",
            "image": request.image,
            "command": ["convoy", "agent"],
            "args": [
                format!("--cluster-name={}", request.bootstrap.name),
                format!("--karmada-kubeconfig={LOGIN_FOLDER}/{}", keys::AGENT_KUBECONFIG),
                format!("--karmada-kubeconfig-namespace={namespace}"),
                format!("--leader-elect-resource-namespace={namespace}"),
                format!("--controllers=*{}", if request.renews_certificate { "" } else { ",-certRotation" }),
            ],
            "ports": [{"name": "metrics", "containerPort": 8080}, {"name": "health", "containerPort": 10357}],
            "livenessProbe": probe("/healthz"),
            "readinessProbe": probe("/readyz/controllers"),
            "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}},
            "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
            "volumeMounts": [{"name": "login", "mountPath": LOGIN_FOLDER, "readOnly": true}],
        });
        let pod = json!({
            "serviceAccountName": self.account.name,
            "securityContext": {"runAsNonRoot": true, "runAsUser": USER_ID, "fsGroup": USER_ID, "seccompProfile": {"type": "RuntimeDefault"}},
            "tolerations": [{"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"}],
            "containers": [container],
            "volumes": [{"name": "login", "secret": {"secretName": self.login.name, "defaultMode": 0o440}}],
        });
        let template = json!({"metadata": {"labels": labels}, "spec": pod});
        json!({"spec": {"replicas": request.replicas, "selector": {"matchLabels": labels}, "template": template}})
    }
}
