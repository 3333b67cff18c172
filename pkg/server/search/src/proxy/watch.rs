//! Merges one watch per member. Each event's resource version holds every member's, so a client can resume from it.
//!
//! A member that fails is tried again for as long as the watch lasts, and holds up no other.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use backon::{BackoffBuilder, ExponentialBuilder};
use convoy_member_client::Failure;
use convoy_runtime::{Client, Error};
use futures::future::join_all;
use futures::stream::{self, BoxStream, SelectAll};
use futures::{StreamExt, TryStreamExt};
use http::header::CONTENT_TYPE;
use http_body_util::{BodyDataStream, BodyExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::{Fanout, Source, expired};
use crate::bad_request;
use crate::cluster_marks::{Versions, encode, mark};
use crate::registries::TICK;
use convoy_member_client::cluster_errors::{ClusterErrors, ask};

/// After this the client must ask again, and so be authorised again.
const LONGEST: Duration = Duration::from_mins(30);
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(8);
const BACKOFF: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(FIRST_BACKOFF).with_max_delay(MAX_BACKOFF).without_max_times();
/// Several times the largest object that etcd takes by default.
const MAX_EVENT_BYTES: usize = 32 << 20;
const CHANGED: &str = "a cluster or namespace is no longer among those watched";

#[derive(Deserialize, Serialize)]
struct Event {
    #[serde(rename = "type")]
    kind: String,
    object: Value,
}

impl Event {
    fn expired(cause: impl std::fmt::Display) -> Self {
        let message = expired(cause).1;
        let object = json!({
            "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 410, "reason": "Expired", "message": message,
        });
        Self { kind: "ERROR".into(), object }
    }

    fn version(&self) -> Option<String> {
        self.object["metadata"]["resourceVersion"].as_str().map(str::to_owned)
    }
}

/// Ends when the connection does.
type Events = BoxStream<'static, Event>;

impl Fanout {
    pub(super) async fn watch(self, cluster_errors: &mut ClusterErrors) -> Result<Response, Failure> {
        if self.target.query.is_on("sendInitialEvents") {
            // An informer that is refused this falls back by itself.
            return Err(bad_request("sendInitialEvents: is not supported across clusters; list, then watch"));
        }
        let asked = self.target.query.bound("timeoutSeconds")?.map(|seconds| Duration::from_secs(seconds as u64));
        let sources = self.sources().await?;
        let versions = self.given_versions(&sources)?;
        if !versions.keys().all(|id| sources.iter().any(|source| source.id == *id)) {
            return Err(expired(CHANGED));
        }
        let answers = join_all(sources.iter().map(|source| self.open(source, versions.get(&source.id)))).await;
        let opened: Vec<_> =
            sources.iter().zip(answers).map(|(it, answer)| cluster_errors.note(&it.cluster, answer)).collect();
        if opened.iter().all(Option::is_none) {
            self.accept_silence(cluster_errors)?;
        }
        let (streams, followed) = (SelectAll::new(), BTreeSet::new());
        let mut merge = Merge { fanout: Arc::new(self), streams, followed, versions, recheck: Instant::now() + TICK };
        for (source, events) in sources.into_iter().zip(opened) {
            merge.follow(source, events);
        }
        let lines = stream::unfold(Some(merge), |merge| async {
            let mut merge = merge?;
            let event = merge.next().await;
            let line = serde_json::to_string(&event).ok()? + "\n";
            Some((Ok::<_, Infallible>(line), (event.kind != "ERROR").then_some(merge)))
        });
        let lines = lines.take_until(sleep(asked.map_or(LONGEST, |asked| asked.min(LONGEST))));
        Ok(([(CONTENT_TYPE, "application/json")], Body::from_stream(lines)).into_response())
    }

    async fn open(&self, source: &Source, version: Option<&String>) -> Result<Events, Error> {
        // With no version a watch waits for the latest revision, of which an old etcd never tells a quiet kind.
        let mut query = self.query_at(version.or(Some(&"0".to_owned())));
        // They keep a quiet member's version recent enough to reconnect from.
        query.set("allowWatchBookmarks", "true");
        query.set("timeoutSeconds", &LONGEST.as_secs().to_string());
        let request = self.request(source, &query)?;
        let open = |client: Client| async move {
            let (head, body) = client.open_stream(request).await?.into_parts();
            if !head.status.is_success() {
                let body = body.collect().await.map_err(|error| Error::transport(&error))?;
                return Err(Error::from_response(head.status, &body.to_bytes()));
            }
            let bytes = StreamReader::new(BodyDataStream::new(body).map_err(std::io::Error::other));
            let lines = FramedRead::new(bytes, LinesCodec::new_with_max_length(MAX_EVENT_BYTES));
            let parse = |line: &str| serde_json::from_str(line).ok();
            Ok(lines.scan((), move |(), line| std::future::ready(line.ok().as_deref().and_then(parse))).boxed())
        };
        match ask(&self.registries.member_clients, &source.cluster, Some(&self.caller), open).await {
            Err(error) if error.code() == Some(410) => Ok(stream::iter([Event::expired(error)]).boxed()),
            opened => opened,
        }
    }
}

struct Merge {
    fanout: Arc<Fanout>,
    streams: SelectAll<BoxStream<'static, (Source, Event)>>,
    followed: BTreeSet<String>,
    versions: Versions,
    recheck: Instant,
}

impl Merge {
    fn follow(&mut self, source: Source, events: Option<Events>) {
        self.followed.insert(source.id.clone());
        let state = (self.fanout.clone(), self.versions.get(&source.id).cloned(), source, events);
        let endless = stream::unfold(state, |(fanout, version, source, mut events)| async move {
            let mut backoff = BACKOFF.build();
            loop {
                if let Some(open) = &mut events
                    && let Some(event) = open.next().await
                {
                    let version = event.version().or(version);
                    return Some(((source.clone(), event), (fanout, version, source, events)));
                }
                sleep(backoff.next().unwrap_or(MAX_BACKOFF)).await;
                events = fanout.open(&source, version.as_ref()).await.ok();
            }
        });
        self.streams.push(endless.boxed());
    }

    async fn next(&mut self) -> Event {
        loop {
            tokio::select! {
                Some((source, mut event)) = self.streams.next() => {
                    if event.kind == "ERROR" {
                        return event;
                    }
                    self.versions.extend(event.version().map(|version| (source.id, version)));
                    if event.kind != "BOOKMARK" || self.fanout.target.query.is_on("allowWatchBookmarks") {
                        mark(&mut event.object, &source.cluster, &|_| encode(&self.versions));
                        return event;
                    }
                }
                () = sleep_until(self.recheck) => {
                    self.recheck = Instant::now() + TICK;
                    let Ok(sources) = self.fanout.sources().await else { continue };
                    let (kept, new): (Vec<_>, _) = sources.into_iter().partition(|it| self.followed.contains(&it.id));
                    // Only a new list tells the client which objects went with it.
                    if kept.len() < self.followed.len() {
                        return Event::expired(CHANGED);
                    }
                    for source in new {
                        self.follow(source, None);
                    }
                }
            }
        }
    }
}
