//! Whether a kind has namespaces, where no API server can say.

use std::collections::HashMap;

use convoy_api::TemplateId;
use convoy_manifests::Document;

/// Kubernetes' and Karmada's cluster-scoped kinds, apart from those whose names start with `Cluster`.
const CLUSTER_SCOPED: [&str; 32] = [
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
    "Remedy",
    "ResourceInterpreterCustomization",
    "ResourceInterpreterWebhookConfiguration",
    "ResourceRegistry",
    "ResourceSlice",
    "RuntimeClass",
    "ServiceCIDR",
    "StorageClass",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
    "VolumeAttachment",
    "VolumeAttributesClass",
    "WorkloadRebalancer",
];

/// The kinds that CRDs among the files define, by group and kind, and whether each is namespaced.
pub(crate) struct Scopes(HashMap<(String, String), bool>);

impl Scopes {
    pub fn of(documents: &[Document]) -> Self {
        let crds = documents.iter().filter(|document| document.object["kind"] == "CustomResourceDefinition");
        let scopes = crds.map(|crd| &crd.object["spec"]).filter_map(|spec| {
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
        let is_built_in =
            !id.group.contains('.') || [".k8s.io", ".karmada.io"].iter().any(|domain| id.group.ends_with(domain));
        let is_cluster_scoped = id.kind.starts_with("Cluster") || CLUSTER_SCOPED.contains(&id.kind.as_str());
        self.defines(id).or(is_built_in.then_some(!is_cluster_scoped))
    }
}
