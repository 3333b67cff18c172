use std::sync::Arc;

use convoy_api::{Conditions, Metadata, ObjectMeta, PropagationPolicy, ResourceBinding, TemplateId, keys};
use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, from_value, json};

use super::*;

fn web() -> TemplateId {
    TemplateId::new("apps/v1", "Deployment", "shop", "web")
}

fn policy(namespace: &str, name: &str, selector: &Value, mut spec: Value) -> Arc<PropagationPolicy> {
    let mut selector = selector.clone();
    (selector["apiVersion"], selector["kind"]) = ("apps/v1".into(), "Deployment".into());
    spec["resourceSelectors"] = json!([selector]);
    let metadata = ObjectMeta {
        uid: Some(name.into()),
        resource_version: Some("50".into()),
        ..convoy_api::named(namespace, name)
    };
    Arc::new(PropagationPolicy { metadata, spec: from_value(spec).unwrap(), status: None })
}

fn winner(
    policies: &[Arc<PropagationPolicy>],
    holder: Option<&Arc<PropagationPolicy>>,
    preemption: bool,
) -> Option<String> {
    let candidate = |policy: &Arc<PropagationPolicy>| {
        Some(Candidate {
            selection: selection(policy, &web(), &ObjectMeta::default(), "apps/v1", |_, _| true)?,
            policy: policy.clone(),
        })
    };
    let candidates: Vec<_> = policies.iter().filter_map(candidate).collect();
    let held_by = holder.map(|policy| Claim::by(policy));
    choose_policy(&candidates, held_by.as_ref(), preemption).map(|chosen| chosen.policy.metadata.name().to_owned())
}

#[test]
fn scope_then_priority_then_specificity_then_name_decide() {
    let (by_name, by_kind) = (json!({"name": "web"}), json!({}));
    let best_first = [
        policy("shop", "high", &by_kind, json!({"priority": 1})),
        policy("shop", "named", &by_name, json!({})),
        policy("shop", "labelled", &json!({"labelSelector": {}}), json!({})),
        policy("shop", "a", &by_kind, json!({})),
        policy("shop", "b", &by_kind, json!({})),
        policy("", "cluster-wide", &by_name, json!({"priority": 99})),
    ];
    for start in 0..best_first.len() {
        let mut remaining = best_first[start..].to_vec();
        remaining.reverse();
        assert_eq!(winner(&remaining, None, true).as_deref(), Some(best_first[start].metadata.name()));
    }
    assert_eq!(winner(&[policy("bank", "foreign", &by_name, json!({}))], None, true), None);
}

#[test]
fn a_claim_is_sticky_except_under_preemption() {
    let named = json!({"name": "web"});
    let eager =
        |namespace, priority| policy(namespace, "eager", &named, json!({"priority": priority, "preemption": "Always"}));
    for (holders_namespace, challenger, takes) in [
        ("shop", eager("shop", 6), true),
        ("shop", eager("shop", 5), false),
        ("shop", eager("", 9), false),
        ("", eager("shop", 0), true),
        ("", eager("", 6), true),
        ("shop", policy("shop", "eager", &named, json!({"priority": 9})), false),
    ] {
        let holder = policy(holders_namespace, "holder", &named, json!({"priority": 5}));
        let both = [holder.clone(), challenger];
        assert_eq!(winner(&both, Some(&holder), true).unwrap() == "eager", takes, "{:?}", both[1]);
        assert_eq!(winner(&both, Some(&holder), false).unwrap(), "holder");
    }
}

#[test]
fn a_lazy_policy_waits_for_an_edit_by_the_user() {
    let lazy = policy("shop", "lazy", &json!({}), json!({"activationPreference": "Lazy"}));
    let at = |version: &str| ObjectMeta { resource_version: Some(version.into()), ..ObjectMeta::default() };
    assert_eq!(activation(&lazy, &at("51"), "h", None), Activation::Active);
    assert_eq!(activation(&lazy, &at("49"), "h", None), Activation::Dormant);

    let mut claimed = at("60");
    let hash = user_hash(&claimed, "content");
    Claim::mark(Some(&Claim::by(&lazy)), &mut claimed);
    claimed.set_annotation(keys::DORMANT_HASH, Some(&hash));
    assert_eq!(user_hash(&claimed, "content"), hash);
    assert_eq!(activation(&lazy, &claimed, &hash, None), Activation::Dormant);
    assert_eq!(activation(&lazy, &claimed, "edited", None), Activation::Active);

    let mut binding = ResourceBinding { metadata: claimed, ..ResourceBinding::default() };
    binding.metadata.set_annotation(keys::TEMPLATE_HASH, Some(&hash));
    assert_eq!(activation(&lazy, &at("70"), &hash, Some(&binding)), Activation::Unchanged);
    assert_eq!(activation(&lazy, &at("70"), "edited", Some(&binding)), Activation::Active);
}

#[test]
fn a_secrets_binding_says_nothing_of_its_contents_and_still_tells_an_edit() {
    let lazy = policy("shop", "lazy", &json!({}), json!({"activationPreference": "Lazy"}));
    let at = |version: &str| ObjectMeta { resource_version: Some(version.into()), ..ObjectMeta::default() };
    let mark = edit_mark(&at("7"), "Secret", "one");
    assert_eq!(mark, edit_mark(&at("7"), "Secret", "another"));

    let mut binding = ResourceBinding::default();
    Claim::mark(Some(&Claim::by(&lazy)), &mut binding.metadata);
    binding.metadata.set_annotation(keys::TEMPLATE_HASH, Some(&mark));
    assert_eq!(activation(&lazy, &at("7"), "one", Some(&binding)), Activation::Unchanged);
    assert_eq!(activation(&lazy, &at("8"), "another", Some(&binding)), Activation::Active);
}

fn parent(name: &str, dependencies: &Value, spec: &Value) -> Arc<ResourceBinding> {
    let mut parent = new_binding(&TemplateId { name: name.into(), ..web() }, name);
    parent.spec.propagate_deps = true;
    parent.spec.conflict_resolution = from_value(spec["conflictResolution"].clone()).unwrap_or_default();
    record_dependencies(&mut parent, &from_value::<Vec<_>>(dependencies.clone()).unwrap());
    Arc::new(parent)
}

#[test]
fn dependencies_match_by_name_or_selector_inside_the_namespace() {
    let listed = json!([
        {"apiVersion": "v1", "kind": "Secret", "name": "key"},
        {"apiVersion": "v1", "kind": "Secret", "namespace": "bank", "name": "vault"},
        {"apiVersion": "v1", "kind": "ConfigMap", "labelSelector": {"matchLabels": {"app": "web"}}},
    ]);
    let (parent, labels) = (parent("web", &listed, &json!({})), from_value(json!({"app": "web"})).unwrap());
    let needs =
        |kind, namespace, name, labels| requires(&parent, &TemplateId::new("v1", kind, namespace, name), labels);
    let none = convoy_api::Labels::new();
    assert!(needs("Secret", "shop", "key", &none) && needs("ConfigMap", "shop", "any", &labels));
    assert!(!needs("ConfigMap", "shop", "any", &none) && !needs("ConfigMap", "bank", "any", &labels));
    assert!(!needs("Secret", "bank", "vault", &none) && !needs("Secret", "shop", "vault", &none));
}

#[test]
fn a_shared_dependency_follows_its_present_parents_and_reports_disagreement() {
    let parents =
        [parent("b", &json!([]), &json!({"conflictResolution": "Overwrite"})), parent("a", &json!([]), &json!({}))];
    let mut binding = new_binding(&TemplateId::new("v1", "Secret", "shop", "key"), "id");
    assert_eq!(attach(&mut binding, &parents), ["ConflictResolution conflicted (Overwrite vs Abort)"]);
    assert_eq!(binding.spec.conflict_resolution, convoy_api::ConflictResolution::Overwrite);
    assert!(attach(&mut binding, &parents[1..]).is_empty());
    assert_eq!(binding.spec.required_by.iter().map(|by| by.name.as_str()).collect::<Vec<_>>(), ["a-deployment"]);
    assert_eq!(binding.metadata.labels().len(), 2);
}

#[test]
fn status_names_the_unknown_cluster_and_then_stays_the_same() {
    let placement = json!({"placement": {"clusterAffinity": {"clusterNames": ["east", "wets"], "exclude": ["later"]}}});
    let mut policy = (*policy("shop", "p", &json!({}), placement)).clone();
    let status = policy_status(&policy, Tally::default(), |name| name == "east", Timestamp::UNIX_EPOCH);
    assert!(status.conditions.find("ClustersKnown").unwrap().message.ends_with(": wets"));
    assert_eq!(status.conditions.find("Selecting").unwrap().reason, "SelectsNothing");
    (policy.status, policy.metadata.resource_version) = (Some(status.clone()), Some("51".into()));
    assert_eq!(policy_status(&policy, Tally::default(), |name| name == "east", Timestamp::MAX), status);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..ProptestConfig::default() })]

    #[test]
    fn claims_settle_whatever_the_order_of_policies(traits in prop::collection::vec(any::<(bool, bool, bool, u8)>(), 1..6), held in 0..8_usize) {
        let policies: Vec<_> = traits.iter().enumerate().map(|(n, (namespaced, named, eager, priority))| {
            let spec = json!({"priority": priority % 3, "preemption": if *eager { "Always" } else { "Never" }});
            policy(if *namespaced { "shop" } else { "" }, &format!("p{n}"), &if *named { json!({"name": "web"}) } else { json!({}) }, spec)
        }).collect();
        let chosen = winner(&policies, policies.get(held), true);
        let reversed: Vec<_> = policies.iter().rev().cloned().collect();
        prop_assert_eq!(&winner(&reversed, policies.get(held), true), &chosen);
        let holder = policies.iter().find(|policy| policy.metadata.name == chosen);
        prop_assert_eq!(winner(&policies, holder, true), chosen);
    }
}

#[test]
fn a_wildcard_is_the_least_specific_match_and_leaves_out_what_belongs_to_the_hub() {
    use convoy_selector::Rank;
    let rank = |narrowing: &serde_json::Value, api_version: &str, kind: &str, metadata: serde_json::Value| {
        let selector = json!({"apiVersion": "*", "kind": "*", "labelSelector": narrowing});
        let spec = from_value(json!({"resourceSelectors": [selector], "placement": {}})).unwrap();
        let meta: ObjectMeta = from_value(metadata).unwrap();
        let id = convoy_api::TemplateId::new(api_version, kind, meta.namespace(), meta.name());
        selection(&PropagationPolicy::new("all", spec), &id, &meta, api_version, |_, _| true).map(|it| it.rank)
    };
    let (none, by_app) = (json!({}), json!({"matchLabels": {"app": "web"}}));
    let web = || json!({"name": "web", "labels": {"app": "web"}});
    assert_eq!(rank(&none, "example.test/v1", "Store", web()), Some(Rank::AnyKind));
    assert!(Rank::AnyKind < Rank::NarrowedAnyKind && Rank::NarrowedAnyKind < Rank::Kind);
    let hook = |narrowing| rank(narrowing, "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", web());
    assert_eq!([hook(&none), hook(&by_app)], [None, Some(Rank::NarrowedAnyKind)]);
    let release = json!({"namespace": "shop", "name": "sh.helm.release.v1.shop.v1", "labels": {"owner": "helm"}});
    for (api_version, kind, metadata) in [
        ("v1", "Secret", release),
        ("v1", "Service", json!({"namespace": "default", "name": "kubernetes"})),
        ("v1", "Namespace", web()),
        ("search.karmada.io/v1alpha1", "ResourceRegistry", web()),
        ("apiextensions.k8s.io/v1", "CustomResourceDefinition", json!({"name": "works.work.karmada.io"})),
        ("scheduling.k8s.io/v1", "PriorityClass", json!({"name": "system-node-critical"})),
        ("rbac.authorization.k8s.io/v1", "RoleBinding", json!({"name": "a", "labels": {"convoy.dev/tenant": "shop"}})),
    ] {
        assert_eq!(rank(&none, api_version, kind, metadata), None, "{kind}");
    }
}
