//! Renews the expiring tokens with which the hub reaches a push member.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use convoy_api::loose::text;
use convoy_api::{ClusterSpec, TokenClaims, token_request};
use convoy_member_client::Account;
use convoy_runtime::{Client, Error, Key, Resource};
use http::Method;
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use serde_json::{Value, json};

/// `member` is logged in with the manager's token. That token is replaced last, so that it stays due if anything fails.
pub(crate) async fn renew(hub: &Client, member: &Client, spec: &ClusterSpec) -> Result<(), Error> {
    // The hub must keep its access even if the impersonator's account has been deleted.
    let impersonator = renew_one(hub, member, spec, Account::Impersonator).await;
    if impersonator.as_ref().is_err_and(|error| !error.is_not_found()) {
        return impersonator;
    }
    renew_one(hub, member, spec, Account::Manager).await
}

async fn renew_one(hub: &Client, member: &Client, spec: &ClusterSpec, account: Account) -> Result<(), Error> {
    let Some(reference) = account.secret(spec) else { return Ok(()) };
    let (secrets, key) = (Resource::of::<Secret>(), Key::new(&reference.namespace, &reference.name));
    let Some(secret) = hub.get(&secrets, &key).await? else { return Ok(()) };
    let token = BASE64_STANDARD.decode(text(&secret.decode::<Value>()?["data"]["token"])).unwrap_or_default();
    let Some(claims) = TokenClaims::of(&String::from_utf8_lossy(&token)) else { return Ok(()) };

    let url = Resource::of::<ServiceAccount>().path(&Key::new(&claims.namespace, &claims.account)) + "/token";
    let answer = member.send(Client::request(Method::POST, &url, &token_request(&claims.anchor))?).await?;
    let answer: Value = serde_json::from_slice(&Client::successful(answer)?)?;
    let token = answer["status"]["token"].as_str().ok_or_else(|| Error::blocked("the member's answer has no token"))?;
    // The resource version keeps this write from undoing a `convoyctl rotate` that ran in the meantime.
    let patch = json!({"metadata": {"resourceVersion": secret.meta.resource_version}, "data": {"token": BASE64_STANDARD.encode(token)}});
    hub.patch(&secrets, &key, "", &patch).await.map(drop)
}
