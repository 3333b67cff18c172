//! Matching of labels, templates and clusters, and paths into an object.

mod json_path;
mod query;

use convoy_api::{Cluster, ClusterAffinity, LabelSelector, Labels, Metadata, Requirement, ResourceSelector};

pub use self::json_path::{JsonPathError, render_json_path};
pub use self::query::{SelectorError, parse_labels, print_labels};

/// The parts of an object that a resource selector looks at.
#[derive(Clone, Copy, Debug)]
pub struct Subject<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    pub labels: &'a Labels,
}

/// How specifically a selector names an object: a policy's implicit priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    AnyKind,
    /// A wildcard with a name or labels.
    NarrowedAnyKind,
    Kind,
    Labels,
    Name,
}

/// The rank of the most specific selector that matches.
pub fn best_rank(selectors: &[ResourceSelector], subject: &Subject<'_>) -> Option<Rank> {
    selectors.iter().filter_map(|selector| rank(selector, subject)).max()
}

pub fn rank(selector: &ResourceSelector, subject: &Subject<'_>) -> Option<Rank> {
    let is_of_kind = selector.kind == subject.kind && selector.api_version == subject.api_version;
    let in_scope = (is_of_kind || selector.is_wildcard())
        && (selector.namespace.is_empty() || selector.namespace == subject.namespace);
    let rank = match &selector.label_selector {
        _ if !in_scope => None,
        _ if !selector.name.is_empty() => (selector.name == subject.name).then_some(Rank::Name),
        Some(labels) => matches_labels(labels, subject.labels).then_some(Rank::Labels),
        None => Some(Rank::Kind),
    }?;
    Some(match () {
        () if !selector.is_wildcard() => rank,
        () if selector.is_narrowed() => Rank::NarrowedAnyKind,
        () => Rank::AnyKind,
    })
}

pub fn matches_labels(selector: &LabelSelector, labels: &Labels) -> bool {
    selector.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
        && selector.match_expressions.iter().all(|test| holds(test, labels.get(&test.key).map(String::as_str)))
}

/// Whether the value of a label or field, or its absence, satisfies a requirement. A malformed requirement matches
/// nothing.
pub fn holds(test: &Requirement, value: Option<&str>) -> bool {
    let listed = || value.is_some_and(|value| test.values.iter().any(|candidate| candidate == value));
    match (test.operator.as_str(), test.values.is_empty()) {
        ("In", false) => listed(),
        ("NotIn", false) => !listed(),
        ("Exists", true) => value.is_some(),
        ("DoesNotExist", true) => value.is_none(),
        _ => false,
    }
}

pub fn matches_cluster(affinity: &ClusterAffinity, cluster: &Cluster) -> bool {
    let named_in = |names: &[String]| names.iter().any(|name| name == cluster.metadata.name());
    let mut field_tests = affinity.field_selector.iter().flat_map(|selector| &selector.match_expressions);
    !named_in(&affinity.exclude)
        && (affinity.cluster_names.is_empty() || named_in(&affinity.cluster_names))
        && affinity.label_selector.as_ref().is_none_or(|selector| matches_labels(selector, cluster.metadata.labels()))
        && field_tests.all(|test| field_holds(test, cluster))
}

/// Whether a namespace may reach the cluster. One that no Tenant claims may reach any.
pub fn is_within(tenancy: Option<&convoy_api::Tenancy>, cluster: &Cluster) -> bool {
    tenancy.is_none_or(|tenancy| tenancy.clusters.iter().all(|affinity| matches_cluster(affinity, cluster)))
}

fn field_holds(test: &Requirement, cluster: &Cluster) -> bool {
    let scalar = |value: &str| holds(test, (!value.is_empty()).then_some(value));
    let mut zones = cluster.spec.zones.iter();
    match (test.key.as_str(), test.operator.as_str()) {
        ("provider", _) => scalar(&cluster.spec.provider),
        ("region", _) => scalar(&cluster.spec.region),
        ("zone", "In") => zones.any(|zone| test.values.contains(zone)),
        ("zone", "NotIn") => !zones.any(|zone| test.values.contains(zone)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn a_name_outranks_labels_and_ignores_them() {
        let labels = Labels::from([("app".into(), "web".into())]);
        let subject = Subject { api_version: "v1", kind: "Service", namespace: "shop", name: "web", labels: &labels };
        let rank_with = |mut selector: Value| {
            selector["apiVersion"] = "v1".into();
            selector["kind"] = "Service".into();
            rank(&from_value(selector).unwrap(), &subject)
        };
        let other_app = json!({"matchLabels": {"app": "db"}});
        assert_eq!(rank_with(json!({})), Some(Rank::Kind));
        assert_eq!(rank_with(json!({"labelSelector": {}})), Some(Rank::Labels));
        assert_eq!(rank_with(json!({"labelSelector": other_app})), None);
        assert_eq!(rank_with(json!({"name": "web", "labelSelector": other_app})), Some(Rank::Name));
        assert_eq!(rank_with(json!({"name": "web", "namespace": "bank"})), None);
    }

    #[test]
    fn field_tests_treat_zones_as_a_set_and_an_empty_value_as_absent() {
        let spec = json!({"syncMode": "Push", "region": "north", "zones": ["a", "b"]});
        let cluster = Cluster::new("east", from_value(spec).unwrap());
        for (key, operator, value, expected) in [
            ("zone", "In", "b", true),
            ("zone", "NotIn", "b", false),
            ("zone", "NotIn", "c", true),
            ("region", "In", "north", true),
            ("provider", "In", "", false),
            ("provider", "NotIn", "", true),
            ("rack", "NotIn", "x", false),
        ] {
            let test = json!({"key": key, "operator": operator, "values": [value]});
            let affinity = from_value(json!({"fieldSelector": {"matchExpressions": [test]}})).unwrap();
            assert_eq!(matches_cluster(&affinity, &cluster), expected, "{test}");
        }
    }
}
