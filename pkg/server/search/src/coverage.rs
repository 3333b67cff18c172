//! Computes what the ResourceRegistries make searchable: which kinds in which clusters, and in which namespaces.

use std::collections::{BTreeMap, BTreeSet};

use convoy_api::{Cluster, GroupVersionKind, Metadata, RegistrySpec};
use convoy_runtime::Resource;

/// One kind in one cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub cluster: String,
    pub kind: GroupVersionKind,
}

pub type Coverage = BTreeMap<Place, Namespaces>;

/// A set of namespaces. The empty name stands for all namespaces, and is then the only element.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Namespaces(BTreeSet<String>);

impl Namespaces {
    fn add(&mut self, namespace: &str) {
        if namespace.is_empty() {
            self.0.clear();
        }
        if !self.0.contains("") {
            self.0.insert(namespace.to_owned());
        }
    }

    /// The namespaces to list in order to read the intersection of this set and `wanted`. In both, and in the result,
    /// the empty name stands for all namespaces.
    pub fn parts(&self, resource: &Resource, wanted: &str) -> Vec<String> {
        if !resource.namespaced || self.0.contains("") {
            return vec![wanted.to_owned()];
        }
        self.0.iter().filter(|namespace| wanted.is_empty() || *namespace == wanted).cloned().collect()
    }
}

pub fn coverage<'a>(specs: impl IntoIterator<Item = &'a RegistrySpec>, clusters: &[&Cluster]) -> Coverage {
    let mut coverage = Coverage::new();
    for spec in specs {
        for cluster in clusters.iter().filter(|it| convoy_selector::matches_cluster(&spec.target_cluster, it)) {
            for selector in &spec.resource_selectors {
                let kind = GroupVersionKind::new(&selector.api_version, &selector.kind);
                let place = Place { cluster: cluster.metadata.name().to_owned(), kind };
                coverage.entry(place).or_default().add(&selector.namespace);
            }
        }
    }
    coverage
}

#[cfg(test)]
mod tests {
    use convoy_api::ClusterSpec;
    use k8s_openapi::api::core::v1::{Node, Pod};
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn registries_add_up_in_each_cluster_apart() {
        let spec = |clusters: &[&str], namespace: &str| -> RegistrySpec {
            let selector = json!({"apiVersion": "v1", "kind": "Pod", "namespace": namespace});
            from_value(json!({"targetCluster": {"clusterNames": clusters}, "resourceSelectors": [selector]})).unwrap()
        };
        let [east, west] = ["east", "west"].map(|name| Cluster::new(name, ClusterSpec::default()));
        let specs = [spec(&[], "shop"), spec(&["west", "gone"], ""), spec(&[], "bank")];
        let covered = coverage(&specs, &[&east, &west]);
        let parts = |resource, wanted| covered.values().map(|it| it.parts(&resource, wanted)).collect::<Vec<_>>();
        assert_eq!(parts(Resource::of::<Pod>(), ""), [vec!["bank", "shop"], vec![""]]);
        assert_eq!(parts(Resource::of::<Pod>(), "farm"), [vec![], vec!["farm"]]);
        assert_eq!(parts(Resource::of::<Node>(), ""), [[""], [""]]);
    }
}
