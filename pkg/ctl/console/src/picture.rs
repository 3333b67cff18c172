//! What the console knows of the hub, kept current by watches.

use std::sync::Arc;
use std::time::Duration;

use convoy_api::{Cluster, ClusterResourceBinding, ClusterStagedRollout, ResourceBinding, StagedRollout, Tenant};
use convoy_runtime::{Cached, Client, ClientOptions, Error, Key, Resource, Store};
use serde::Serialize;
use serde::de::DeserializeOwned;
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
    pub tenants: Feed<Tenant>,
    /// A counter that is incremented on each change.
    pub version: watch::Sender<u64>,
    prober: Client,
}

pub(crate) struct Feed<T> {
    pub store: Arc<Store<T>>,
    collections: Vec<String>,
    problem: watch::Sender<Option<String>>,
    /// What the namespace's view last showed, for a user who may not watch the resource itself.
    viewed: watch::Sender<Option<Vec<Arc<T>>>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Freshness {
    is_loaded: bool,
    problem: Option<String>,
}

impl<T: Cached + DeserializeOwned + PartialEq> Feed<T> {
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
        Self { store, collections, problem: watch::Sender::default(), viewed: watch::Sender::new(None) }
    }

    pub fn freshness(&self) -> Freshness {
        Freshness { is_loaded: self.is_loaded(), problem: self.problem.borrow().clone() }
    }

    pub fn is_loaded(&self) -> bool {
        self.store.is_loaded() || self.viewed.borrow().is_some()
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        self.viewed.borrow().clone().unwrap_or_else(|| self.store.all())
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
                let mut problem = self.probe(&picture.prober).await.err();
                let is_refused = problem.as_ref().is_some_and(|error| error.code() == Some(403));
                let viewed = if is_refused { self.view(picture).await } else { None };
                problem = problem.filter(|_| viewed.is_none());
                // What was last seen stays on the page while the hub does not answer.
                if problem.is_none() && self.viewed.send_replace(viewed.clone()) != viewed {
                    changed();
                }
                let problem = problem.map(|error| explain(&error));
                if self.problem.send_replace(problem.clone()) != problem {
                    changed();
                }
                tokio::time::sleep(PROBE_PERIOD).await;
            }
        };
        tokio::join!(loading, probing);
    }

    /// A view cannot be watched, so it is read at each probe.
    async fn view(&self, picture: &Picture) -> Option<Vec<Arc<T>>> {
        let resource = Some(self.store.resource("")).filter(|it| !it.namespaced && !picture.namespace.is_empty())?;
        let objects = convoy_ctl::read_view(&picture.prober, &picture.namespace, resource, "").await.ok()?;
        serde_json::from_value(objects.into()).ok()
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
            tenants: Feed::new(client, Resource::of::<Tenant>(), None, "", &version),
            prober: Client::new(config, &ClientOptions { timeout: PROBE_TIMEOUT, ..ClientOptions::default() })?,
            version,
        }))
    }

    pub async fn follow(&self) {
        tokio::join!(
            self.clusters.follow(self),
            self.bindings.follow(self),
            self.rollouts.follow(self),
            self.tenants.follow(self)
        );
    }

    /// Whether the objects of a namespace are shown.
    pub fn covers(&self, namespace: &str) -> bool {
        self.namespace.is_empty() || self.namespace == namespace
    }
}
