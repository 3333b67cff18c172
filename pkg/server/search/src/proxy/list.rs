//! Lists across clusters, one member after another. The `continue` token names the member in which the last page
//! stopped, and holds that member's own token.

use std::collections::VecDeque;

use axum::Json;
use axum::response::{IntoResponse, Response};
use convoy_member_client::Failure;
use convoy_runtime::Error;
use futures::future::join_all;
use kube::core::ListMeta;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::{Fanout, Source, expired};
use crate::bad_request;
use crate::cluster_marks::{Versions, decode, encode, is_table, mark, version_in};
use convoy_member_client::cluster_errors::ClusterErrors;

/// How many members are listed concurrently for a page that has a limit. The first member alone may fill the page, so
/// asking all of them would waste requests.
const MAX_CONCURRENT_LISTS: usize = 16;

/// A list or a Table. Items are kept as JSON text, which takes a fraction of the memory of parsed values.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Page {
    api_version: String,
    kind: String,
    metadata: ListMeta,
    #[serde(skip_serializing_if = "Option::is_none")]
    column_definitions: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    items: Option<Vec<Box<RawValue>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rows: Option<Vec<Box<RawValue>>>,
}

impl Page {
    fn entries(&mut self) -> &mut Vec<Box<RawValue>> {
        if is_table(&self.api_version, &self.kind) { &mut self.rows } else { &mut self.items }.get_or_insert_default()
    }

    fn mark(mut self, cluster: &str) -> Result<Self, Error> {
        let pointer = if is_table(&self.api_version, &self.kind) { "/object" } else { "" };
        for entry in self.entries() {
            let mut value: Value = serde_json::from_str(entry.get())?;
            if let Some(object) = value.pointer_mut(pointer) {
                mark(object, cluster, &|own| version_in(cluster, own));
            }
            *entry = to_raw_value(&value)?;
        }
        Ok(self)
    }
}

/// The contents of a `continue` token.
#[derive(Default, Deserialize, Serialize)]
struct Position {
    rv: String,
    cluster: String,
    #[serde(rename = "continue")]
    token: String,
    /// The list's `apiVersion` and `kind`, needed to build a later page for which no member answers.
    shape: [String; 2],
}

/// The state of one page while it is being filled from the members.
struct Merge<'a> {
    fanout: &'a Fanout,
    cluster_errors: &'a mut ClusterErrors,
    /// The sources that have not been read to the end. The first is continued from `token`.
    unread: VecDeque<Source>,
    token: String,
    given: Versions,
    seen: Versions,
    merged: Option<Page>,
}

impl Fanout {
    pub(super) async fn list(&self, cluster_errors: &mut ClusterErrors) -> Result<Response, Failure> {
        let query = &self.target.query;
        let sources = self.sources().await?;
        let is_first = query.get("continue").is_empty();
        let start = if is_first { Some(Position::default()) } else { decode(query.get("continue")) };
        let start = start.ok_or_else(|| bad_request("continue: is not from a list across clusters"))?;
        let given = if is_first { self.given_versions(&sources)? } else { Versions::new() };
        let unread: VecDeque<_> = sources.into_iter().filter(|source| source.id >= start.cluster).collect();
        let token = if unread.front().is_some_and(|it| it.id == start.cluster) { start.token } else { String::new() };
        let seen = decode(&start.rv).unwrap_or_default();
        let mut merge = Merge { fanout: self, cluster_errors, unread, token, given, seen, merged: None };
        merge.fill(query.bound("limit")?).await?;
        if is_first {
            // Informers watch from the resource version of the first page, so it must include every member. List one
            // item from each member that the page did not reach, to learn that member's version.
            let unseen = merge.unread.iter().filter(|source| !merge.seen.contains_key(&source.id)).cloned().collect();
            merge.fetch(unseen, Some(1), "").await?;
        }

        let Merge { cluster_errors, unread, token, seen, merged, .. } = merge;
        if is_first && merged.is_none() {
            self.accept_silence(cluster_errors)?;
        }
        let registered = if is_first { self.registered.as_ref() } else { None };
        let [api_version, kind] =
            registered.map_or(start.shape, |it| [it.api_version.clone(), format!("{}List", it.kind)]);
        let mut page = merged.unwrap_or(Page { api_version, kind, ..Page::default() });
        page.entries();
        let rv = encode(&seen);
        let shape = [page.api_version.clone(), page.kind.clone()];
        let next = unread.front().map(|next| Position { rv: rv.clone(), cluster: next.id.clone(), token, shape });
        page.metadata =
            ListMeta { resource_version: Some(rv), continue_: next.as_ref().map(encode), ..ListMeta::default() };
        Ok(Json(page).into_response())
    }
}

impl Merge<'_> {
    async fn fill(&mut self, limit: Option<usize>) -> Result<(), Failure> {
        let mut remaining = limit;
        let mut is_alone = !self.token.is_empty();
        while remaining != Some(0) && !self.unread.is_empty() {
            let width =
                if std::mem::take(&mut is_alone) { 1 } else { limit.map_or(usize::MAX, |_| MAX_CONCURRENT_LISTS) };
            let asked = self.unread.iter().take(width).cloned().collect();
            let token = std::mem::take(&mut self.token);
            for (position, mut page) in self.fetch(asked, remaining, &token).await?.into_iter().enumerate() {
                let count = page.entries().len();
                // This member's items do not fit in the rest of the page. Only the member can issue a token for a
                // shorter page, so ask it again, alone, with a lower limit.
                is_alone = position > 0 && remaining.is_some_and(|remaining| count > remaining);
                if is_alone {
                    break;
                }
                remaining = remaining.map(|remaining| remaining.saturating_sub(count));
                self.token = page.metadata.continue_.take().unwrap_or_default();
                match &mut self.merged {
                    Some(merged) => merged.entries().append(page.entries()),
                    None => self.merged = Some(page),
                }
                if !self.token.is_empty() {
                    return Ok(());
                }
                self.unread.pop_front();
            }
        }
        Ok(())
    }

    /// Lists `sources` concurrently, and returns the pages of those that answer. A source that fails is removed from
    /// `unread`.
    async fn fetch(&mut self, sources: Vec<Source>, limit: Option<usize>, token: &str) -> Result<Vec<Page>, Failure> {
        let (fanout, given) = (self.fanout, &self.given);
        let answers = join_all(sources.iter().map(|source| async move {
            let mut query = fanout.query_at(given.get(&source.id));
            query.set("limit", &limit.map(|limit| limit.to_string()).unwrap_or_default());
            query.set("continue", token);
            fanout.get::<Page>(source, &query).await?.mark(&source.cluster)
        }));
        let mut pages = Vec::new();
        for (source, answer) in sources.iter().zip(answers.await) {
            if answer.as_ref().is_err_and(|error| error.code() == Some(410)) {
                return Err(expired(format!("cluster {} no longer has that version", source.cluster)));
            }
            if let Some(page) = self.cluster_errors.note(&source.cluster, answer) {
                self.seen.insert(source.id.clone(), page.metadata.resource_version.clone().unwrap_or_default());
                pages.push(page);
            } else {
                // Forget the member's resource version, so that a watch from this list starts by sending all of that
                // member's objects.
                self.seen.remove(&source.id);
                self.unread.retain(|other| other.id != source.id);
            }
        }
        Ok(pages)
    }
}
