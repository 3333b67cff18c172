//! Checks of the certificates that a hub's administrator can read.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use convoy_api::keys;
use convoy_pki::Facts;
use convoy_runtime::{Client, Error, escape};
use jiff::Timestamp;
use serde_json::Value;

use crate::doctor::{HUB_DOWN, Problems, text};

/// A certificate with less than this share of its lifetime left is reported. Automatic renewal happens earlier than
/// that.
const NEAR_END: f64 = 0.15;

pub(crate) fn decoded(base64: &str) -> String {
    String::from_utf8_lossy(&BASE64_STANDARD.decode(base64).unwrap_or_default()).into()
}

fn judge(what: &str, pem: &str, fix: &str, now: Timestamp, problems: &mut Problems) {
    let Ok(Facts { expires, lifetime, .. }) = Facts::of(pem) else { return };
    if expires <= now {
        problems.fault(format!("{what} expired at {expires}"), fix);
    } else if expires.duration_since(now).as_secs_f64() < NEAR_END * lifetime.as_secs_f64() {
        problems.warning(format!("{what} expires at {expires}"), fix);
    }
}

pub(crate) fn of_kubeconfig(config: &kube::Config, problems: &mut Problems) {
    let login = &config.auth_info;
    let fix = "get a new kubeconfig, such as that in the host's Secret NAME-admin-config";
    let in_file = || std::fs::read_to_string(login.client_certificate.as_ref()?).ok();
    let pem = login.client_certificate_data.as_deref().map(decoded).or_else(in_file).unwrap_or_default();
    judge("your kubeconfig's certificate", &pem, fix, Timestamp::now(), problems);
}

pub(crate) async fn all(hub: &Client, config: &kube::Config, problems: &mut Problems) -> Result<(), Error> {
    of_kubeconfig(config, problems);
    let entry = async |namespace: &str, name: &str, key: &str| {
        let secret =
            hub.find::<Value>(&format!("/api/v1/namespaces/{}/secrets/{}", escape(namespace), escape(name))).await?;
        Ok::<_, Error>(decoded(text(&secret.unwrap_or_default()["data"][key])))
    };
    let now = Timestamp::now();
    let own = entry(keys::SYSTEM_NAMESPACE, "convoy-hub-authority", "tls.crt").await?;
    judge("the authority of the webhooks", &own, HUB_DOWN, now, problems);
    let shared =
        hub.find::<Value>("/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication").await?;
    for (key, what) in
        [("client-ca-file", "the hub's authority"), ("requestheader-client-ca-file", "the front proxy's authority")]
    {
        let pem = text(&shared.as_ref().unwrap_or_default()["data"][key]);
        judge(what, pem, "renew it with the same key, and restart the hub's API server", now, problems);
    }
    for cluster in crate::doctor::hub::clusters(hub).await?.iter().filter(|it| it["spec"]["secretRef"].is_object()) {
        let name = text(&cluster["metadata"]["name"]);
        let secret = &cluster["spec"]["secretRef"];
        let pem = entry(text(&secret["namespace"]), text(&secret["name"]), "caBundle").await?;
        let fix = "renew it, and give the hub the new one with `convoyctl rotate CLUSTER --cluster-kubeconfig FILE`";
        judge(&format!("the authority of {name}"), &pem, fix, now, problems);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::doctor::Level;

    #[test]
    fn a_certificate_is_reported_late_in_its_life() {
        let day = Duration::from_hours(24);
        let authority = convoy_pki::Authority::generate("ca", 100 * day).unwrap();
        for (days, expected) in [(80, None), (90, Some(Level::Warning)), (101, Some(Level::Fault))] {
            let mut problems = Problems::default();
            judge("it", &authority.credential().cert_pem, "", Timestamp::now() + days * day, &mut problems);
            assert_eq!(problems.0.first().map(|(level, ..)| *level), expected);
        }
    }
}
