//! `clusters/NAME/proxy`. The checks take a member's position, as pull members must pass them too.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use http::Method;

use convoy_test::objects::*;
use convoy_test::*;

pub fn proxy(member: &str) -> String {
    format!("/apis/cluster.karmada.io/v1alpha1/clusters/{member}/proxy")
}

fn server_flag(fed: &Federation, member: &str) -> String {
    format!("--server={}{}", fed.hub.address(), proxy(member))
}

#[test]
fn a_push_member_answers_through_the_proxy() {
    let fed = Federation::shared();
    every_verb_passes_and_a_watch_streams(&fed, 0);
    let unknown = fed.hub.call(Method::GET, &(proxy("absent") + "/version"), &Value::Null).unwrap_err();
    assert!(unknown.is_not_found() && unknown.to_string().contains("absent"), "{unknown}");
}

#[test]
fn a_push_member_judges_the_caller() {
    only_the_callers_rights_count(&Federation::shared(), 1);
}

pub fn every_verb_passes_and_a_watch_streams(fed: &Federation, member: usize) {
    let (ns, server) = (&fed.namespace("proxy"), &server_flag(fed, MEMBERS[member]));
    let kubectl = |arguments: &[&str]| fed.hub.kubectl(&[&[server, "-n", ns], arguments].concat());
    until("the administrator to be known in the member", || kubectl(&["get", "configmaps"]).code == Some(0));
    assert_mentions(&kubectl(&["auth", "whoami"]).ok(), &["system:admin", "system:masters"]);

    let watch = format!(
        "{}/api/v1/namespaces/{ns}/configmaps?watch=true&resourceVersion=0&timeoutSeconds=120",
        proxy(MEMBERS[member])
    );
    let mut watch =
        Background(fed.hub.kubectl_command(&["get", "--raw", &watch]).stdout(Stdio::piped()).spawn().unwrap());
    let mut events = BufReader::new(watch.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut sees = |kind: &str| events.any(|event| event.contains("\"prices\"") && event.contains(kind));
    kubectl(&["create", "configmap", "prices", "--from-literal=currency=EUR"]).ok();
    assert!(sees("ADDED"));
    kubectl(&["patch", "configmap", "prices", "-p", r#"{"data": {"currency": "CHF"}}"#]).ok();
    assert!(sees("CHF"));
    assert_eq!(fed.copies(&config_map(ns, "prices"), "/data/currency"), json!({MEMBERS[member]: "CHF"}));
    kubectl(&["delete", "configmap", "prices"]).ok();
    assert!(sees("DELETED"));
}

pub fn only_the_callers_rights_count(fed: &Federation, member: usize) {
    let (ns, name, inside) = (&fed.namespace("guarded"), MEMBERS[member], &fed.members[member]);
    inside.create(&[&config_map(ns, "prices")]);
    let path = format!("{}/api/v1/namespaces/{ns}/configmaps/prices", proxy(name));
    let claims =
        [("x-remote-user", "system:admin"), ("x-remote-group", "system:masters"), ("x-remote-extra-scopes", "all")];
    let read =
        || fed.hub.send(Method::GET, &path, &Value::Null, &[&[("impersonate-user", &**ns)], &claims[..]].concat());
    let refusal = || read().err().map(|error| error.to_string()).unwrap_or_default();
    assert_mentions(&refusal(), &["cannot get resource \"clusters/proxy\""]);

    let (user, only) = (&format!("--user={ns}"), &format!("--resource-name={name}"));
    fed.hub
        .kubectl(&["create", "clusterrole", ns, "--verb=get", "--resource=clusters.cluster.karmada.io/proxy", only])
        .ok();
    fed.hub.kubectl(&["create", "clusterrolebinding", ns, &format!("--clusterrole={ns}"), user]).ok();
    until("the member's own refusal", || {
        refusal().contains(&format!("User \"{ns}\" cannot get resource \"configmaps\""))
    });
    let elsewhere = fed.hub.send(
        Method::GET,
        &(proxy(MEMBERS[(member + 1) % 3]) + "/api"),
        &Value::Null,
        &[("impersonate-user", ns)],
    );
    assert_eq!(elsewhere.unwrap_err().code(), Some(403));

    inside.kubectl(&["-n", ns, "create", "role", "reader", "--verb=get", "--resource=configmaps"]).ok();
    inside.kubectl(&["-n", ns, "create", "rolebinding", "reader", "--role=reader", user]).ok();
    until("the member to allow it", || read().is_ok_and(|answer| answer.contains("EUR")));

    // Straight to Convoy's port, where no API server has removed the claims.
    let api = object("apiregistration.k8s.io/v1", "APIService", "", "v1alpha1.cluster.karmada.io", &json!({}));
    let direct = fed.hub.at(&format!("https://127.0.0.1:{}", fed.hub.get(&api)["spec"]["service"]["port"]));
    assert_eq!(direct.send(Method::GET, &path, &Value::Null, &claims).unwrap_err().code(), Some(401));
    let uid = fed.hub.get(&cluster(name))["metadata"]["uid"].take();
    let tunnel = direct.send(Method::POST, &format!("/replica/tunnels/{}/api", text(&uid)), &Value::Null, &claims);
    assert_eq!(tunnel.unwrap_err().code(), Some(403));

    fed.hub.kubectl(&["delete", "clusterrolebinding", ns]).ok();
    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "", "karmada-impersonator", &json!({}));
    until("the member to forget the user", || !inside.get(&role)["rules"].to_string().contains(ns));
}
