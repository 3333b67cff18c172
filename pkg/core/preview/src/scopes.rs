//! Whether a kind has namespaces, where no API server can say.

use std::collections::HashMap;
use std::sync::LazyLock;

use convoy_api::TemplateId;
use serde_json::Value;

static OWN: LazyLock<Scopes> = LazyLock::new(|| Scopes::of(&convoy_api::crds::all()));

/// Kubernetes' cluster-scoped kinds, apart from those whose names start with `Cluster`.
const CLUSTER_SCOPED: [&str; 27] = [
    "APIService",
    "CSIDriver",
    "CSINode",
    "CertificateSigningRequest",
    "CustomResourceDefinition",
    "DeviceClass",
    "FlowSchema",
    "GatewayClass",
    "IPAddress",
    "IngressClass",
    "MutatingAdmissionPolicy",
    "MutatingAdmissionPolicyBinding",
    "MutatingWebhookConfiguration",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityClass",
    "PriorityLevelConfiguration",
    "ResourceSlice",
    "RuntimeClass",
    "ServiceCIDR",
    "StorageClass",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
    "VolumeAttachment",
    "VolumeAttributesClass",
];

/// The kinds that some CRDs define, by group and kind, and whether each is namespaced.
pub(crate) struct Scopes(HashMap<(String, String), bool>);

impl Scopes {
    pub fn of<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Self {
        let crds = objects.into_iter().filter(|object| object["kind"] == "CustomResourceDefinition");
        let scopes = crds.map(|crd| &crd["spec"]).filter_map(|spec| {
            let name = (spec["group"].as_str()?.to_owned(), spec["names"]["kind"].as_str()?.to_owned());
            Some((name, spec["scope"] != "Cluster"))
        });
        Self(scopes.collect())
    }

    pub fn defines(&self, id: &TemplateId) -> Option<bool> {
        self.0.get(&(id.group.clone(), id.kind.clone())).copied()
    }

    /// `None` for a custom kind whose CRD is not at hand.
    pub fn is_namespaced(&self, id: &TemplateId) -> Option<bool> {
        let is_built_in = !id.group.contains('.') || id.group.ends_with(".k8s.io");
        let is_cluster_scoped = id.kind.starts_with("Cluster") || CLUSTER_SCOPED.contains(&id.kind.as_str());
        self.defines(id).or_else(|| OWN.defines(id)).or(is_built_in.then_some(!is_cluster_scoped))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn convoys_own_kinds_need_no_crd_among_the_files() {
        let scope = |api_version, kind| Scopes::of([]).is_namespaced(&TemplateId::new(api_version, kind, "", "a"));
        assert_eq!(scope("rollout.convoy.dev/v1alpha1", "RolloutPolicy"), Some(true));
        assert_eq!(scope("rollout.convoy.dev/v1alpha1", "ClusterRolloutPolicy"), Some(false));
        assert_eq!(scope("multicluster.x-k8s.io/v1alpha1", "ClusterProfile"), Some(true));
        assert_eq!(scope("remedy.karmada.io/v1alpha1", "Remedy"), Some(false));
        assert_eq!(scope("example.com/v1", "ClusterWidget"), None);
    }
}
