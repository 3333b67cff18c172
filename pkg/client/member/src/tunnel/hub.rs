//! The hub's end: the tunnels that this replica holds.

use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};

use axum::response::Response;
use convoy_api::{Metadata, ObjectMeta, SyncMode};
use convoy_pki::Credential;
use convoy_runtime::{Cached, Client, Error, Key, Resource, metrics};
use dashmap::DashMap;
use http::{Request, StatusCode};
use hyper::client::conn::http2::{self, SendRequest};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use prometheus::Gauge;

use super::replicas::Replicas;
use super::{PING, STREAM_WINDOW, Service, TUNNEL_WINDOW, switching};
use crate::relay::splice;
use crate::{Failure, Listed};

static OPEN: LazyLock<Gauge> =
    LazyLock::new(|| metrics::single_gauge("convoy_tunnels", "Tunnels from agents that this replica holds"));

pub struct Tunnels {
    hub: Client,
    /// The open tunnels, by the Cluster's uid, so that a new cluster never gets the tunnel of a deleted cluster with
    /// the same name.
    held: DashMap<String, SendRequest<String>>,
    replicas: Replicas,
}

pub(super) fn not_connected() -> Error {
    Error::Blocked("its agent has no tunnel to the hub; see the agent's log".into())
}

impl Tunnels {
    pub(crate) fn new(hub: &Client) -> Arc<Self> {
        Arc::new(Self { hub: hub.clone(), held: DashMap::new(), replicas: Replicas::new(hub) })
    }

    /// Sets the client certificate that this replica presents to other replicas, and the authority by which it verifies
    /// theirs.
    pub fn identify_as(&self, credential: &Credential, authority_pem: &str) {
        self.replicas.identify_as(credential, authority_pem);
    }

    /// Accepts the tunnel of an agent that the API server has authorised. `here` is the local address at which the
    /// request arrived, which is published for the other replicas to dial.
    pub async fn accept(
        self: Arc<Self>,
        name: &str,
        here: SocketAddr,
        upgrade: OnUpgrade,
    ) -> Result<Response, Failure> {
        let clusters = Resource::clusters();
        let found = self.hub.get(&clusters, &Key::new("", name)).await?;
        let found = found.map(|raw| Listed::decode(&raw, &clusters)).transpose()?;
        let Some(Listed(cluster)) = found.filter(|it| it.0.spec.sync_mode == SyncMode::Pull) else {
            return Err(Failure(StatusCode::NOT_FOUND, format!("there is no pull cluster {name:?}")));
        };
        self.replicas.announce(&cluster.metadata, here).await?;
        tokio::spawn(async move {
            let outcome = self.hold(cluster.metadata.uid(), upgrade).await;
            tracing::info!(
                cluster = cluster.metadata.name(),
                error = outcome.err().map(tracing::field::display),
                "a tunnel closed"
            );
        });
        Ok(switching())
    }

    async fn hold(&self, uid: &str, upgrade: OnUpgrade) -> hyper::Result<()> {
        let mut http = http2::Builder::new(TokioExecutor::new());
        http.timer(TokioTimer::new()).keep_alive_interval(PING).keep_alive_timeout(PING).keep_alive_while_idle(true);
        http.initial_stream_window_size(STREAM_WINDOW).initial_connection_window_size(TUNNEL_WINDOW);
        let (sender, connection) = http.handshake(upgrade.await?).await?;
        self.held.insert(uid.to_owned(), sender);
        OPEN.inc();
        let outcome = connection.await;
        OPEN.dec();
        self.held.remove_if(uid, |_, sender| sender.is_closed());
        outcome
    }

    /// Whether an agent has ever opened a tunnel for this Cluster, to any replica.
    pub(crate) async fn was_dialled(&self, cluster: &ObjectMeta) -> Result<bool, Error> {
        Ok(self.held.contains_key(cluster.uid()) || self.replicas.holder(cluster.uid()).await?.is_some())
    }

    /// Opens a stream to the agent of the Cluster with this uid, through whichever replica holds its tunnel.
    pub async fn dial(self: Arc<Self>, uid: String, service: Service) -> Result<Upgraded, Error> {
        match self.dial_here(&uid, service).await {
            Err(_) => self.replicas.dial(&uid, service).await,
            stream => stream,
        }
    }

    /// Serves another replica's [`Self::dial`], by joining its connection to a stream of a tunnel that this replica
    /// holds.
    pub async fn pass_on(&self, uid: &str, service: Service, upgrade: OnUpgrade) -> Result<Response, Failure> {
        let stream = self.dial_here(uid, service).await;
        splice(upgrade, stream.map_err(|error| Failure(StatusCode::SERVICE_UNAVAILABLE, error.to_string()))?);
        Ok(switching())
    }

    async fn dial_here(&self, uid: &str, service: Service) -> Result<Upgraded, Error> {
        let mut sender = self.held.get(uid).map(|sender| sender.clone()).ok_or_else(not_connected)?;
        let request = Request::connect(service.name()).body(String::new()).map_err(|error| Error::transport(&error))?;
        let stream = async { hyper::upgrade::on(sender.send_request(request).await?).await };
        stream.await.map_err(|error| Error::transport(&error))
    }
}
