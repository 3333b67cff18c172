//! `token`, `register` and `unregister`, and the renewal of an agent's certificate.

use std::process::Stdio;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::Method;
use rustix::process::Signal;

use crate::proxy::proxy;
use convoy_test::objects::*;
use convoy_test::*;

fn login(fed: &Federation) -> Vec<u8> {
    let secret = fed.members[1].get(&object("v1", "Secret", "karmada-system", "karmada-kubeconfig", &json!({})));
    BASE64_STANDARD.decode(text(&secret["data"]["karmada-kubeconfig"])).unwrap()
}

/// The printed command, run against a member.
fn register(fed: &Federation, member: usize, command: &str, flags: &[&str]) -> Outcome {
    run(convoyctl()
        .args(command.split_whitespace().skip(1))
        .arg("--kubeconfig")
        .arg(&fed.members[member].kubeconfig)
        .args(flags))
}

#[test]
fn a_member_leaves_registers_renews_and_leaves() {
    let fed = &*Federation::start(&super::FLAGS);
    let stock = &Stock::new(fed, "pulled");
    let (member, ns) = (&fed.members[1], &stock.namespace);
    let (web, in_member) = (deployment(ns, "web", 1), &format!("--cluster-kubeconfig={}", member.kubeconfig.display()));
    fed.hub.create(&[&policy(ns, "web", &[&web], &on(&["member2"])), &web]);
    until_eq("the workload", 1, || fed.hub.get(&web)["status"]["readyReplicas"].take());
    let uid = fed.uids(&web);
    fed.ctl(&["unjoin", "member2"]).fails_with(&["unregister"]);
    fed.ctl(&["unregister", "member1"]).fails_with(&["unjoin"]);
    fed.ctl(&["unregister", "member2", in_member]).fails_with(&["last copy", "web"]);

    fed.stop("convoy-agent-member2", Signal::KILL);
    let command = fed.ctl(&["token", "create", "--print-register-command", "--description=east"]).ok();
    let token = command.split_whitespace().nth(4).unwrap();
    assert_mentions(
        &fed.ctl(&["token", "list"]).ok(),
        &["EXTRA GROUPS", token, "23h", "authentication,signing", "east"],
    );
    let forged = command.replace(token, &format!("{}.0123456789abcdef", &token[..6]));
    register(fed, 1, &forged, &[]).fails_with(&["signature"]);
    let mispinned = format!("{}sha256:{}", command.split_once("sha256:").unwrap().0, "0".repeat(64));
    register(fed, 1, &mispinned, &[]).fails_with(&["--discovery-token-ca-cert-hash"]);
    register(fed, 1, &command, &["-n=first"]).fails_with(&["name member2 has been registered", "--replace"]);
    register(fed, 1, &command, &["-n=second", "--cluster-name=twin"]).fails_with(&["under another name"]);
    assert_eq!(
        member.get(&object("rbac.authorization.k8s.io/v1", "ClusterRole", "", "karmada-agent", &json!({}))),
        Value::Null
    );
    assert_mentions(&fed.ctl(&["token", "delete", token]).ok(), &[&token[..6]]);
    fed.ctl(&["token", "delete", token])
        .fails_with(&[&format!("secrets \"bootstrap-token-{}\" not found", &token[..6])]);
    fed.ctl(&["token", "delete", &token[7..]]).fails_with(&["given token didn't match pattern"]);
    assert!(!fed.ctl(&["token", "list"]).ok().contains(token));

    until_eq("the silence to be noticed", "ClusterStatusUnknown", || fed.readiness("member2"));
    until("the taint", || fed.hub.get(&cluster("member2"))["spec"]["taints"].to_string().contains("unreachable"));
    let unanswered = fed.hub.call(Method::GET, &(proxy("member2") + "/version"), &Value::Null).unwrap_err();
    assert_mentions(&unanswered.to_string(), &["member2", "no tunnel"]);

    let command = fed.ctl(&["token", "create", "--print-register-command", "--replace=member2"]).ok();
    assert_mentions(
        &register(fed, 1, &command, &["--cert-expiration-seconds=600"]).ok(),
        &["cluster(member2) is joined successfully"],
    );
    register(fed, 1, &command, &[]).fails_with(&["already exists"]);
    let mut agent = start_as_deployed(fed);
    until_eq("the new agent", "ClusterReady", || fed.readiness("member2"));
    let first = login(fed);
    until("a renewal", || login(fed) != first);
    let second = login(fed);
    until("a renewal with the renewed certificate", || login(fed) != second);
    stock.churn();
    stock.until_exact();
    assert_eq!(fed.uids(&web), uid);

    let unregister = |flags: &[&str]| run(convoyctl().args(["unregister", "member2", in_member]).args(flags));
    unregister(&[]).fails_with(&["--karmada-config", "--force"]);
    assert_mentions(&unregister(&["--force"]).ok(), &["cluster(member2) is unregistered successfully"]);
    assert_eq!([fed.hub.get(&cluster("member2")), member.get(&web)], [Value::Null, Value::Null]);
    assert_eq!(stock.contents(member).len(), 0);
    let left = member
        .kubectl(&["get", "secrets,serviceaccounts,deployments,clusterroles,clusterrolebindings", "-A", "-o", "name"])
        .ok();
    assert!(!left.contains("karmada"), "{left}");
    until("the agent to end", || agent.0.try_wait().unwrap().is_some());
    until("its rights to go", || {
        !fed.hub
            .kubectl(&["get", "clusterrolebindings,rolebindings", "-A", "-o", "name"])
            .ok()
            .contains("agent:member2")
    });
}

/// Simulated nodes run no program, so this runs the Deployment's command. Its certificate is always due.
fn start_as_deployed(fed: &Federation) -> Background {
    let deployed = fed.members[1].get(&deployment("karmada-system", "karmada-agent", 1));
    let (container, file) =
        (&deployed["spec"]["template"]["spec"]["containers"][0], fed.dir.join("registered.kubeconfig"));
    std::fs::write(&file, login(fed)).unwrap();
    let words = ["command", "args"].into_iter().flat_map(|field| container[field].as_array().unwrap()).map(text);
    let mut agent = convoy();
    agent.args(words.skip(1)).arg("--karmada-kubeconfig").arg(file).arg("--kubeconfig").arg(&fed.members[1].kubeconfig);
    agent.args(["--metrics-bind-address=0", "--health-probe-bind-address=0"]);
    agent.args(["--cert-rotation-checking-interval=1s", "--cert-rotation-remaining-time-threshold=1"]);
    let log = std::fs::File::create(fed.dir.join("logs/registered.log")).unwrap();
    Background(agent.stdin(Stdio::null()).stderr(log).spawn().unwrap())
}
