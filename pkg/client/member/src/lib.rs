//! Clients for members, usable on any hub replica. A push member is reached directly, and a pull member through its
//! agent's tunnel.
//!
//! This crate needs neither the leader lease nor the controllers' cache, and watches nothing until it is first used.

mod access;
mod caller;
pub mod cluster_errors;
mod failure;
mod impersonation;
mod relay;
pub mod tunnel;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use axum::response::Response;
use bytes::Bytes;
use convoy_api::{Cluster, ClusterStatus, Metadata, SyncMode};
use convoy_runtime::{Cached, Client, ClientOptions, Error, Key, RawObject, Resource, Store, Task};
use dashmap::DashMap;
use http::{Request, StatusCode};

pub use self::access::{Access, Account};
pub use self::caller::Caller;
pub use self::failure::Failure;
use self::impersonation::ImpersonableGroups;
pub use self::relay::{MAX_BODY_BYTES, relay, upgraded};
use self::tunnel::{Service, Tunnels};

/// How long a member's credentials are reused before its Secret is read again. A rotated token takes effect within this
/// time.
const ACCESS_LIFETIME: Duration = Duration::from_secs(10);
const LOAD_TIMEOUT: Duration = Duration::from_secs(15);

/// A Cluster whose status has only the conditions.
pub struct Listed(pub Cluster);

impl Cached for Listed {
    fn decode(raw: &RawObject, resource: &Resource) -> Result<Self, Error> {
        let Cluster { metadata, spec, status } = Cluster::decode(raw, resource)?;
        let status = status.map(|status| ClusterStatus { conditions: status.conditions, ..ClusterStatus::default() });
        Ok(Self(Cluster { metadata, spec, status }))
    }
}

#[derive(Clone)]
struct Route {
    /// `None` if the member is reached through its agent's tunnel.
    access: Option<Access>,
    client: Client,
    groups: Arc<ImpersonableGroups>,
    generation: i64,
    checked: Instant,
}

pub struct MemberClients {
    pub tunnels: Arc<Tunnels>,
    hub: Client,
    clusters: Arc<Store<Listed>>,
    watch: OnceLock<Task>,
    /// The cached clients, by the Cluster's uid and the account.
    routes: Arc<DashMap<(String, Account), Route>>,
}

impl MemberClients {
    pub fn new(hub: &Client) -> Arc<Self> {
        let clusters = Store::<Listed>::new(hub, Resource::clusters());
        let routes = Arc::new(DashMap::new());
        let known = routes.clone();
        clusters.on_change(move |change| {
            if let Some(old) = change.old
                && change.differs(|old, new| old.0.metadata.uid == new.0.metadata.uid)
            {
                known.retain(|(uid, _): &(String, Account), _| uid != old.0.metadata.uid());
            }
        });
        Arc::new(Self { tunnels: Tunnels::new(hub), hub: hub.clone(), clusters, watch: OnceLock::new(), routes })
    }

    pub async fn clusters(&self) -> Result<&Arc<Store<Listed>>, Failure> {
        self.watch.get_or_init(|| self.clusters.watch());
        let loaded = tokio::time::timeout(LOAD_TIMEOUT, self.clusters.wait_for_sync()).await;
        loaded.map(|()| &self.clusters).map_err(|_| Error::Timeout(LOAD_TIMEOUT).into())
    }

    pub async fn cluster(&self, name: &str) -> Result<Arc<Listed>, Failure> {
        let clusters = self.clusters().await?;
        let key = Key::new("", name);
        let found = if let cached @ Some(_) = clusters.get(&key) { cached } else { clusters.fetch(&key).await? };
        found.ok_or_else(|| Failure(StatusCode::NOT_FOUND, format!("clusters.cluster.karmada.io {name:?} not found")))
    }

    /// A client with Convoy's own RBAC permissions in the member. Nothing that it reads may be shown to a user without
    /// checking that user's permissions.
    pub async fn client(&self, cluster: &Cluster) -> Result<Client, Error> {
        Ok(self.route(cluster, Account::Manager).await?.client)
    }

    /// A client that impersonates `caller`, so that the member authorises each request by the caller's permissions.
    pub async fn client_as(&self, cluster: &Cluster, caller: &Caller) -> Result<Client, Error> {
        let Route { client, access, groups, .. } = self.route(cluster, Account::Impersonator).await?;
        // An agent impersonates any group.
        let caller = if access.is_some() { &groups.narrow(&client, caller).await? } else { caller };
        Ok(client.with_headers(caller.in_member()))
    }

    /// Forwards a caller's request to the member, and streams the response back. The request's URI must already be a
    /// path in the member's API server.
    pub async fn forward(
        &self,
        cluster: &Cluster,
        caller: &Caller,
        mut request: Request<Bytes>,
    ) -> Result<Response, Failure> {
        Caller::remove_identity(request.headers_mut());
        let answer = async { relay(&self.client_as(cluster, caller).await?, request).await };
        answer.await.map_err(|error| {
            Failure(
                StatusCode::SERVICE_UNAVAILABLE,
                format!("cannot reach cluster {}: {error}", cluster.metadata.name()),
            )
        })
    }

    /// Whether a pull member is run by Karmada's agent. That agent opens no tunnel, and uploads the member's
    /// credentials to the hub instead.
    pub async fn has_karmadas_agent(&self, cluster: &Cluster) -> Result<bool, Error> {
        let has_uploaded = cluster.spec.sync_mode == SyncMode::Pull && cluster.spec.secret_ref.is_some();
        Ok(has_uploaded && !self.tunnels.was_dialled(&cluster.metadata).await?)
    }

    async fn route(&self, cluster: &Cluster, account: Account) -> Result<Route, Error> {
        // A revoked agent may keep its tunnel open, and must get no more requests through it.
        if cluster.is_agent_revoked() {
            return Err(Error::blocked("its agent has been revoked"));
        }
        let key = (cluster.metadata.uid().to_owned(), account);
        let generation = cluster.metadata.generation();
        let known = self.routes.get(&key).map(|route| route.clone());
        if let Some(route) =
            known.as_ref().filter(|it| it.generation == generation && it.checked.elapsed() < ACCESS_LIFETIME)
        {
            return Ok(route.clone());
        }
        let is_tunnelled = cluster.spec.sync_mode == SyncMode::Pull
            && (account.secret(&cluster.spec).is_none() || self.tunnels.was_dialled(&cluster.metadata).await?);
        let access = if is_tunnelled { None } else { Some(Access::read(&self.hub, &cluster.spec, account).await?) };
        let options =
            ClientOptions { member: cluster.metadata.name().to_owned(), http1_only: true, ..ClientOptions::default() };
        let client = match (known.filter(|route| route.access == access), &access) {
            (Some(route), _) => route.client,
            (None, Some(access)) => access.connect(options)?,
            (None, None) => {
                let tunnels = self.tunnels.clone();
                let uid = key.0.clone();
                Client::over(move || tunnels.clone().dial(uid.clone(), Service::Api), &options)
            }
        };
        let route = Route { access, client, groups: Arc::default(), generation, checked: Instant::now() };
        self.routes.insert(key, route.clone());
        Ok(route)
    }
}
