//! Asks a member, with SubjectAccessReviews, what a caller may list there. The cache is filled with Convoy's own RBAC
//! permissions, so without this check a search would show objects that the caller may not read.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use convoy_api::split_api_version;
use convoy_member_client::{Caller, MemberClients};
use convoy_runtime::{Client, Error, Key, Resource};
use dashmap::DashMap;
use futures::future::try_join_all;
use http::HeaderValue;
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use serde_json::{Value, json};

use super::Entry;
use crate::target::Target;
use convoy_member_client::cluster_errors::ask;

/// How long the result of a review is reused: long enough for the pages of one search. A revoked permission keeps
/// working for at most this long.
const REVIEW_TTL: Duration = Duration::from_secs(3);

/// The results of recent SubjectAccessReviews, by cluster and review.
#[derive(Default)]
pub struct AccessReviews(DashMap<[String; 2], (bool, Instant)>);

impl AccessReviews {
    pub fn forget_old(&self) {
        self.0.retain(|_, (_, asked)| asked.elapsed() < REVIEW_TTL);
    }

    /// The entries that the caller may list. If the member cannot answer a review, the result is an error and no entry
    /// is shown.
    pub async fn permitted(
        &self,
        member_clients: &MemberClients,
        cluster: &str,
        caller: &Caller,
        target: &Target,
        mut entries: Vec<Arc<Entry>>,
    ) -> Result<Vec<Arc<Entry>>, Error> {
        let narrow = |client: Client| async move {
            let may_list = |namespace: &str| self.allows(&client, cluster, review(caller, target, namespace));
            if may_list(&target.key.namespace).await? {
                return Ok(entries);
            }
            let namespaces: BTreeSet<_> = entries.iter().map(|entry| entry.key.namespace.clone()).collect();
            let verdicts = try_join_all(namespaces.iter().map(|namespace| may_list(namespace))).await?;
            let allowed: BTreeSet<_> =
                namespaces.iter().zip(verdicts).filter_map(|(it, may)| may.then_some(it)).collect();
            entries.retain(|entry| allowed.contains(&entry.key.namespace));
            Ok(entries)
        };
        ask(member_clients, cluster, None, narrow).await
    }

    async fn allows(&self, client: &Client, cluster: &str, review: Value) -> Result<bool, Error> {
        let key = [cluster.to_owned(), review.to_string()];
        let asked = Instant::now();
        if let Some(known) = self.0.get(&key).filter(|known| known.1.elapsed() < REVIEW_TTL) {
            return Ok(known.0);
        }
        let answer = client.create(&Resource::of::<SubjectAccessReview>(), &Key::default(), &review).await?;
        let is_allowed = answer.decode::<Value>()?["status"]["allowed"] == true;
        self.0.insert(key, (is_allowed, asked));
        Ok(is_allowed)
    }
}

/// Builds the SubjectAccessReview. As with the proxy, the member is told the user and the groups, but no uid or extras.
fn review(caller: &Caller, target: &Target, namespace: &str) -> Value {
    let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
    let (group, version) = split_api_version(&target.api_version);
    let attributes = json!({
        "verb": "list", "group": group, "version": version, "resource": target.plural,
        "namespace": namespace, "name": target.key.name,
    });
    let groups: Vec<_> = caller.groups.iter().map(text).collect();
    json!({"spec": {"user": text(&caller.user), "groups": groups, "resourceAttributes": attributes}})
}
