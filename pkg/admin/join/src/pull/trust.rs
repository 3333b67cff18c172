//! How a new cluster verifies the hub, as in kubeadm's discovery. The hub publishes its CA certificates in the public
//! ConfigMap `cluster-info` and signs it with each bootstrap token. The cluster checks that signature and the CA's
//! hash.

use std::time::Duration;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use convoy_pki::Facts;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Config;
use kube::api::PostParams;
use kube::config::Kubeconfig;
use pem::Pem;
use ring::hmac;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Token;
use crate::Error;
use crate::server::{Object, Server};

/// The hub signs `cluster-info` within moments of a token's creation, so a longer wait would not help.
const SIGNATURE_WAIT: Duration = Duration::from_secs(15);
const RETRY: Duration = Duration::from_millis(250);

fn cluster_info(hub: &Server) -> Object {
    hub.object::<ConfigMap>("kube-public", "cluster-info")
}

fn pin(authority: &Pem) -> Result<String, Error> {
    Ok(Facts::of(&pem::encode(authority))?.pin)
}

fn authorities(info: &Value) -> Vec<Pem> {
    let read = || {
        let cluster =
            Kubeconfig::from_yaml(info["data"]["kubeconfig"].as_str()?).ok()?.clusters.into_iter().next()?.cluster?;
        pem::parse_many(BASE64_STANDARD.decode(cluster.certificate_authority_data?).ok()?).ok()
    };
    read().unwrap_or_default()
}

/// Makes sure that `cluster-info` has the authorities of this kubeconfig, and returns their hashes.
pub async fn publish(hub: &Server, config: &Config) -> Result<Vec<String>, Error> {
    let ours: Vec<_> = config.root_cert.iter().flatten().map(|der| Pem::new("CERTIFICATE", der.clone())).collect();
    if ours.is_empty() {
        return Err(Error::NoAuthority);
    }
    let info = cluster_info(hub);
    let kubeconfig =
        convoy_kubeconfig::for_server(&convoy_kubeconfig::endpoint(config), &pem::encode_many(&ours), None);
    let data = json!({"data": {"kubeconfig": kubeconfig}});
    match info.get().await? {
        Some(live) if ours.iter().all(|authority| authorities(&live.data).contains(authority)) => {}
        Some(_) => info.patch(&data).await?,
        None => match info.create(&info.labelled(data), &PostParams::default()).await {
            Err(error) if error.code() != Some(409) => return Err(error),
            _ => {}
        },
    }
    ours.iter().map(pin).collect()
}

/// Fetches and verifies the hub's CA certificates. With no `pins`, anyone who has the token could pose as the hub.
pub async fn discover(hub: &Config, token: &Token, pins: &[String], timeout: Duration) -> Result<Vec<Pem>, Error> {
    let unverified = trusting(hub, None)?;
    let untrusted = |reason: &str| Error::Untrusted { server: unverified.title.clone(), reason: reason.to_owned() };
    let started = Instant::now();
    let signature = format!("jws-kubeconfig-{}", token.id);
    let info = loop {
        match cluster_info(&unverified).get().await {
            Ok(Some(info)) if info.data["data"][&signature].is_string() => break info.data,
            Ok(_) if started.elapsed() > timeout.min(SIGNATURE_WAIT) => {
                return Err(untrusted(
                    "it has not signed for this token, which may have expired; its bootstrapsigner controller must run",
                ));
            }
            Err(error) if started.elapsed() > timeout || matches!(error.code(), Some(401 | 403)) => return Err(error),
            _ => tokio::time::sleep(RETRY).await,
        }
    };
    let [kubeconfig, signature] = ["kubeconfig", &signature].map(|key| info["data"][key].as_str().unwrap_or_default());
    if !is_signed(kubeconfig, signature, &token.secret) {
        return Err(untrusted("its signature does not fit the token; check --token"));
    }
    let is_pinned = |it: &&Pem| {
        pins.is_empty() || pin(it).is_ok_and(|pin| pins.iter().any(|given| given.eq_ignore_ascii_case(&pin)))
    };
    let pinned: Vec<_> = authorities(&info).iter().filter(is_pinned).map(|it| it.contents().to_vec()).collect();
    if pinned.is_empty() {
        return Err(untrusted("none of its authorities has the hash of --discovery-token-ca-cert-hash"));
    }
    // Read the ConfigMap again over TLS that is verified with the pinned CAs. Only a server that passes this check may
    // name further CAs to trust.
    let verified = cluster_info(&trusting(hub, Some(pinned))?).get().await?;
    Ok(verified.map(|info| authorities(&info.data)).unwrap_or_default())
}

/// Returns a client that trusts only these CA certificates. With `None`, it does not verify the server at all.
fn trusting(hub: &Config, authorities: Option<Vec<Vec<u8>>>) -> Result<Server, Error> {
    let mut config = hub.clone();
    (config.accept_invalid_certs, config.root_cert) = (authorities.is_none(), Some(authorities.unwrap_or_default()));
    Server::new("hub", config)
}

/// Verifies a detached JSON Web Signature (one that omits its payload), made with HS256.
fn is_signed(content: &str, signature: &str, secret: &str) -> bool {
    signature.split_once("..").is_some_and(|(header, tag)| {
        let signed = format!("{header}.{}", BASE64_URL_SAFE_NO_PAD.encode(content));
        let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
        let tag = BASE64_URL_SAFE_NO_PAD.decode(tag);
        tag.is_ok_and(|tag| hmac::verify(&key, signed.as_bytes(), &tag).is_ok())
    })
}
