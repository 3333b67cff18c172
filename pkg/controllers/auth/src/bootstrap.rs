//! The RBAC permissions that an agent has before it has a certificate: to read the hub's CA, and to request a
//! certificate.

use convoy_api::keys;
use convoy_runtime::{Client, Error};
use serde_json::json;

use crate::roles::{grant, rule, subject};

pub const CERTIFICATES: &str = "certificates.k8s.io";
pub const REQUESTS: &str = "certificatesigningrequests";

pub async fn allow_bootstrapping(hub: &Client) -> Result<(), Error> {
    let labels = json!({"karmada.io/bootstrapping": "rbac-defaults"});
    let named = |name: &str| json!({"name": format!("convoy:{name}"), "labels": labels});
    let mut public = named("cluster-info");
    public["namespace"] = "kube-public".into();
    let read = vec![rule("", &["configmaps"], &["get"], &["cluster-info"])];
    grant(hub, &public, subject("User", "system:anonymous"), read).await?;

    let approvable = |kind: &str| rule(CERTIFICATES, &[&format!("{REQUESTS}/{kind}")], &["create"], &[]);
    let ask = vec![rule(CERTIFICATES, &[REQUESTS], &["create", "get"], &[]), approvable("clusteragent")];
    grant(hub, &named("agent-bootstrap"), subject("Group", keys::BOOTSTRAP_GROUP), ask).await?;
    grant(hub, &named("agent-renewal"), subject("Group", keys::AGENT_GROUP), vec![approvable("selfclusteragent")]).await
}
