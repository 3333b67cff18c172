//! What a selector of every kind leaves out. A selector that names its kind can still take these.

use convoy_api::{GroupVersionKind, Metadata, ObjectMeta, keys, split_api_version};

const OWN_DOMAINS: [&str; 2] = [".karmada.io", ".convoy.dev"];
/// Kinds that describe the hub itself. Namespaces reach the members with no policy.
const OF_THE_HUB: [(&str, &str); 8] = [
    ("", "Namespace"),
    ("", "Node"),
    ("certificates.k8s.io", "CertificateSigningRequest"),
    ("flowcontrol.apiserver.k8s.io", "FlowSchema"),
    ("flowcontrol.apiserver.k8s.io", "PriorityLevelConfiguration"),
    ("multicluster.x-k8s.io", "ClusterProfile"),
    ("networking.k8s.io", "IPAddress"),
    ("networking.k8s.io", "ServiceCIDR"),
];
/// The hub's own guards are of these groups.
const GUARD_GROUPS: [&str; 2] = ["admissionregistration.k8s.io", "apiregistration.k8s.io"];
/// Kubernetes, Karmada and Convoy put these labels on what they make for the hub.
const HUB_LABELS: [&str; 7] = [
    keys::DERIVED,
    keys::SYSTEM,
    keys::TENANT,
    "endpointslice.kubernetes.io/managed-by",
    "karmada.io/bootstrapping",
    "kube-aggregator.kubernetes.io/automanaged",
    "kubernetes.io/bootstrapping",
];
const HUB_NAME_PREFIXES: [&str; 4] = ["cluster-proxy-admin", "convoy:", "karmada-", "karmada:"];
/// Kubernetes names its own objects so, but so do add-ons such as metrics-server. A label tells them apart.
const SYSTEM_NAME_PREFIXES: [&str; 2] = ["system-", "system:"];

pub fn may_take_kind(kind: &GroupVersionKind) -> bool {
    let group = split_api_version(&kind.api_version).0;
    !OWN_DOMAINS.iter().any(|domain| group.ends_with(domain)) && !OF_THE_HUB.contains(&(group, &kind.kind))
}

pub fn takes(kind: &GroupVersionKind, meta: &ObjectMeta, is_narrowed: bool) -> bool {
    let is_guard = GUARD_GROUPS.contains(&split_api_version(&kind.api_version).0);
    let is_systems = meta.namespace().is_empty() && SYSTEM_NAME_PREFIXES.iter().any(|it| meta.name().starts_with(it));
    may_take_kind(kind) && !is_made_for_the_hub(&kind.kind, meta) && (is_narrowed || !is_guard && !is_systems)
}

fn is_made_for_the_hub(kind: &str, meta: &ObjectMeta) -> bool {
    let is_by_name = match (kind, meta.namespace(), meta.name()) {
        ("Secret" | "ConfigMap", _, name) if meta.label("owner") == Some("helm") => {
            name.starts_with("sh.helm.release.")
        }
        ("ServiceAccount", _, "default")
        | ("ConfigMap", _, "kube-root-ca.crt")
        | ("Service" | "Endpoints" | "EndpointSlice", "default", "kubernetes") => true,
        (_, "", name) => {
            HUB_NAME_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
                || OWN_DOMAINS.iter().any(|domain| name.ends_with(domain))
        }
        _ => false,
    };
    is_by_name
        || meta.annotation(keys::INSTALLED_HASH).is_some() && meta.annotation(keys::IN_MEMBERS).is_none()
        || HUB_LABELS.iter().any(|label| meta.label(label).is_some())
}
