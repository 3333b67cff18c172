//! Selectors of every kind, and objects in `kube-system`.

use convoy_test::objects::*;
use convoy_test::*;

#[test]
fn a_wildcard_selects_by_label_in_every_kind_of_policy_and_loses_to_a_kind() {
    let fed = Federation::shared();
    let ns = &fed.namespace("wildcard");
    let labelled = |object: &Value| with(object, &json!({"metadata": {"labels": {"release": ns}}}));
    let selectors = json!([{"apiVersion": "*", "kind": "*", "labelSelector": {"matchLabels": {"release": ns}}}]);
    let selecting = json!({"resourceSelectors": selectors});
    let target =
        json!({"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "absent"}, "maxReplicas": 2});
    let scaler = labelled(&object("autoscaling/v2", "HorizontalPodAutoscaler", ns, "scaler", &json!({"spec": target})));
    let role = labelled(&object("rbac.authorization.k8s.io/v1", "ClusterRole", "", ns, &json!({})));
    let (prices, unlabelled) = (labelled(&config_map(ns, "prices")), config_map(ns, "other"));
    fed.hub.create(&[&scaler, &role, &unlabelled]);
    let everything = policy_with("", ns, &[], &on(&["member1"]), &selecting);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, everything.to_string()).unwrap();
    let plan: Value = fed.ctl(&["plan", "-f", file.path().to_str().unwrap(), "-o", "json"]).ok().parse().unwrap();
    let planned = plan["workloads"].as_array().unwrap().iter().map(|it| text(&it["apiVersion"]));
    assert_eq!(planned.collect::<Vec<_>>(), ["rbac.authorization.k8s.io/v1", "autoscaling/v2"]);

    let marking = json!({"labelsOverrider": [{"operator": "add", "value": {"marked": "yes"}}]});
    let overriding = with(&override_policy(ns, "all", &prices, &json!({}), &marking), &json!({"spec": selecting}));
    let staged = json!({"spec": with(&selecting, &json!({"stages": [{"name": "all"}]}))});
    let staging = object("rollout.convoy.dev/v1alpha1", "RolloutPolicy", ns, "all", &staged);
    let in_namespace = json!([{"apiVersion": "v1", "kind": "ConfigMap", "namespace": ns, "labelSelector": selectors[0]["labelSelector"]}]);
    let by_kind =
        policy_with("", &format!("{ns}-maps"), &[], &on(&["member2"]), &json!({"resourceSelectors": in_namespace}));
    fed.hub.create(&[&overriding, &staging, &everything, &by_kind]);
    fed.until_in(&role, &["member1"]);
    fed.until_copies(&scaler, "/metadata/labels/marked", &json!({"member1": "yes"}));
    fed.hub.create(&[&prices]);
    fed.until_in(&prices, &["member2"]);
    until("its rollout", || fed.ctl(&["rollout", "history", "hpa/scaler", "-n", ns]).stdout.contains("REVISION"));
    assert_mentions(&fed.ctl(&["why", "hpa/scaler", "-n", ns]).stdout, &["holds it"]);
    until_eq("the count", json!([3, 2]), || {
        let status = fed.hub.get(&everything)["status"].take();
        json!([status["matched"], status["claimed"]])
    });
    assert_eq!(fed.binding(&unlabelled), Value::Null);
    for made in [&role, &everything, &by_kind] {
        fed.hub.delete(made);
    }
}

#[test]
fn a_cluster_policy_sends_to_kube_system_only_what_it_names() {
    let fed = Federation::shared();
    let ns = &fed.namespace("add-on");
    let labels = json!({"metadata": {"labels": {"add-on": ns}}});
    let [named, other] = ["named", "other"].map(|name| with(&config_map("kube-system", name), &labels));
    let selectors = json!([
        {"apiVersion": "v1", "kind": "ConfigMap", "namespace": "kube-system", "name": "named"},
        {"apiVersion": "v1", "kind": "ConfigMap", "labelSelector": {"matchLabels": {"add-on": ns}}},
    ]);
    let rule = policy_with("", ns, &[], &on(&["member1"]), &json!({"resourceSelectors": selectors}));
    fed.hub.create(&[&other, &named, &rule]);
    fed.until_in(&named, &["member1"]);
    assert_eq!(fed.binding(&other), Value::Null);
    fed.hub.delete(&named);
    fed.until_in(&named, &[]);
    fed.hub.delete(&rule);
}
