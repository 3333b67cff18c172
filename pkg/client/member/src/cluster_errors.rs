//! Sends requests to members without waiting long for an unreachable one, and reports to the caller which members are
//! missing from a result.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::response::{IntoResponse, Response};
use convoy_runtime::{Client, Error, Key};
use http::header::WARNING;
use http::{HeaderValue, Method};
use serde_json::Value;

use crate::{Caller, Listed, MemberClients};

/// A large list may be slow, so a slow request is not failed. Instead the member's `/version` is probed at this
/// interval, and the request fails only if a probe does.
const PROBE_INTERVAL: Duration = Duration::from_secs(2);
const PROBE_TIMEOUT: Duration = Duration::from_secs(4);
/// Keeps each Warning header short, since a response may need one for every member of a large fleet.
const MAX_CAUSE_CHARS: usize = 240;

pub async fn ready(member_clients: &MemberClients, name: &str) -> Result<Arc<Listed>, Error> {
    let clusters = member_clients.clusters().await.map_err(|failure| Error::Blocked(failure.1))?;
    let found = clusters.get(&Key::new("", name)).filter(|cluster| cluster.0.is_ready());
    found.ok_or_else(|| Error::Blocked("it is not Ready".into()))
}

/// Runs `work` with a client for a Ready member, and gives up if the member stops answering probes. The client
/// impersonates `caller`. With no caller, it has Convoy's own RBAC permissions.
pub async fn ask<T, F>(
    member_clients: &MemberClients,
    name: &str,
    caller: Option<&Caller>,
    work: impl FnOnce(Client) -> F,
) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let cluster = &ready(member_clients, name).await?.0;
    let client = if let Some(caller) = caller {
        member_clients.client_as(cluster, caller).await
    } else {
        member_clients.client(cluster).await
    }?;
    let until_silent = async {
        loop {
            tokio::time::sleep(PROBE_INTERVAL).await;
            client.send_now(Client::request(Method::GET, "/version", &Value::Null)?, PROBE_TIMEOUT).await?;
        }
    };
    tokio::select! {
        answer = work(client.clone()) => answer,
        silence = until_silent => silence,
    }
}

/// The errors of the members that did not answer or rejected a request, by cluster name.
#[derive(Default)]
pub struct ClusterErrors(BTreeMap<String, Error>);

impl ClusterErrors {
    /// Returns a member's answer, or records its error. "Not found" is not recorded, because a member that lacks the
    /// object or the kind leaves nothing missing from the result.
    pub fn note<T>(&mut self, cluster: &str, answer: Result<T, Error>) -> Option<T> {
        match answer {
            Ok(answer) => Some(answer),
            Err(error) => {
                if !error.is_not_found() {
                    self.0.insert(cluster.to_owned(), error);
                }
                None
            }
        }
    }

    pub fn errors(&self) -> impl Iterator<Item = &Error> {
        self.0.values()
    }

    pub fn warn(self, answer: impl IntoResponse) -> Response {
        let mut response = answer.into_response();
        for warning in self.0.iter().filter_map(|(cluster, error)| warning(cluster, error)) {
            response.headers_mut().append(WARNING, warning);
        }
        response
    }
}

fn warning(cluster: &str, error: &Error) -> Option<HeaderValue> {
    let cause = error.to_string();
    let cause = cause.chars().take(MAX_CAUSE_CHARS).map(|c| if c.is_ascii_graphic() { c } else { ' ' });
    let cause = cause.collect::<String>().replace('\\', r"\\").replace('"', r#"\""#);
    format!(r#"299 - "cluster {cluster} is left out: {cause}""#).try_into().ok()
}

#[cfg(test)]
mod tests {
    use http::StatusCode;

    use super::*;

    #[test]
    fn a_members_words_stay_inside_one_warning() {
        let mut cluster_errors = ClusterErrors::default();
        cluster_errors.note::<()>("east", Err(Error::Blocked("user \"a\\b\"\r\nSet-Cookie: ø".into())));
        cluster_errors.note::<()>("west", Err(Error::from_response(StatusCode::NOT_FOUND, b"")));
        let response = cluster_errors.warn(());
        let warnings: Vec<_> = response.headers().get_all(WARNING).iter().collect();
        assert_eq!(warnings, [r#"299 - "cluster east is left out: user \"a\\b\"  Set-Cookie:  ""#]);
    }
}
