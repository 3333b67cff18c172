//! The policy that is generated for one object.

use convoy_api::{GroupVersionKind, TemplateId, keys, names, split_api_version};
use convoy_policy::Scope;
use serde_json::{Value, json};

/// Returns the name that karmadactl would give the policy, because tools written for karmadactl compute that name too.
fn name(api_version: &str, id: &TemplateId) -> String {
    let (group, version) = split_api_version(api_version);
    format!(
        "{}-{}",
        id.name.replace(':', ".").to_lowercase(),
        suffix(&format!("{}{group}/{version}, Kind={}", id.namespace, id.kind))
    )
}

fn suffix(text: &str) -> String {
    names::fnv1a(text).to_string().bytes().map(|digit| char::from(b"456789bcdf"[usize::from(digit - b'0')])).collect()
}

/// Returns a policy that selects only this object. If `clusters` is empty, the policy targets every cluster.
pub(crate) fn policy(api_version: &str, id: &TemplateId, clusters: &[String]) -> Value {
    let mut selector = json!({"apiVersion": api_version, "kind": id.kind, "name": id.name});
    if !id.namespace.is_empty() {
        selector["namespace"] = id.namespace.as_str().into();
    }
    let affinity = if clusters.is_empty() { json!({}) } else { json!({"clusterNames": clusters}) };
    json!({
        "apiVersion": "policy.karmada.io/v1alpha1",
        "kind": keys::of_policy(&id.namespace).kind,
        "metadata": convoy_api::named(&id.namespace, &name(api_version, id)),
        "spec": {"resourceSelectors": [selector], "placement": {"clusterAffinity": affinity}},
    })
}

/// Returns the scope that skips only the objects that every hub skips, whatever its flags.
pub(crate) fn widest_scope() -> Scope {
    Scope::new("", &[] as &[&str]).expect("nothing to parse")
}

/// Each object that can be propagated, followed by its policy; and the others as they are.
///
/// `is_namespaced` gives `None` for a kind that the hub lacks, which kubectl then reports. With `copy_labels` a policy
/// has its object's labels, so that a selector takes both or neither.
pub fn with_policies(
    objects: Vec<Value>,
    clusters: &[String],
    default_namespace: &str,
    copy_labels: bool,
    is_namespaced: impl Fn(&GroupVersionKind) -> Option<bool>,
) -> Vec<Value> {
    let scope = widest_scope();
    let policy_of = |object: &Value| {
        let mut id = TemplateId::of(object);
        let kind = GroupVersionKind::new(object["apiVersion"].as_str()?, &id.kind);
        if !is_namespaced(&kind)? {
            id.namespace.clear();
        } else if id.namespace.is_empty() {
            default_namespace.clone_into(&mut id.namespace);
        }
        let mut policy = policy(&kind.api_version, &id, clusters);
        if copy_labels && let Some(labels) = object["metadata"].get("labels") {
            policy["metadata"]["labels"] = labels.clone();
        }
        (!id.name.is_empty() && !scope.skips_kind(&kind)).then_some(policy)
    };
    let both = |object| {
        let policy = policy_of(&object);
        std::iter::once(object).chain(policy)
    };
    objects.into_iter().flat_map(both).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_follow_karmadactls_formula() {
        assert_eq!(suffix("ns-foorand"), "b4978784");
        let role = TemplateId::new("v1", "Role", "shop", "Till:Reader");
        assert_eq!(name("v1", &role), format!("till.reader-{}", suffix("shop/v1, Kind=Role")));
    }

    #[test]
    fn only_templates_of_known_kinds_get_a_policy_of_their_own_scope() {
        let object = |api_version, kind| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "web"}});
        let objects = [
            ("v1", "Service"),
            ("v1", "Namespace"),
            ("v1", "Unknown"),
            ("policy.karmada.io/v1alpha1", "OverridePolicy"),
        ];
        let objects = objects.map(|(api_version, kind)| object(api_version, kind)).to_vec();
        let all =
            with_policies(objects, &[], "shop", false, |it| (it.kind != "Unknown").then_some(it.kind != "Namespace"));
        let kinds: Vec<_> = all.iter().map(|it| TemplateId::of(it).kind).collect();
        assert_eq!(
            kinds,
            ["Service", "PropagationPolicy", "Namespace", "ClusterPropagationPolicy", "Unknown", "OverridePolicy"]
        );
        assert_eq!(all[1]["metadata"]["namespace"], "shop");
        assert_eq!(
            all[3]["spec"],
            json!({"resourceSelectors": [{"apiVersion": "v1", "kind": "Namespace", "name": "web"}], "placement": {"clusterAffinity": {}}})
        );
    }
}
