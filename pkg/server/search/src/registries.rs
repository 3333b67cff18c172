//! Watches the hub's ResourceRegistries. Clusters are read only once a registry exists.

use std::sync::Arc;
use std::time::Duration;

use convoy_api::{CLUSTER_DIRECT_VERSION, RegistrySpec, ResourceRegistry};
use convoy_member_client::{Failure, MemberClients};
use convoy_runtime::{Cached, Client, Error, RawObject, Resource, Store};
use tokio::sync::watch;

use crate::coverage::{Coverage, coverage};

const LOAD_TIMEOUT: Duration = Duration::from_secs(15);
/// How often the Clusters and the search caches are polled, in memory. They are polled because they change often, and
/// few of the changes matter here.
pub const TICK: Duration = Duration::from_secs(1);

pub struct Registry(pub ResourceRegistry);

impl Cached for Registry {
    fn decode(raw: &RawObject, _: &Resource) -> Result<Self, Error> {
        raw.decode().map(Self)
    }
}

pub struct Registries {
    pub store: Arc<Store<Registry>>,
    pub member_clients: Arc<MemberClients>,
    pub changes: watch::Receiver<()>,
}

impl Registries {
    pub fn new(hub: &Client, member_clients: Arc<MemberClients>) -> Arc<Self> {
        let api_version = format!("search.karmada.io/{CLUSTER_DIRECT_VERSION}");
        let store = Store::new(hub, Resource { api_version, ..Resource::of::<ResourceRegistry>() });
        let (sender, changes) = watch::channel(());
        store.on_change(move |_| sender.send_replace(()));
        Arc::new(Self { store, member_clients, changes })
    }

    pub async fn all(&self) -> Result<Vec<Arc<Registry>>, Failure> {
        tokio::time::timeout(LOAD_TIMEOUT, self.store.wait_for_sync())
            .await
            .map_err(|_| Error::Timeout(LOAD_TIMEOUT))?;
        Ok(self.store.all())
    }

    pub async fn coverage(&self) -> Result<Coverage, Failure> {
        let all = self.all().await?;
        self.coverage_of(&all.iter().map(|registry| &registry.0.spec).collect::<Vec<_>>()).await
    }

    pub async fn coverage_of(&self, specs: &[&RegistrySpec]) -> Result<Coverage, Failure> {
        let clusters = if specs.is_empty() { Vec::new() } else { self.member_clients.clusters().await?.all() };
        Ok(coverage(specs.iter().copied(), &clusters.iter().map(|cluster| &cluster.0).collect::<Vec<_>>()))
    }

    /// Waits until a registry changes or, if any registry exists, for one [`TICK`].
    pub async fn next_round(&self, changes: &mut watch::Receiver<()>) {
        tokio::select! {
            _ = changes.changed() => {}
            () = tokio::time::sleep(TICK), if !self.store.all().is_empty() => {}
        }
    }
}
