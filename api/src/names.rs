//! The names of bindings, Works and execution namespaces. Tools that know Karmada compute the same ones.

use crate::{TemplateId, keys};

/// Kubernetes' limit for the name of a custom object.
const MAX_NAME: usize = 253;

pub fn execution_namespace(cluster: &str) -> String {
    format!("{}{cluster}", keys::EXECUTION_NAMESPACE_PREFIX)
}

/// The cluster that an execution namespace stands for.
pub fn cluster_of(namespace: &str) -> Option<&str> {
    namespace.strip_prefix(keys::EXECUTION_NAMESPACE_PREFIX)
}

pub fn agent_user(cluster: &str) -> String {
    format!("{}{cluster}", keys::AGENT_USER_PREFIX)
}

/// The start of the group that tells one registration of a cluster's agent from another. A certificate cannot be
/// revoked, so the agent's permissions are bound to this group, and not to the user name that all registrations share.
pub fn agent_identity_prefix(cluster: &str) -> String {
    format!("system:convoy:agent:{cluster}:")
}

/// The name of the only CertificateSigningRequest that a cluster's agent may create.
pub fn agent_renewal(cluster: &str) -> String {
    format!("convoy-agent-{cluster}")
}

pub fn binding(kind: &str, name: &str) -> String {
    storable(format!("{}-{}", plain(name), kind.to_lowercase()))
}

/// `namespace` is empty for a cluster-scoped template.
pub fn work(kind: &str, namespace: &str, name: &str) -> String {
    let name = plain(name);
    let separator = if namespace.is_empty() { "" } else { "-" };
    let identity = format!("{namespace}{separator}{name}-{kind}").to_lowercase();
    storable(format!("{name}-{}", suffix(&identity)))
}

/// The names that a template's binding may have. The usual name leaves out the API group, so if a kind of the same name in
/// another group has taken it, the group is added.
pub fn bindings(id: &TemplateId) -> impl Iterator<Item = String> {
    let usual = || binding(&id.kind, &id.name);
    std::iter::once(usual()).chain(std::iter::once_with(move || with_group(&usual(), id)))
}

/// The name of a template's Works. It has the API group if the name of its binding has.
pub fn work_of(id: &TemplateId, binding_name: Option<&str>) -> String {
    let usual = work(&id.kind, &id.namespace, &id.name);
    if binding_name.is_some() && binding_name == bindings(id).nth(1).as_deref() {
        with_group(&usual, id)
    } else {
        usual
    }
}

fn with_group(name: &str, id: &TemplateId) -> String {
    storable(format!("{name}.{}", if id.group.is_empty() { "core" } else { &id.group }))
}

/// The label by which the binding of a dependency names one parent.
pub fn depended_by(parent_namespace: &str, parent_binding: &str) -> String {
    format!("{}{}", keys::DEPENDED_BY_PREFIX, suffix(&format!("{parent_namespace}/{parent_binding}")))
}

/// 32-bit FNV-1a.
pub fn fnv1a(text: &str) -> u32 {
    text.bytes().fold(2_166_136_261, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(16_777_619))
}

fn plain(name: &str) -> String {
    name.replace(':', ".").to_lowercase()
}

fn suffix(text: &str) -> String {
    fnv1a(text).to_string().bytes().map(|digit| char::from(b"456789bcdf"[usize::from(digit - b'0')])).collect()
}

/// Makes a name valid for a custom object. RBAC objects may have names that a custom object may not. Karmada cannot
/// store those at all, so there is no existing form to stay compatible with.
fn storable(name: String) -> String {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_label = |part: &str| {
        part.starts_with(allowed) && part.ends_with(allowed) && part.chars().all(|c| allowed(c) || c == '-')
    };
    if name.len() <= MAX_NAME && name.split('.').all(is_label) {
        return name;
    }
    let suffix = suffix(&name);
    let stem: String =
        name.chars().map(|c| if allowed(c) { c } else { '-' }).take(MAX_NAME - suffix.len() - 1).collect();
    format!("{stem}-{suffix}").trim_start_matches('-').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_follow_the_published_formulas() {
        assert_eq!(binding("ClusterRole", "Shop:Reader"), "shop.reader-clusterrole");
        assert_eq!(work("Deployment", "default", "nginx"), "nginx-687f7fb96f");
        assert_eq!(depended_by("test", "test-binding"), "resourcebinding.karmada.io/depended-by-5dbb6dc9c8");
        assert_eq!(cluster_of(&execution_namespace("east")), Some("east"));
    }

    #[test]
    fn names_that_cannot_be_stored_are_made_fit_and_stay_distinct() {
        let long = "a".repeat(253);
        let names = ["_reader", "shop_reader", "shop reader", "shop::reader", "läser", &long, &long[1..]];
        let made: std::collections::BTreeSet<_> =
            names.iter().flat_map(|name| [binding("Role", name), work("Role", "shop", name)]).collect();
        assert_eq!(made.len(), 2 * names.len());
        for name in made {
            assert!(name.len() <= 253 && !name.starts_with('-'), "{name}");
            assert!(name.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-'), "{name}");
        }
    }
}
