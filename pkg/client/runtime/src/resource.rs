//! Names of API resources and of the objects in them.

use std::fmt::{self, Write};

use convoy_api::{CLUSTER_DIRECT_VERSION, Cluster, GroupVersionKind, Metadata, ObjectMeta};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// One object of a resource. `namespace` is empty for a cluster-scoped one.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn of(meta: &ObjectMeta) -> Self {
        Self::new(meta.namespace(), meta.name())
    }

    pub fn in_json(object: &serde_json::Value) -> Self {
        let id = convoy_api::TemplateId::of(object);
        Self { namespace: id.namespace, name: id.name }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{}{separator}{}", self.namespace, self.name)
    }
}

/// A kind at one version, and where an API server keeps it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resource {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
}

impl Resource {
    pub fn of<K: kube::Resource<DynamicType = (), Scope: 'static>>() -> Self {
        Self {
            api_version: K::api_version(&()).into_owned(),
            kind: K::kind(&()).into_owned(),
            plural: K::plural(&()).into_owned(),
            namespaced: std::any::TypeId::of::<K::Scope>()
                == std::any::TypeId::of::<kube::core::NamespaceResourceScope>(),
        }
    }

    /// Clusters at the version that the API server serves itself, without the aggregation layer.
    pub fn clusters() -> Self {
        Self { api_version: format!("cluster.karmada.io/{CLUSTER_DIRECT_VERSION}"), ..Self::of::<Cluster>() }
    }

    pub fn gvk(&self) -> GroupVersionKind {
        GroupVersionKind::new(&self.api_version, &self.kind)
    }

    /// The path of the collection in one namespace, or across all if `namespace` is empty.
    pub fn collection(&self, namespace: &str) -> String {
        let root = if self.api_version.contains('/') { "apis" } else { "api" };
        let mut path = format!("/{root}/{}", self.api_version);
        if self.namespaced && !namespace.is_empty() {
            let _ = write!(path, "/namespaces/{}", escape(namespace));
        }
        format!("{path}/{}", self.plural)
    }

    pub fn path(&self, key: &Key) -> String {
        format!("{}/{}", self.collection(&key.namespace), escape(&key.name))
    }
}

/// Makes text safe as one segment of a path, or one value of a query.
pub fn escape(text: &str) -> impl fmt::Display {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    utf8_percent_encode(text, RESERVED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_path_segment() {
        let roles = Resource::of::<k8s_openapi::api::rbac::v1::Role>();
        assert_eq!(
            roles.path(&Key::new("shop", "a b?c/d")),
            "/apis/rbac.authorization.k8s.io/v1/namespaces/shop/roles/a%20b%3Fc%2Fd"
        );
        assert_eq!(Resource::clusters().path(&Key::new("", "east")), "/apis/cluster.karmada.io/direct/clusters/east");
    }
}
