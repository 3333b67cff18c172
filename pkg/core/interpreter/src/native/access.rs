//! ServiceAccount, its token Secrets, and ClusterRole: each member's controllers fill these in.

use serde_json::Value;

use super::Rules;
use super::fields::{keep, remove, text, unite};

pub const SERVICE_ACCOUNT: Rules = Rules { prune: prune_account, retain: retain_account, ..Rules::PLAIN };
pub const SECRET: Rules = Rules { prune: prune_token, retain: retain_token, ..Rules::PLAIN };
pub const CLUSTER_ROLE: Rules = Rules { retain: retain_aggregated_rules, ..Rules::PLAIN };

fn prune_account(account: &mut Value) {
    let generated = format!("{}-token-", text(&account["metadata"]["name"]));
    if let Some(Value::Array(secrets)) = account.get_mut("secrets") {
        secrets.retain(|secret| !text(&secret["name"]).starts_with(&generated));
    }
}

fn retain_account(desired: &mut Value, observed: &Value) {
    unite(desired, observed, "/secrets", &["name"]);
    unite(desired, observed, "/imagePullSecrets", &["name"]);
}

fn is_token(secret: &Value) -> bool {
    secret["type"] == "kubernetes.io/service-account-token"
}

fn prune_token(secret: &mut Value) {
    if is_token(secret) {
        remove(secret, "/metadata/annotations", &["kubernetes.io/service-account.uid"]);
        remove(secret, "", &["data"]);
    }
}

fn retain_token(desired: &mut Value, observed: &Value) {
    if is_token(desired) {
        keep(desired, observed, "/data");
    }
}

/// An aggregated ClusterRole's rules on the hub were gathered from the hub's own roles. The member's rules therefore
/// replace them, even if the member has none.
fn retain_aggregated_rules(desired: &mut Value, observed: &Value) {
    if desired["aggregationRule"].is_object() {
        desired["rules"] = observed["rules"].clone();
    }
}
