use convoy_api::Cluster;
use serde_json::{Value, json};

use crate::{Variables, check, expand, expand_as_text};

fn east() -> Cluster {
    let annotations = json!({"note": "a\"b", "large": "x".repeat(100_000), convoy_api::keys::LAST_APPLIED: "password"});
    serde_json::from_value(json!({
        "metadata": {"name": "east-1", "labels": {"tier": "gold", "size": "7"}, "annotations": annotations},
        "spec": {"syncMode": "Pull", "provider": "acme", "region": "eu", "zones": ["a", "b"]},
        "status": {"kubernetesVersion": "v1.34.3"},
    }))
    .unwrap()
}

fn expanded(text: &str) -> Result<Value, String> {
    expand(text, &Variables::new(&east(), Some(3))).map_err(|error| error.to_string())
}

#[test]
fn one_expression_keeps_its_type_and_any_other_text_stays_text() {
    for (text, expected) in [
        ("${cluster.name}", json!("east-1")),
        ("${replicas + 1}", json!(4)),
        ("${replicas}${replicas}", json!("33")),
        ("${cluster.zones}", json!(["a", "b"])),
        (r#"${cluster.labels["size"]}"#, json!("7")),
        ("${int(cluster.labels.size) > 5}", json!(true)),
        ("${cluster.provider}/${cluster.region} ${cluster.version}", json!("acme/eu v1.34.3")),
        ("${cluster.labels[?'none'].orValue('plain')}", json!("plain")),
        ("${{'east-1': '}'}[cluster.name]}", json!("}")),
        ("${cluster.zones.map(zone, cluster.region + zone).join(',')}", json!("eua,eub")),
        ("${cluster.name.replace('-', '_').upperAscii()}", json!("EAST_1")),
        ("${cluster.annotations.exists(key, key.endsWith('configuration'))}", json!(false)),
        ("${cluster.name.matches('^east')}", json!(true)),
        ("$${HOME} $HOME $$ {}", json!("${HOME} $HOME $$ {}")),
        ("", json!("")),
    ] {
        assert_eq!(expanded(text), Ok(expected), "{text}");
        assert!(check(text, true).is_ok(), "{text}");
    }
}

#[test]
fn only_results_are_escaped() {
    let escape = |text: &str| text.replace('"', "\\\"");
    let query = expand_as_text(r#"up{a="${cluster.annotations.note}"}"#, &Variables::new(&east(), None), escape);
    assert_eq!(query.unwrap(), r#"up{a="a\"b"}"#);
}

#[test]
fn what_would_fail_in_every_cluster_is_found_with_none() {
    let doubling = format!("${{[cluster.name]{}}}", ".map(x, x + x + x + x)".repeat(12));
    let squaring = format!("${{cluster.name{}}}", ".replace('', 'abcdefghijklmnop')".repeat(12));
    let (sum, brackets) =
        (format!("${{1{}}}", "+1".repeat(250)), format!("${{{}1{}}}", "(".repeat(250), ")".repeat(250)));
    let (selections, long) =
        (format!("${{cluster.labels{}}}", ".a".repeat(240)), format!("${{'{}'}}", "a".repeat(600)));
    for (text, expected) in [
        ("${cluster.name", "is not closed"),
        ("${cluster.}", "not valid CEL"),
        ("${}", "not valid CEL"),
        ("${HOME}", "HOME is not a variable"),
        ("${true ? 1 : cluster.nmae}", "has no field nmae"),
        ("${cluster.name.shout()}", "shout is not a function"),
        ("${cluster.name + 1}", "convert a value"),
        ("${cluster.labels.map(key, key)}", "no order"),
        (&doubling, "simplify it"),
        (&squaring, "simplify it"),
        (&sum, "not valid CEL"),
        (&selections, "not valid CEL"),
        (&brackets, "not valid CEL"),
        (&long, "512 characters"),
    ] {
        let error = check(text, true).expect_err(text).to_string();
        assert!(error.contains(expected), "{text}: {error}");
    }
}

#[test]
fn what_depends_on_the_cluster_fails_only_for_it() {
    for (text, expected) in [
        ("${cluster.labels['zone']}", r#"the cluster has no "zone""#),
        ("in ${cluster.zones}", "join a list"),
        ("${cluster.annotations.large.replace('', cluster.annotations.large)}", "simplify it"),
        ("${cluster.annotations.large.split('').all(a, cluster.annotations.large.contains(a))}", "simplify it"),
    ] {
        assert!(check(text, true).is_ok(), "{text}");
        let error = expanded(text).expect_err(text);
        assert!(error.contains(expected), "{text}: {error}");
    }
    let error = expand("${replicas}", &Variables::new(&east(), None)).unwrap_err();
    assert_eq!(error.to_string(), "${replicas}: only a workload has replicas; select nothing else");
}
