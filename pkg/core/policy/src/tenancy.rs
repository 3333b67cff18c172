//! Which Tenants claim a namespace, and what they allow it.

use convoy_api::{Labels, Metadata, Tenancy, Tenant, keys};

/// No Tenant can claim a namespace that holds the hub's credentials, its Works or Kubernetes' own objects.
pub fn is_reserved(namespace: &str) -> bool {
    ["", keys::SYSTEM_NAMESPACE, keys::CLUSTER_NAMESPACE, keys::REVISION_NAMESPACE].contains(&namespace)
        || [keys::EXECUTION_NAMESPACE_PREFIX, "kube-"].iter().any(|prefix| namespace.starts_with(prefix))
}

/// `labels` is `None` if the Namespace has not been seen yet. Every selector then counts as matching, so that nothing
/// escapes its Tenant's limits in the meantime.
pub fn claims(tenant: &Tenant, namespace: &str, labels: Option<&Labels>) -> bool {
    let selects = |selector| labels.is_none_or(|labels| convoy_selector::matches_labels(selector, labels));
    !is_reserved(namespace)
        && (tenant.spec.namespaces.iter().any(|name| name == namespace)
            || tenant.spec.namespace_selector.as_ref().is_some_and(selects))
}

/// Returns `None` if none of the Tenants claims the namespace.
pub fn tenancy_of<'a>(
    tenants: impl IntoIterator<Item = &'a Tenant>,
    namespace: &str,
    labels: Option<&Labels>,
) -> Option<Tenancy> {
    let mut claiming: Vec<_> = tenants.into_iter().filter(|tenant| claims(tenant, namespace, labels)).collect();
    claiming.sort_by_key(|tenant| tenant.metadata.name());
    claiming.dedup_by_key(|tenant| tenant.metadata.name());
    (!claiming.is_empty()).then(|| Tenancy {
        clusters: claiming.iter().filter_map(|tenant| tenant.spec.clusters.clone()).collect(),
        allow_overwrite: claiming.iter().all(|tenant| tenant.spec.allow_overwrite),
        allow_existing_namespaces: claiming.iter().all(|tenant| tenant.spec.allow_existing_namespaces),
    })
}

/// The namespace whose Tenant limits a template. A Namespace is limited by its own Tenant.
pub fn governing_namespace(id: &convoy_api::TemplateId) -> &str {
    if id.group.is_empty() && id.kind == "Namespace" { &id.name } else { &id.namespace }
}

#[cfg(test)]
mod tests {
    use convoy_api::{Cluster, ClusterSpec};
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::{Value, from_value, json};

    use super::*;

    fn tenant(name: &str, spec: Value) -> Tenant {
        Tenant::new(name, from_value(spec).unwrap())
    }

    #[test]
    fn a_selector_for_everything_claims_no_reserved_namespace() {
        let all = tenant("all", json!({"namespaceSelector": {}, "namespaces": ["karmada-cluster"]}));
        let names = ["shop", "default", "kube-system", "karmada-cluster", "karmada-es-east", "convoy-revisions", ""];
        assert_eq!(
            names.map(|name| claims(&all, name, Some(&Labels::new()))),
            [true, true, false, false, false, false, false]
        );
    }

    #[test]
    fn a_namespace_whose_labels_are_unknown_is_limited_by_every_selector() {
        let blue = tenant("blue", json!({"namespaceSelector": {"matchLabels": {"team": "blue"}}}));
        assert_eq!([claims(&blue, "shop", None), claims(&blue, "shop", Some(&Labels::new()))], [true, false]);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn another_tenant_never_widens_a_namespace(
            specs in prop::collection::vec((prop::sample::subsequence(vec!["east", "north", "west"], 0..=3), any::<[bool; 2]>()), 2..5),
        ) {
            let tenants: Vec<_> = specs.iter().enumerate().map(|(index, (names, [overwrite, existing]))| {
                let spec = json!({"namespaces": ["shop"], "clusters": {"clusterNames": names}, "allowOverwrite": overwrite, "allowExistingNamespaces": existing});
                tenant(&index.to_string(), spec)
            }).collect();
            let [before, after] = [&tenants[1..], &tenants].map(|some| tenancy_of(some, "shop", None).unwrap());
            prop_assert!(after.allow_overwrite <= before.allow_overwrite);
            prop_assert!(after.allow_existing_namespaces <= before.allow_existing_namespaces);
            for name in ["east", "north", "west"] {
                let cluster = Cluster::new(name, ClusterSpec::default());
                prop_assert!(convoy_selector::is_within(Some(&after), &cluster) <= convoy_selector::is_within(Some(&before), &cluster));
            }
        }
    }
}
