//! Answers one search from the cache, in the order of cluster, namespace and name.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::response::{IntoResponse, Response};
use convoy_member_client::{Caller, Failure};
use convoy_runtime::{Error, Resource};
use futures::future::join_all;
use http::{StatusCode, Uri};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::filter::Filter;
use super::{Cache, Entry, State};
use crate::Search;
use crate::cluster_marks::{decode, encode, mark};
use crate::coverage::Place;
use crate::target::Target;
use convoy_member_client::cluster_errors::ClusterErrors;

/// How long a search waits for a feed that is still loading. Without the wait, a search made just after a registry is
/// created would be partial. It still may be, if the kind has many objects.
const LOAD_TIMEOUT: Duration = Duration::from_secs(3);
const LOAD_POLL: Duration = Duration::from_millis(50);

/// The cluster, namespace and name of the last item of a page.
type Position = [String; 3];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct List {
    api_version: String,
    kind: String,
    metadata: Value,
    items: Vec<Box<RawValue>>,
}

struct Question {
    target: Target,
    filter: Filter,
    limit: usize,
    after: Position,
}

impl Question {
    fn parse(uri: &Uri) -> Result<Self, String> {
        let target = Target::parse(uri).map_err(|failure| failure.1)?;
        let target = target.ok_or("the path must name a resource, as search/cache/api/v1/pods does")?;
        let limit = target.query.bound("limit").map_err(|failure| failure.1)?.unwrap_or(usize::MAX);
        let after = match target.query.get("continue") {
            "" => Position::default(),
            token => decode(token).ok_or("continue: is not from a search of the cache")?,
        };
        Ok(Self { filter: Filter::of(&target)?, target, limit, after })
    }
}

pub async fn answer(
    search: &Search,
    caller: &Caller,
    uri: &Uri,
    cluster_errors: &mut ClusterErrors,
) -> Result<Response, Failure> {
    let question = &match Question::parse(uri) {
        Ok(question) => question,
        Err(message) => return Ok(refusal(&message)),
    };
    let target = &question.target;
    let coverage = search.registries.coverage().await?;
    let resource = search.kinds.find(target, &coverage, cluster_errors).await?;
    let kind = resource.as_ref().map(Resource::gvk).unwrap_or_default();
    let mut searches = Vec::new();
    for (place, namespaces) in coverage.iter().filter(|(it, _)| it.kind == kind && it.cluster >= question.after[0]) {
        let parts = resource.as_ref().map(|it| namespaces.parts(it, &target.key.namespace)).unwrap_or_default();
        if !parts.is_empty() {
            searches.push(async move { (&place.cluster, search.cache.search(place, &parts, caller, question).await) });
        }
    }
    let mut found = Vec::new();
    for (cluster, entries) in join_all(searches).await {
        found.extend(cluster_errors.note(cluster, entries).into_iter().flatten().map(|entry| (cluster.clone(), entry)));
    }
    let last = if found.len() > question.limit { found.get(question.limit - 1) } else { None };
    let next = last.map(|(cluster, entry)| encode(&[cluster, &entry.key.namespace, &entry.key.name]));
    let metadata = next.map_or(json!({}), |next| json!({"continue": next}));
    found.truncate(question.limit);
    let (api_version, kind) = (target.api_version.clone(), format!("{}List", kind.kind));
    // Decompressing a whole fleet's objects takes long enough to delay other requests, so do it off the async threads.
    let render = move || Json(List { api_version, kind, metadata, items: items(&found) }).into_response();
    tokio::task::spawn_blocking(render)
        .await
        .map_err(|error| Failure(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}

impl Cache {
    async fn search(
        &self,
        place: &Place,
        namespaces: &[String],
        caller: &Caller,
        question: &Question,
    ) -> Result<Vec<Arc<Entry>>, Error> {
        let started = Instant::now();
        let mut entries = loop {
            match self.state(place).await {
                State::Held(holding) if holding.covers(namespaces) => {
                    break holding.entries(namespaces);
                }
                State::Unserved => return Ok(Vec::new()),
                State::Failed(cause) => return Err(Error::Blocked(cause)),
                _ if started.elapsed() < LOAD_TIMEOUT => tokio::time::sleep(LOAD_POLL).await,
                _ => return Err(Error::Blocked("its objects are still being loaded".into())),
            }
        };
        entries.retain(|entry| {
            [&place.cluster, &entry.key.namespace, &entry.key.name] > question.after.each_ref()
                && question.filter.passes(&entry.key, &entry.labels)
        });
        self.access_reviews
            .permitted(&self.registries.member_clients, &place.cluster, caller, &question.target, entries)
            .await
    }
}

fn items(found: &[(String, Arc<Entry>)]) -> Vec<Box<RawValue>> {
    let objects = found.iter().filter_map(|(cluster, entry)| {
        let mut object = entry.object();
        mark(&mut object, cluster, &str::to_owned);
        to_raw_value(&object).ok()
    });
    objects.collect()
}

/// A 400 response. Its body is a Status, for kubectl, with the extra field `error` that Karmada's clients read.
fn refusal(message: &str) -> Response {
    let status = json!({
        "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 400, "reason": "BadRequest",
        "message": message, "error": message,
    });
    (StatusCode::BAD_REQUEST, Json(status)).into_response()
}
