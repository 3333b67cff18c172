//! Watches the objects that a query found. A broken watch resumes from its last resource version, and does not hold up
//! the watches of other clusters.

use std::time::Duration;

use convoy_runtime::{Client, Error};
use http::header::ACCEPT;
use http::{HeaderValue, Method, Response};
use http_body_util::BodyExt;
use serde_json::Value;

use crate::get::cluster_client::{Answer, with_query};
use crate::get::query::as_list;
use crate::get::{ClusterClient, Found, Query, text};

const RETRY_DELAY: Duration = Duration::from_secs(1);
/// A member that hangs behind the hub looks like one where nothing changes. So its server is asked to end each watch
/// after a while, and a watch that stays silent for longer is broken.
const WATCH_SECONDS: &str = "45";
const LONGEST_SILENCE: Duration = Duration::from_mins(1);

pub enum Notice {
    /// `ADDED`, `MODIFIED` or `DELETED`, with a body shaped as that of [`Found`].
    Change(String, Value),
    Warning(String),
}

impl Query {
    /// Returns only when `report` gives false, or the server refuses the watch for good.
    pub async fn watch(
        &self,
        server: &ClusterClient,
        found: &Found,
        report: impl Fn(Notice) -> bool,
    ) -> Result<(), crate::get::Error> {
        let mut version = text(&found.body["metadata"]["resourceVersion"]).to_owned();
        let mut last_failure = None;
        loop {
            let before = version.clone();
            let failure = match self.follow(server, found, &mut version, &report).await {
                Ok(true) => None,
                Ok(false) => return Ok(()),
                Err(error) if error.code() == Some(410) => {
                    version.clear();
                    Some("changes were missed, so its objects are listed again".to_owned())
                }
                // Give up on a refusal, unless the previous attempt failed too: a server that has just restarted
                // refuses everyone until it has loaded its RBAC roles.
                Err(error) if matches!(error.code(), Some(400..=405)) && last_failure.is_none() => {
                    return Err(server.failed(format!("watch {}", found.resource.plural))(error));
                }
                Err(error) => Some(format!("{error}; trying again")),
            };
            if (failure != last_failure || version != before)
                && let Some(failure) = &failure
            {
                report(Notice::Warning(format!("{server}: {failure}")));
            }
            last_failure = failure;
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }

    /// Runs one watch request until it ends. Returns whether the caller wants more events.
    async fn follow(
        &self,
        server: &ClusterClient,
        found: &Found,
        version: &mut String,
        report: &impl Fn(Notice) -> bool,
    ) -> Answer<bool> {
        let fields = self.fields_with(found.name.as_deref());
        let watching = [
            ("watch", "true"),
            ("timeoutSeconds", WATCH_SECONDS),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", version),
        ];
        let path = with_query(
            &found.resource.collection(&self.namespace),
            &[&self.parameters(&fields)[..], &watching].concat(),
        );
        let mut request = Client::request(Method::GET, &format!("{}{path}", server.prefix), &Value::Null)?;
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static(self.accept()));
        let (head, mut body) = server.client.open_stream(request).await?.into_parts();
        let mut pending = Vec::new();
        while let Some(frame) =
            tokio::time::timeout(LONGEST_SILENCE, body.frame()).await.or(Err(Error::Timeout(LONGEST_SILENCE)))?
        {
            let frame = frame.map_err(|_| Error::Transport("the connection broke".into()))?;
            pending.extend_from_slice(&frame.into_data().unwrap_or_default());
            while head.status.is_success()
                && let Some(end) = pending.iter().position(|&byte| byte == b'\n')
            {
                let event: Value = serde_json::from_slice(pending.drain(..=end).as_slice())?;
                let kind = text(&event["type"]);
                let object = event["object"].clone();
                if kind == "ERROR" {
                    return Err(Error::Api(serde_json::from_value(object)?));
                }
                text(&object["metadata"]["resourceVersion"]).clone_into(version);
                if kind != "BOOKMARK" && !report(Notice::Change(kind.to_owned(), as_list(object, &found.resource))) {
                    return Ok(false);
                }
            }
        }
        Client::successful(Response::from_parts(head, pending.into())).map(|_| true)
    }
}
