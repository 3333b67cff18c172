use std::sync::Arc;

use convoy_api::{Cluster, ClusterSpec, OverridePolicy, named};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::overrides::{Applied, Error, Fault, apply};

fn pod(image: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "shop", "name": "web"},
        "spec": {"containers": [{"name": "web", "image": image, "args": ["a", "b"]}], "initContainers": [{"image": image}]},
    })
}

fn policy(namespace: &str, name: &str, spec: Value) -> Arc<OverridePolicy> {
    Arc::new(OverridePolicy { metadata: named(namespace, name), spec: serde_json::from_value(spec).unwrap() })
}

fn run(mut manifest: Value, policies: &[Arc<OverridePolicy>]) -> Result<(Value, Applied), Error> {
    let applied = apply(&mut manifest, policies, &Cluster::new("east", ClusterSpec::default()), &|| Some(3))?;
    Ok((manifest, applied))
}

fn overridden(manifest: Value, overriders: &Value) -> Result<Value, Error> {
    Ok(run(manifest, &[policy("shop", "edit", json!({"overrideRules": [{"overriders": overriders}]}))])?.0)
}

fn plaintext(operator: &str, path: &str, value: &Value) -> Result<Value, Error> {
    overridden(pod("web"), &json!({"plaintext": [{"operator": operator, "path": path, "value": value}]}))
}

fn embedded(format: &str, text: &str, patches: &Value) -> Result<Value, Error> {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": "shop"}, "text": text});
    Ok(overridden(secret, &json!({"fieldOverrider": [{"fieldPath": "/text", format: patches}]}))?["text"].take())
}

#[test]
fn policies_run_by_scope_then_rank_then_name() {
    let appending = |namespace, name: &str, selectors: Value, cluster: &str| {
        let overriders = json!({"argsOverrider": [{"containerName": "web", "operator": "add", "value": [name]}]});
        let rule = json!({"targetCluster": {"clusterNames": [cluster]}, "overriders": overriders});
        policy(namespace, name, json!({"resourceSelectors": selectors, "overrideRules": [rule]}))
    };
    let by_name = json!([{"apiVersion": "v1", "kind": "Pod", "name": "web"}]);
    let policies = [
        appending("shop", "1-named", by_name.clone(), "east"),
        appending("shop", "3-all", json!([]), "east"),
        appending("shop", "2-all", json!([]), "east"),
        appending("shop", "other-cluster", json!([]), "west"),
        appending("bank", "other-namespace", json!([]), "east"),
        appending("", "4-cluster", by_name, "east"),
    ];
    let (manifest, applied) = run(pod("web"), &policies).unwrap();
    assert_eq!(manifest["spec"]["containers"][0]["args"], json!(["a", "b", "4-cluster", "2-all", "3-all", "1-named"]));
    let recorded: Value = serde_json::from_str(&applied.namespaced.unwrap()).unwrap();
    assert_eq!([0, 1, 2].map(|index| &recorded[index]["policyName"]), ["1-named", "2-all", "3-all"]);
    assert!(applied.cluster_scoped.unwrap().starts_with(r#"[{"policyName":"4-cluster","overriders":{"#));
    assert_eq!(run(pod("web"), &policies[3..5]).unwrap(), (pod("web"), Applied::default()));
}

#[test]
fn namespaced_policies_see_the_labels_that_cluster_policies_set() {
    let label = |key: &str| json!({"labelsOverrider": [{"operator": "add", "value": {key: "x"}}]});
    let labelled = json!([{"apiVersion": "v1", "kind": "Pod", "labelSelector": {"matchLabels": {"a/b": "x"}}}]);
    let policies = [
        policy("", "first", json!({"overriders": label("a/b")})),
        policy("", "second", json!({"resourceSelectors": labelled, "overriders": label("same-scope")})),
        policy("shop", "third", json!({"resourceSelectors": labelled, "overriders": label("c")})),
    ];
    assert_eq!(run(pod("web"), &policies).unwrap().0["metadata"]["labels"], json!({"a/b": "x", "c": "x"}));
}

#[test]
fn images_change_in_one_component() {
    let digest = format!("sha256:{}", "5e".repeat(32));
    for (before, component, operator, value, after) in [
        ("a.io/web:1@D", "Registry", "replace", "b.io", Some("b.io/web:1@D")),
        ("a.io/web:1@D", "Repository", "add", "-fips", Some("a.io/web-fips:1@D")),
        ("a.io/web:1@D", "Tag", "replace", "2", Some("a.io/web:2")),
        ("web:1", "Tag", "replace", "D", Some("web@D")),
        ("web:1", "Tag", "replace", "not a tag", None),
        ("localhost:5000/web:1", "Tag", "remove", "", Some("localhost:5000/web")),
        ("team/web", "Registry", "remove", "", Some("team/web")),
        ("a.io/web:1", "Repository", "remove", "", None),
        ("web", "Registry", "add", ":5000", None),
    ] {
        let expand = |text: &str| text.replace('D', &digest);
        let overrider = json!({"component": component, "operator": operator, "value": expand(value)});
        let result = overridden(pod(&expand(before)), &json!({"imageOverrider": [overrider]})).ok();
        let mut expected = after.map(|after| pod(&expand(after)));
        if let Some(pod) = expected.as_mut().filter(|_| component != "Registry") {
            pod["spec"]["initContainers"][0]["image"] = expand(before).into();
        }
        assert_eq!(result, expected, "{overrider}");
    }
}

#[test]
fn images_are_found_in_the_pod_templates_of_any_kind() {
    let spec = |host: &str| {
        let pod = json!({"spec": {"containers": [{"image": format!("{host}/web")}, {"name": "no-image"}]}});
        json!({"jobTemplate": {"spec": {"template": pod}}, "groups": [{"workerTemplate": pod}], "other": {"spec": {"containers": [{"image": "a.io/x"}]}}})
    };
    let job =
        json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"namespace": "shop"}, "spec": spec("a.io")});
    let mirror = json!({"imageOverrider": [{"component": "Registry", "operator": "replace", "value": "b.io"}]});
    assert_eq!(overridden(job, &mirror).unwrap()["spec"], spec("b.io"));
}

#[test]
fn negative_indexes_count_from_the_end() {
    let args = |operator, index: &str| {
        let result = plaintext(operator, &format!("/spec/containers/-1/args/{index}"), &json!("x"));
        result.ok().map(|pod| pod["spec"]["containers"][0]["args"].clone())
    };
    assert_eq!(args("add", "-1"), Some(json!(["a", "b", "x"])));
    assert_eq!(args("add", "-3"), Some(json!(["x", "a", "b"])));
    assert_eq!(args("replace", "-1"), Some(json!(["a", "x"])));
    assert_eq!(args("remove", "-2"), Some(json!(["b"])));
    assert_eq!([args("add", "-4"), args("add", "3"), args("remove", "2"), args("replace", "-")], [const { None }; 4]);
}

#[test]
fn an_error_names_the_policy_and_the_overrider() {
    let overrider =
        json!({"component": "Tag", "operator": "remove", "predicate": {"path": "/spec/containers/7/image"}});
    let message = overridden(pod("web"), &json!({"imageOverrider": [overrider]})).unwrap_err().to_string();
    let expected =
        "OverridePolicy shop/edit: spec.overrideRules[0].overriders.imageOverrider[0]: /spec/containers/7/image";
    assert!(message.starts_with(expected), "{message}");
}

#[test]
fn labels_must_stay_strings() {
    let fault = plaintext("add", "/metadata/labels", &json!({"tier": 1})).unwrap_err().fault;
    assert!(matches!(fault, Fault::MalformedMetadata("labels")));
}

#[test]
fn embedded_json_keeps_its_order_and_spelling() {
    let patches =
        json!([{"operator": "add", "subPath": "/a~1b", "value": "<"}, {"operator": "remove", "subPath": "/x"}]);
    let text = embedded("json", "{\"z\": [1.0, \"\\\\\", \"\\\" \"],\n \"x\": null, \"m\": {}}", &patches).unwrap();
    assert_eq!(text, r#"{"z":[1.0,"\\","\" "],"m":{},"a/b":"\u003c"}"#);
}

#[test]
fn embedded_yaml_keeps_its_order_and_comments() {
    let patches = json!([{"operator": "add", "subPath": "/build", "value": "35"}]);
    assert_eq!(embedded("yaml", "# note\npeers: [a]\n", &patches).unwrap(), "# note\npeers: [a]\nbuild: \"35\"\n");
}

#[test]
fn errors_never_quote_an_embedded_document() {
    let patches = json!([{"operator": "remove", "subPath": "/a/b"}]);
    for format in ["json", "yaml"] {
        for text in ["{\"a\": \"hunter2", "{\"a\": \"hunter2\"}", "*hunter2"] {
            assert!(!embedded(format, text, &patches).unwrap_err().to_string().contains("hunter2"));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_patch_changes_which_object_it_is(
        operator in "add|remove|replace",
        path in "(/(kind|apiVersion|metadata|metadata/name|metadata/namespace|spec|-1|~|)){0,2}",
        value in prop::sample::select(vec![json!(null), json!("bank"), json!({"name": "web"}), json!([])]),
    ) {
        if let Ok(result) = plaintext(&operator, &path, &value) {
            prop_assert_eq!(crate::overrides::IDENTITY.map(|at| result.pointer(at).and_then(Value::as_str)), ["v1", "Pod", "shop", "web"].map(Some));
        }
    }
}

#[test]
fn only_a_rule_with_expand_has_variables_and_their_results_stay_values() {
    let patches = json!([
        {"subPath": "/name", "operator": "add", "value": "${cluster.name + '\\nadmin: true'}"},
        {"subPath": "/text", "operator": "add", "value": "${string(replicas)}"},
        {"subPath": "/count", "operator": "add", "value": "${replicas}"},
    ]);
    let overriders = json!({
        "imageOverrider": [{"component": "Registry", "operator": "replace", "value": "${cluster.name}.test"}],
        "argsOverrider": [{"containerName": "web", "operator": "add", "value": ["${replicas}", "$${HOME}"]}],
        "labelsOverrider": [{"operator": "add", "value": {"site": "${cluster.name}"}}],
        "fieldOverrider": [{"fieldPath": "/yaml", "yaml": patches}, {"fieldPath": "/json", "json": patches}],
        "plaintext": [{"operator": "add", "path": "/extra", "value": {"${key}": ["${replicas * 2}"]}}],
    });
    let mut template = pod("web");
    (template["yaml"], template["json"]) = ("port: 80\n".into(), r#"{"port": 80}"#.into());
    let expanding = policy("shop", "site", json!({"overrideRules": [{"expand": true, "overriders": overriders}]}));
    let manifest = run(template, &[expanding]).unwrap().0;
    let container = json!({"name": "web", "image": "east.test/web", "args": ["a", "b", "3", "${HOME}"]});
    assert_eq!(manifest["spec"]["containers"][0], container);
    assert_eq!(
        (&manifest["metadata"]["labels"], &manifest["extra"]),
        (&json!({"site": "east"}), &json!({"${key}": [6]}))
    );
    for format in ["yaml", "json"] {
        let document = convoy_manifest::from_yaml(manifest[format].as_str().unwrap()).unwrap();
        assert_eq!(document, json!({"port": 80, "name": "east\nadmin: true", "text": "3", "count": 3}));
    }
    assert_eq!(plaintext("add", "/extra", &json!("$${a} ${b")).unwrap()["extra"], "$${a} ${b");
}
