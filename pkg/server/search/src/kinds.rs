//! Resolves the resource in a request's path to its kind, since registries name kinds and paths name plurals.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use convoy_member_client::{Failure, MemberClients};
use convoy_runtime::{Client, Error, Resource};
use dashmap::DashMap;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResource, APIResourceList};

use crate::coverage::Coverage;
use crate::target::{Target, escape_version};
use convoy_member_client::cluster_errors::{ClusterErrors, ask};

/// How long a resolved kind is reused. The kind of a plural changes only if a CRD is deleted and created again.
const DISCOVERY_TTL: Duration = Duration::from_mins(1);

pub struct Kinds {
    hub: Client,
    member_clients: Arc<MemberClients>,
    /// By version and plural.
    known: DashMap<[String; 2], (Resource, Instant)>,
}

impl Kinds {
    pub fn new(hub: &Client, member_clients: Arc<MemberClients>) -> Self {
        Self { hub: hub.clone(), member_clients, known: DashMap::new() }
    }

    /// Looks in the hub's discovery and then in the members', since a kind may exist only in members. Members that fail
    /// are reported in `cluster_errors` only if the kind is not found.
    pub async fn find(
        &self,
        target: &Target,
        coverage: &Coverage,
        cluster_errors: &mut ClusterErrors,
    ) -> Result<Option<Resource>, Failure> {
        let key = [target.api_version.clone(), target.plural.clone()];
        if let Some(known) = self.known.get(&key).filter(|known| known.1.elapsed() < DISCOVERY_TTL) {
            return Ok(Some(known.0.clone()));
        }
        let discover =
            |client: Client| async move { served(&client, &target.api_version, |it| it.name == target.plural).await };
        let on_hub = discover(self.hub.clone()).await;
        let mut found = on_hub.clone().ok().flatten();
        let mut missed = ClusterErrors::default();
        let places = coverage.keys().filter(|place| place.kind.api_version == target.api_version);
        let mut answers = FuturesUnordered::new();
        for cluster in places.map(|place| &place.cluster).collect::<BTreeSet<_>>() {
            answers.push(async move { (cluster, ask(&self.member_clients, cluster, None, discover).await) });
        }
        while found.is_none()
            && let Some((cluster, answer)) = answers.next().await
        {
            found = missed.note(cluster, answer).flatten();
        }
        if let Some(resource) = &found {
            self.known.insert(key, (resource.clone(), Instant::now()));
        } else {
            on_hub?;
            *cluster_errors = missed;
        }
        Ok(found)
    }
}

pub async fn served(
    client: &Client,
    api_version: &str,
    is_wanted: impl Fn(&APIResource) -> bool,
) -> Result<Option<Resource>, Error> {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let listed = match client.get_path::<APIResourceList>(&format!("/{root}/{}", escape_version(api_version))).await {
        Err(error) if error.is_not_found() => return Ok(None),
        listed => listed?,
    };
    let found = listed.resources.into_iter().find(|it| !it.name.contains('/') && is_wanted(it));
    Ok(found.map(|it| Resource {
        api_version: api_version.to_owned(),
        kind: it.kind,
        plural: it.name,
        namespaced: it.namespaced,
    }))
}
