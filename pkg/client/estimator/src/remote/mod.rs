//! The client for estimators that run outside the hub, whether Convoy's or Karmada's.
//!
//! The timeout applies to each call and to each list of the hub's Services. An estimator that is down is retried with a
//! growing backoff, and calls to it are skipped in the meantime.

mod connection;
mod directory;
mod link;

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use convoy_api::{TemplateReference, keys};
use convoy_capacity::{Demand, Estimate, Limit};
use convoy_runtime::{Client, Error, metrics};
use hyper::upgrade::Upgraded;
use parking_lot::Mutex;
use prometheus::IntCounterVec;

use self::connection::{Connection, Failure};
use self::directory::Directory;
use self::link::Link;
use crate::ClientTls;
use crate::wire::{Question, ReplicasRequest, SetsRequest, UnschedulableRequest};

static CALLS: LazyLock<IntCounterVec> =
    LazyLock::new(|| metrics::counter("convoy_estimator_calls_total", "Calls to estimators", &["result", "type"]));

#[derive(Clone, Debug)]
pub struct RemoteOptions {
    /// A cluster's Service is named `<prefix>-<cluster>`.
    pub service_prefix: String,
    pub service_namespace: String,
    pub port: u16,
    /// The timeout for one call, including the time to connect.
    pub timeout: Duration,
    /// If `None`, connections are not encrypted.
    pub tls: Option<ClientTls>,
    /// Try the in-cluster DNS names for a cluster that has no Service on the hub.
    pub tries_dns_names: bool,
}

impl RemoteOptions {
    pub const DEFAULT_SERVICE_PREFIX: &str = "karmada-scheduler-estimator";

    fn service_name(&self, cluster: &str) -> String {
        format!("{}-{cluster}", self.service_prefix)
    }
}

impl Default for RemoteOptions {
    fn default() -> Self {
        Self {
            service_prefix: Self::DEFAULT_SERVICE_PREFIX.to_owned(),
            service_namespace: keys::SYSTEM_NAMESPACE.to_owned(),
            port: crate::DEFAULT_PORT,
            timeout: Duration::from_secs(3),
            tls: None,
            tries_dns_names: true,
        }
    }
}

/// Opens a stream to an agent's estimator.
pub type Tunnel = Pin<Box<dyn Future<Output = Result<Upgraded, Error>> + Send>>;
type Tunnels = Box<dyn Fn(&str) -> Option<Tunnel> + Send + Sync>;

pub struct Remote {
    tunnels: Tunnels,
    options: RemoteOptions,
    directory: Directory,
    links: Mutex<HashMap<String, Link>>,
}

impl Remote {
    /// Sends no request until the first estimate is needed. The estimators' Services are read from `hub`.
    pub fn new(hub: &Client, options: RemoteOptions) -> Self {
        Self { directory: Directory::new(hub, &options), options, links: Mutex::default(), tunnels: Box::new(|_| None) }
    }

    /// Sets the function that opens a tunnel to a cluster's agent. For a cluster that has no estimator Service, the
    /// tunnel is tried first.
    #[must_use]
    pub fn with_tunnels(self, tunnels: impl Fn(&str) -> Option<Tunnel> + Send + Sync + 'static) -> Self {
        Self { tunnels: Box::new(tunnels), ..self }
    }

    /// Whether the hub has an ExternalName Service for the cluster's estimator. The answer may be a few seconds old.
    pub async fn is_declared(&self, cluster: &str) -> bool {
        let Some(services) = self.directory.services().await else { return false };
        services.get(&self.options.service_name(cluster)).is_some_and(directory::is_external)
    }

    /// How many times `demand` fits in the cluster, after subtracting the `assumed` demands. The protocol does not say
    /// which resource is the limit.
    pub async fn estimate(&self, cluster: &str, demand: &Demand, assumed: &[Demand]) -> Option<Estimate> {
        let count = match ReplicasRequest::new(cluster, demand, assumed) {
            Some(one_pod) => self.ask(one_pod).await,
            None => self.ask(SetsRequest::new(cluster, demand, assumed)).await,
        };
        count.map(|count| Estimate { count, limit: Limit::Unstated })
    }

    pub async fn unschedulable_replicas(
        &self,
        cluster: &str,
        workload: &TemplateReference,
        threshold: Duration,
    ) -> Option<i32> {
        self.ask(UnschedulableRequest::new(cluster, workload, threshold)).await
    }

    /// Closes the connection to the estimator of a cluster that has been removed.
    pub fn forget(&self, cluster: &str) {
        self.links.lock().remove(cluster);
    }

    async fn ask<Q: Question>(&self, question: Q) -> Option<i32> {
        let cluster = question.cluster().to_owned();
        let timeout = self.options.timeout;
        let services = self.directory.services().await?;
        let addresses = directory::addresses(&self.options, &services, &cluster);
        let tunnel =
            || (self.tunnels)(&cluster).filter(|_| !services.contains_key(&self.options.service_name(&cluster)));
        let known = addresses.as_deref().unwrap_or_default();
        let slot = self.links.lock().entry(cluster.clone()).or_default().begin(known, Instant::now(), timeout);
        let Some(slot) = slot else {
            CALLS.with_label_values(&["skipped", Q::METHOD]).inc();
            return None;
        };
        let call = async {
            let addresses = addresses.map_err(Failure::Down)?;
            let connection =
                slot.get_or_try_init(|| Connection::open(tunnel(), &addresses, self.options.tls.as_ref())).await?;
            connection.call(question, timeout).await
        };
        let result = tokio::time::timeout(timeout, call).await;
        let result = result.unwrap_or_else(|_| Err(Failure::Down(format!("no answer within {timeout:?}"))));
        CALLS.with_label_values(&[metrics::outcome(&result), Q::METHOD]).inc();
        if let Some(link) = self.links.lock().get_mut(&cluster)
            && let Some(error) = link.end(&slot, result.as_ref().err(), Instant::now())
        {
            tracing::warn!(cluster, error, "the cluster's estimator gave no answer");
        }
        // Karmada's estimator returns -1 when it cannot estimate.
        result.ok().filter(|count| *count >= 0)
    }
}
