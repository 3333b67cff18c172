//! What the console knows of the hub, kept current by watches.

use std::sync::Arc;
use std::time::Duration;

use convoy_api::{Cluster, ClusterResourceBinding, ClusterStagedRollout, ResourceBinding, StagedRollout};
use convoy_runtime::{Cached, Client, ClientOptions, Error, Key, Resource, Store};
use serde::Serialize;
use tokio::sync::watch;

/// A watch retries without reporting errors, and one that hangs looks like one with no changes. To notice that the data
/// is stale, each resource is also listed this often.
const PROBE_PERIOD: Duration = Duration::from_secs(3);
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Picture {
    pub namespace: String,
    pub clusters: Feed<Cluster>,
    pub bindings: Feed<ResourceBinding>,
    pub rollouts: Feed<StagedRollout>,
    /// A counter that is incremented on each change.
    pub version: watch::Sender<u64>,
    prober: Client,
}

pub(crate) struct Feed<T> {
    pub store: Arc<Store<T>>,
    collections: Vec<String>,
    problem: watch::Sender<Option<String>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Freshness {
    is_loaded: bool,
    problem: Option<String>,
}

impl<T: Cached> Feed<T> {
    /// Watches a resource and its cluster-scoped variant. The variant is left out if the console shows only one
    /// namespace.
    fn new(
        client: &Client,
        resource: Resource,
        cluster_scoped: Option<Resource>,
        namespace: &str,
        version: &watch::Sender<u64>,
    ) -> Self {
        let cluster_scoped = if namespace.is_empty() { cluster_scoped } else { None };
        let collections = cluster_scoped.iter().chain([&resource]).map(|it| it.collection(namespace)).collect();
        let store = match cluster_scoped {
            Some(cluster_scoped) => Store::for_both_scopes(client, resource, cluster_scoped),
            None => Store::filtered(client, resource, Key::new(namespace, "")),
        };
        let version = version.clone();
        store.on_change(move |_| version.send_modify(|version| *version += 1));
        Self { store, collections, problem: watch::Sender::default() }
    }

    pub fn freshness(&self) -> Freshness {
        Freshness { is_loaded: self.store.is_loaded(), problem: self.problem.borrow().clone() }
    }

    async fn follow(&self, picture: &Picture) {
        let _watch = self.store.watch();
        let changed = || picture.version.send_modify(|version| *version += 1);
        let loading = async {
            self.store.wait_for_sync().await;
            changed();
        };
        let probing = async {
            loop {
                let problem = self.probe(&picture.prober).await.err().map(|error| explain(&error));
                if self.problem.send_replace(problem.clone()) != problem {
                    changed();
                }
                tokio::time::sleep(PROBE_PERIOD).await;
            }
        };
        tokio::join!(loading, probing);
    }

    async fn probe(&self, client: &Client) -> Result<(), Error> {
        for collection in &self.collections {
            client.get_path::<serde::de::IgnoredAny>(&format!("{collection}?limit=1")).await?;
        }
        Ok(())
    }
}

fn explain(error: &Error) -> String {
    match error.code() {
        Some(401) => "The hub no longer accepts your credentials. Log in again, and restart the console.".to_owned(),
        Some(403) => format!("{error}. If your rights cover one namespace, start the console with --namespace."),
        _ => format!("The hub does not answer, so this may be out of date: {error}"),
    }
}

impl Picture {
    pub fn new(config: &kube::Config, namespace: &str) -> Result<Arc<Self>, Error> {
        let client = &Client::new(config, &ClientOptions::default())?;
        let version = watch::Sender::new(1);
        Ok(Arc::new(Self {
            namespace: namespace.to_owned(),
            clusters: Feed::new(client, Resource::clusters(), None, "", &version),
            bindings: Feed::new(
                client,
                Resource::of::<ResourceBinding>(),
                Some(Resource::of::<ClusterResourceBinding>()),
                namespace,
                &version,
            ),
            rollouts: Feed::new(
                client,
                Resource::of::<StagedRollout>(),
                Some(Resource::of::<ClusterStagedRollout>()),
                namespace,
                &version,
            ),
            prober: Client::new(config, &ClientOptions { timeout: PROBE_TIMEOUT, ..ClientOptions::default() })?,
            version,
        }))
    }

    pub async fn follow(&self) {
        tokio::join!(self.clusters.follow(self), self.bindings.follow(self), self.rollouts.follow(self));
    }
}
