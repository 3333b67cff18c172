//! Says what to do about a command that has failed, if its server or its login is the cause.

use std::time::Duration;

use kube::Config;

use crate::{client, describe, is_status};

/// The user has waited for one failure already.
const PATIENCE: Duration = Duration::from_secs(5);

/// The server's address without user information, which may hold a password.
pub fn endpoint(config: &Config) -> String {
    let url = &config.cluster_url;
    let host = url.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default();
    let scheme = url.scheme_str().map(|scheme| format!("{scheme}://")).unwrap_or_default();
    format!("{scheme}{host}{}", url.path().trim_end_matches('/'))
}

/// Asks the server once more, since `failure` may have come from any of a command's requests, or from a member.
pub async fn advice(config: &Config, failure: &str) -> Option<String> {
    let ask = async { client(config.clone(), PATIENCE)?.list_core_api_versions().await };
    let Some(error) = ask.await.err().filter(|error| !is_status(error, 403)) else {
        return if failure.contains("is forbidden: User") {
            Some(
                "Ask an administrator for that permission, or use another login. A Tenant's users need --namespace."
                    .into(),
            )
        } else {
            let is_hub_down =
                ["service unavailable", "unable to handle the request", "503"].iter().any(|it| failure.contains(it));
            is_hub_down.then(|| "It answers, but a service behind it does not. `convoyctl doctor` says which.".into())
        };
    };
    let why = describe(&error);
    Some(match error {
        _ if is_status(&error, 401) => {
            "It rejects your credentials. Log in again, or get a new token or certificate.".into()
        }
        kube::Error::Auth(_) => format!("Check the user in that kubeconfig: {why}."),
        _ if why.contains("certificate") => {
            format!(
                "The secure connection fails: {why}. Get a kubeconfig with the server's present certificate authority."
            )
        }
        _ => format!(
            "It cannot be reached: {why}. See that it runs and that you can reach it, or pass another --kubeconfig."
        ),
    })
}
