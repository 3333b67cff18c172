//! Keeps a store current: a paged list, then a watch, and a new list after any failure.
//!
//! kube's watcher hides the list's resource version and the bookmarks, which merging with own writes needs.

use std::collections::HashSet;
use std::fmt::Write;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use convoy_api::{Metadata, RawJson};
use futures::{StreamExt, TryStreamExt};
use http::Method;
use http_body_util::{BodyDataStream, BodyExt};
use prometheus::IntCounterVec;
use serde::Deserialize;
use serde_json::Value;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::state::Contents;
use super::{Cached, Store, Unreadable};
use crate::resource::escape;
use crate::{Client, Error, Key, RawObject, Resource, Task, metrics};

static LISTS: LazyLock<IntCounterVec> =
    LazyLock::new(|| metrics::counter("convoy_cache_lists_total", "Full lists that caches made", &["result"]));

const PAGE: u32 = 500;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A watch that lasted this long was healthy, and the pause starts over.
const HEALTHY_AFTER: Duration = Duration::from_secs(30);
/// Several times the largest object that etcd takes by default.
const MAX_EVENT_BYTES: usize = 32 << 20;

#[derive(Deserialize)]
struct Page {
    metadata: kube::core::ListMeta,
    items: Option<Vec<RawJson>>,
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: String,
    object: RawJson,
}

impl<T: Cached> Store<T> {
    /// Keeps the store current for as long as the task is held.
    pub fn watch(self: &Arc<Self>) -> Task {
        let store = self.clone();
        Task::spawn(async move {
            futures::future::join_all((0..store.resources.len()).map(|feed| store.follow(feed))).await;
        })
    }

    pub(super) fn contents(raw: &RawObject, resource: &Resource) -> Contents<T> {
        T::decode(raw, resource).map(Arc::new).map_err(|error| {
            let error = if let Error::Decode(cause) = error { cause } else { error.to_string() };
            tracing::warn!(kind = resource.kind, key = %Key::of(&raw.meta), error, "cannot read an object");
            Arc::new(Unreadable { meta: raw.meta.clone(), error })
        })
    }

    async fn follow(&self, feed: usize) {
        let (kind, mut pause) = (&self.resources[feed].kind, FIRST_PAUSE);
        loop {
            let started = Instant::now();
            let listed = self.list(feed).await;
            LISTS.with_label_values(&[metrics::outcome(&listed)]).inc();
            let error = match listed {
                Ok(version) => self.stream_until_failure(feed, version).await,
                Err(error) => error,
            };
            if error.code() == Some(410) {
                tracing::debug!(kind, "the watch expired");
            } else {
                tracing::warn!(kind, %error, "the watch failed, and will start again");
            }
            pause = if started.elapsed() > HEALTHY_AFTER { FIRST_PAUSE } else { (pause * 2).min(LONGEST_PAUSE) };
            tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        }
    }

    fn query(&self, resource: &Resource, parameters: std::fmt::Arguments<'_>) -> String {
        let mut path = format!("{}?{parameters}", resource.collection(""));
        if let Some((key, value)) = self.label {
            let _ = write!(path, "&labelSelector={}%3D{}", escape(key), escape(value));
        }
        path
    }

    async fn list(&self, feed: usize) -> Result<u64, Error> {
        let resource = &self.resources[feed];
        let (mut listed, mut token) = (HashSet::new(), String::new());
        loop {
            let path = self.query(resource, format_args!("limit={PAGE}&continue={}", escape(&token)));
            let page: Page = self.client.get_path(&path).await?;
            let version = page.metadata.resource_version.and_then(|version| version.parse().ok());
            let version = version.ok_or_else(|| Error::Decode("the list has no numeric resource version".into()))?;
            if token.is_empty() {
                self.state.begin_list(feed, version);
            }
            for item in page.items.unwrap_or_default() {
                let raw = RawObject::new(item)?;
                let key = Key::of(&raw.meta);
                self.state.listed(&key, raw.meta.version(), || Self::contents(&raw, resource));
                listed.insert(key);
            }
            token = page.metadata.continue_.unwrap_or_default();
            if token.is_empty() {
                self.state.end_list(feed, version, &listed);
                return Ok(version);
            }
        }
    }

    async fn stream_until_failure(&self, feed: usize, mut version: u64) -> Error {
        loop {
            // Spread out, so that the watches of a fleet do not all reconnect together.
            let seconds = fastrand::u64(300..600);
            let limit = Duration::from_secs(seconds + 30);
            let streamed = tokio::time::timeout(limit, self.stream(feed, &mut version, seconds)).await;
            if let Err(error) = streamed.unwrap_or(Err(Error::Timeout(limit))) {
                return error;
            }
            // A server that is shutting down ends each watch at once.
            tokio::time::sleep(FIRST_PAUSE).await;
        }
    }

    async fn stream(&self, feed: usize, version: &mut u64, seconds: u64) -> Result<(), Error> {
        let resource = &self.resources[feed];
        let path = self.query(
            resource,
            format_args!("watch=true&allowWatchBookmarks=true&resourceVersion={version}&timeoutSeconds={seconds}"),
        );
        let (head, body) =
            self.client.open_stream(Client::request(Method::GET, &path, &Value::Null)?).await?.into_parts();
        if !head.status.is_success() {
            let body = body.collect().await.map_err(|error| Error::transport(&error))?;
            return Err(Error::from_response(head.status, &body.to_bytes()));
        }
        let bytes = StreamReader::new(BodyDataStream::new(body).map_err(std::io::Error::other));
        let mut lines = FramedRead::new(bytes, LinesCodec::new_with_max_length(MAX_EVENT_BYTES));
        while let Some(line) = lines.next().await {
            let event: Event = serde_json::from_str(&line.map_err(|error| Error::transport(&error))?)?;
            if event.kind == "ERROR" {
                return Err(Error::Api(serde_json::from_str(event.object.text())?));
            }
            let raw = RawObject::new(event.object)?;
            *version = raw.meta.version();
            if event.kind != "BOOKMARK" {
                let decode = || (event.kind != "DELETED").then(|| Self::contents(&raw, resource));
                self.state.watched(&Key::of(&raw.meta), *version, decode);
            }
        }
        Ok(())
    }
}
