//! The hub's tokens for push members, the identities of agents, and logins that a plugin renews.

use std::process::Stdio;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use convoy_api::TokenClaims;
use http::Method;
use rustix::process::Signal;

use crate::proxy::proxy;
use convoy_test::objects::*;
use convoy_test::*;

/// These tests share one federation, and each leaves its members working.
const FLAGS: [&str; 2] = ["--pull-members=1", "--bare"];

fn hub_secret(name: &str) -> Value {
    object("v1", "Secret", "karmada-cluster", name, &json!({}))
}

/// The manager's token, and the impersonator's.
pub fn tokens(fed: &Federation, member: &str) -> [String; 2] {
    [member.to_owned(), format!("{member}-impersonator")].map(|name| {
        String::from_utf8(BASE64_STANDARD.decode(text(&fed.hub.get(&hub_secret(&name))["data"]["token"])).unwrap())
            .unwrap()
    })
}

fn accepts(member: &Api, token: &str) -> bool {
    member.with_token(token).call(Method::GET, "/apis", &Value::Null).is_ok()
}

fn until_served(fed: &Federation, member: &str) {
    let prices = config_map(&fed.namespace("served"), "prices");
    fed.hub.create(&[&policy(text(&prices["metadata"]["namespace"]), "prices", &[&prices], &on(&[member])), &prices]);
    fed.until_in(&prices, &[member]);
    until("the proxy", || fed.hub.call(Method::GET, &(proxy(member) + "/api/v1/namespaces"), &Value::Null).is_ok());
}

#[test]
fn tokens_expire_and_the_hub_renews_both() {
    let fed = Federation::exclusive_with(&FLAGS);
    let first = tokens(&fed, "member1");
    assert_eq!(first.each_ref().map(|token| TokenClaims::of(token).unwrap().lifetime().as_hours()), [90 * 24; 2]);
    fed.up(&["--member-token-renewal-period=3s"]);
    until("a renewal", || tokens(&fed, "member1").iter().zip(&first).all(|(new, old)| new != old));
    let second = tokens(&fed, "member1");
    until("a renewal with the renewed token", || tokens(&fed, "member1")[0] != second[0]);
    fed.up(&[]);
    until_served(&fed, "member1");
}

#[test]
fn rotate_revokes_converts_and_repairs() {
    let fed = Federation::exclusive_with(&FLAGS);
    let member = &fed.members[1];
    for (flags, expires) in
        [(&[][..], true), (&["--permanent-tokens"], false), (&["--permanent-tokens"], false), (&[], true)]
    {
        let old = tokens(&fed, "member2");
        assert_eq!(fed.ctl(&[&["rotate", "member2"], flags].concat()).stderr, "");
        assert!(
            tokens(&fed, "member2").iter().all(|new| accepts(member, new) && TokenClaims::of(new).is_some() == expires)
        );
        until("the old tokens to be refused", || old.iter().all(|token| !accepts(member, token)));
    }
    until_served(&fed, "member2");

    member.kubectl(&["delete", "serviceaccounts,secrets", "--all", "-n", "karmada-cluster"]).ok();
    until_eq("the loss", "ClusterUnauthorized", || fed.readiness("member2"));
    assert_mentions(&fed.ctl(&["doctor"]).stdout, &["convoyctl rotate member2 --cluster-kubeconfig"]);
    fed.ctl(&["rotate", "member2"]).fails_with(&["--cluster-kubeconfig"]);
    let login = |member: &Api| format!("--cluster-kubeconfig={}", member.kubeconfig.display());
    fed.ctl(&["rotate", "member2", &login(&fed.members[0])]).fails_with(&["see Cluster member1"]);
    fed.ctl(&["rotate", "member3"]).fails_with(&["convoyctl revoke member3"]);
    fed.ctl(&["rotate", "member2", &login(member)]).ok();
    until_served(&fed, "member2");
}

#[test]
fn join_carries_the_server_name_over_and_warns_of_a_cap() {
    let fed = Federation::exclusive_with(&FLAGS);
    let member = &fed.members[0];
    let command =
        std::fs::read_to_string(format!("/proc/{}/cmdline", fed.pid("member1-apiserver").as_raw_nonzero())).unwrap();
    fed.ctl(&["unjoin", "member1", "--force"]).ok();
    fed.stop("member1-apiserver", Signal::KILL);
    let mut words = command.split_terminator('\0');
    let mut capped = std::process::Command::new(words.next().unwrap());
    capped.args(words).arg("--service-account-max-token-expiration=24h").current_dir(fed.dir.join("data"));
    let server = Background(capped.stderr(Stdio::null()).spawn().unwrap());
    until("the API server", || member.call(Method::GET, "/api/v1/namespaces/default", &Value::Null).is_ok());

    let mut config: Value =
        member.kubectl(&["config", "view", "--raw", "--flatten", "-o", "json"]).ok().parse().unwrap();
    config["clusters"][0]["cluster"]["tls-server-name"] = "localhost".into();
    let file = fed.dir.join("named.kubeconfig");
    std::fs::write(&file, config.to_string()).unwrap();
    let joined = fed.ctl(&["join", "member1", &format!("--cluster-kubeconfig={}", file.display())]);
    let warning = ["member1 caps tokens at 24h", "convoyctl rotate member1 --permanent-tokens"];
    assert_mentions(&joined.stderr, &warning);
    assert_mentions(&fed.ctl(&["doctor"]).stdout, &warning);
    assert_eq!(fed.hub.get(&cluster("member1"))["spec"]["tlsServerName"], "localhost");
    until_eq("the member", "ClusterReady", || fed.readiness("member1"));
    fed.hub.edit(&cluster("member1"), &json!({"spec": {"tlsServerName": "other.example"}}));
    until_eq("the wrong name to count", "ClusterNotReachable", || fed.readiness("member1"));
    fed.hub.edit(&cluster("member1"), &json!({"spec": {"tlsServerName": null}}));

    drop(server);
    fed.up(&[]);
    fed.ctl(&["rotate", "member1"]).ok();
}

#[test]
fn a_revoked_agent_stays_out_when_its_name_is_used_again() {
    let fed = Federation::exclusive_with(&FLAGS);
    let login = fed.dir.join("pki/member3/agent.kubeconfig");
    let stolen = fed.dir.join("stolen.kubeconfig");
    std::fs::copy(&login, &stolen).unwrap();
    let thief = Api::new(stolen);
    let works = "/apis/work.karmada.io/v1alpha1/namespaces/karmada-es-member3/works";
    let refusal = || thief.call(Method::GET, works, &Value::Null).err().and_then(|error| error.code());
    assert_eq!(refusal(), None);

    fed.ctl(&["revoke", "member1"]).fails_with(&["convoyctl rotate member1"]);
    fed.ctl(&["revoke", "member3"]).ok();
    until_eq("the revocation", Some(403), refusal);
    let through_proxy = || fed.hub.call(Method::GET, &(proxy("member3") + "/version"), &Value::Null);
    until("the tunnel to be shut", || through_proxy().is_err_and(|error| error.to_string().contains("revoked")));
    let log = || std::fs::read_to_string(fed.dir.join("logs/convoy-agent-member3.log")).unwrap();
    until("the agent to end", || log().contains("this agent has been revoked"));

    // A member that has lost its login is registered again.
    std::fs::remove_file(login).unwrap();
    fed.up(&[]);
    until_served(&fed, "member3");
    assert_eq!(refusal(), Some(403));
}

/// The console is the one command that runs for long, and it uses the same client as the hub.
#[test]
fn a_plugin_is_run_again_when_its_credentials_stop_working() {
    let fed = Federation::shared();
    let ns = &fed.namespace("plugin");
    let mut config: Value =
        fed.hub.kubectl(&["config", "view", "--raw", "--flatten", "-o", "json"]).ok().parse().unwrap();
    let decoded = |field: &str| {
        String::from_utf8(BASE64_STANDARD.decode(text(&config["users"][0]["user"][field])).unwrap()).unwrap()
    };
    let certificate = json!({"clientCertificateData": decoded("client-certificate-data"), "clientKeyData": decoded("client-key-data")});
    let (answer, file) = (fed.dir.join(format!("{ns}.credential")), fed.dir.join(format!("{ns}.kubeconfig")));
    let give = |status: Value| {
        let credential =
            json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
        std::fs::write(&answer, credential.to_string()).unwrap();
    };
    config["users"][0]["user"] = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "cat", "args": [answer], "interactiveMode": "Never"}});
    std::fs::write(&file, config.to_string()).unwrap();
    fed.hub.kubectl(&["create", "serviceaccount", "brief", "-n", ns]).ok();
    give(json!({"token": fed.hub.kubectl(&["create", "token", "brief", "-n", ns]).ok().trim()}));

    let (_process, link) = console(&file, &[]);
    let (address, token) = link.split_once("/#token=").unwrap();
    let page = fed.hub.at(address).with_token(token);
    let fleet = || page.send(Method::GET, "/api/view?list=fleet", &Value::Null, &[]).unwrap();
    until("the first login", || fleet().contains("brief"));
    give(certificate);
    fed.hub.kubectl(&["delete", "serviceaccount", "brief", "-n", ns]).ok();
    until("the second login", || fleet().contains("member1"));
}

#[test]
fn an_expired_oidc_token_is_refreshed() {
    let fed = Federation::shared();
    let ns = &fed.namespace("oidc");
    fed.hub.kubectl(&["create", "serviceaccount", "refreshed", "-n", ns]).ok();
    let fresh = fed.hub.kubectl(&["create", "token", "refreshed", "-n", ns]).ok().trim().to_owned();
    // One document serves as both the provider's discovery and the answer of its token endpoint.
    let issuer = Https::start("127.0.0.1", "http/1.1", move |_, request| {
        let endpoint = format!("https://{}/token", request.headers()["host"].to_str().unwrap());
        std::future::ready(http::Response::new(json!({"token_endpoint": endpoint, "id_token": fresh}).to_string()))
    });
    let mut config: Value =
        fed.hub.kubectl(&["config", "view", "--raw", "--flatten", "-o", "json"]).ok().parse().unwrap();
    config["users"][0]["user"] = json!({"auth-provider": {"name": "oidc", "config": {
        "idp-issuer-url": format!("https://127.0.0.1:{}", issuer.port), "client-id": "convoy", "client-secret": "none",
        "refresh-token": "again", "id-token": format!("e30.{}.", BASE64_STANDARD.encode(r#"{"exp":1}"#))}}});
    let (authority, file) = (fed.dir.join(format!("{ns}.crt")), fed.dir.join(format!("{ns}.kubeconfig")));
    std::fs::write(&authority, BASE64_STANDARD.decode(&issuer.ca_bundle).unwrap()).unwrap();
    std::fs::write(&file, config.to_string()).unwrap();
    run(convoyctl().env("SSL_CERT_FILE", authority).args(["get", "pods", "--kubeconfig"]).arg(file))
        .fails_with(&[&format!("system:serviceaccount:{ns}:refreshed")]);
}
