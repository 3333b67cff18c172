//! Which objects can be templates at all.

use convoy_api::{GroupVersionKind, Metadata, ObjectMeta, ResourceSelector, keys, split_api_version};
use regex::RegexSet;

const ALWAYS_SKIPPED: &str = "cluster.karmada.io;policy.karmada.io;work.karmada.io;config.karmada.io;\
    networking.karmada.io;autoscaling.karmada.io;remedy.karmada.io;apps.karmada.io;events.k8s.io;v1/Event;\
    coordination.k8s.io/v1;rollout.convoy.dev;tenancy.convoy.dev";

#[derive(Debug, thiserror::Error)]
pub enum ScopeError {
    #[error("{0:?} is not GROUP, GROUP/VERSION, GROUP/VERSION/KIND[,KIND] or v1/KIND[,KIND]")]
    Api(String),
    #[error("a skipped namespace is not a regular expression: {0}")]
    Namespace(#[from] regex::Error),
}

/// An empty `version` means all versions, and an empty `kinds` means all kinds.
#[derive(Clone, Debug)]
struct SkippedApi {
    group: String,
    version: String,
    kinds: Vec<String>,
}

impl SkippedApi {
    fn parse(text: &str) -> Result<Self, ScopeError> {
        let parts: Vec<_> = text.split('/').map(str::trim).collect();
        let (group, version, kinds) = match parts[..] {
            _ if parts.contains(&"") => return Err(ScopeError::Api(text.to_owned())),
            ["v1"] => ("", "v1", ""),
            ["v1", kinds] => ("", "v1", kinds),
            [group] => (group, "", ""),
            [group, version] => (group, version, ""),
            [group, version, kinds] => (group, version, kinds),
            _ => return Err(ScopeError::Api(text.to_owned())),
        };
        let kinds = kinds.split(',').map(str::trim).filter(|kind| !kind.is_empty()).map(str::to_owned).collect();
        Ok(Self { group: group.to_owned(), version: version.to_owned(), kinds })
    }

    fn covers(&self, kind: &GroupVersionKind) -> bool {
        let (group, version) = split_api_version(&kind.api_version);
        self.group == group
            && (self.version.is_empty() || self.version == version)
            && (self.kinds.is_empty() || self.kinds.contains(&kind.kind))
    }
}

#[derive(Clone, Debug)]
pub struct Scope {
    apis: Vec<SkippedApi>,
    namespaces: RegexSet,
}

impl Scope {
    pub const DEFAULT_SKIPPED_NAMESPACES: &str = "kube-.*";

    /// From the values of `--skipped-propagating-apis` and `--skipped-propagating-namespaces`.
    pub fn new(apis: &str, namespaces: &[impl AsRef<str>]) -> Result<Self, ScopeError> {
        let apis = ALWAYS_SKIPPED.split(';').chain(apis.split(';')).filter(|api| !api.trim().is_empty());
        let patterns = namespaces.iter().map(|pattern| format!("^(?:{})$", pattern.as_ref()));
        Ok(Self { apis: apis.map(SkippedApi::parse).collect::<Result<_, _>>()?, namespaces: RegexSet::new(patterns)? })
    }

    pub fn skips_kind(&self, kind: &GroupVersionKind) -> bool {
        self.apis.iter().any(|api| api.covers(kind))
    }

    pub fn skips_namespace(&self, namespace: &str) -> bool {
        [keys::SYSTEM_NAMESPACE, keys::CLUSTER_NAMESPACE, keys::REVISION_NAMESPACE].contains(&namespace)
            || namespace.starts_with(keys::EXECUTION_NAMESPACE_PREFIX)
            || !namespace.is_empty() && self.namespaces.is_match(namespace)
    }

    /// Whether a selector of a ClusterPropagationPolicy names one object in `kube-system`, where add-ons live. The pattern
    /// of skipped namespaces does not apply to it.
    pub fn names_an_add_on(policy: &ObjectMeta, selector: &ResourceSelector) -> bool {
        policy.namespace().is_empty() && selector.namespace == "kube-system" && !selector.name.is_empty()
    }

    pub fn skips(&self, kind: &GroupVersionKind, meta: &ObjectMeta) -> bool {
        self.skips_namespace(meta.namespace()) || self.skips_in_any_namespace(kind, meta)
    }

    pub fn skips_in_any_namespace(&self, kind: &GroupVersionKind, meta: &ObjectMeta) -> bool {
        let is_api_servers_own = kind.kind == "ConfigMap"
            && (meta.namespace(), meta.name()) == ("kube-system", "extension-apiserver-authentication");
        // Deleting the copy of a reserved Namespace would cut the hub off from the member.
        let is_skipped_namespace =
            kind.api_version == "v1" && kind.kind == "Namespace" && self.skips_namespace(meta.name());
        is_api_servers_own
            || is_skipped_namespace
            || self.skips_kind(kind)
            || meta.label(keys::CLAIMED_BY).is_some_and(|by| !by.is_empty())
    }

    /// Whether a Namespace is propagated to every member automatically, without a policy.
    pub fn copies_namespace(&self, namespace: &ObjectMeta) -> bool {
        namespace.name() != "default"
            && !self.skips_namespace(namespace.name())
            && !namespace.is_terminating()
            && !namespace.label(keys::SKIP_AUTO_PROPAGATION).is_some_and(|skip| skip.eq_ignore_ascii_case("true"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_skipped_api_covers_what_it_names() {
        let scope = Scope::new("batch; apps/v1/DaemonSet,ReplicaSet;policy/v1;v1/Secret", &[""; 0]).unwrap();
        let skips = |api_version, kind| scope.skips_kind(&GroupVersionKind::new(api_version, kind));
        assert!(
            skips("batch/v2", "Job")
                && skips("apps/v1", "ReplicaSet")
                && skips("policy/v1", "Any")
                && skips("v1", "Secret")
        );
        assert!(skips("v1", "Event") && skips("work.karmada.io/v1alpha1", "Work"));
        assert!(!skips("apps/v1", "Deployment") && !skips("policy/v2", "Any") && !skips("example.test/v1", "Secret"));
        assert!(Scope::new("a/b/c/d", &[""; 0]).is_err() && Scope::new("apps//Deployment", &[""; 0]).is_err());
    }

    #[test]
    fn a_namespace_pattern_must_match_the_whole_name() {
        let scope = Scope::new("", &["kube-.*", "a|b"]).unwrap();
        assert!(
            ["kube-public", "a", "b", "karmada-es-east", "karmada-system"]
                .iter()
                .all(|name| scope.skips_namespace(name))
        );
        assert!(!["my-kube-app", "ab", ""].iter().any(|name| scope.skips_namespace(name)));
    }
}
