//! A live connection to a member, with everything that runs on it.

use std::sync::Arc;
use std::time::Duration;

use convoy_api::{Cluster, ClusterStatus, Condition, Conditions};
use convoy_estimator::{Usage, UsageOptions};
use convoy_execution_controller::{Context, Executor};
use convoy_member_client::Access;
use convoy_runtime::{Catalog, Client, Discovery, Error};
use http::{Method, StatusCode};
use jiff::Timestamp;
use serde_json::Value;

use crate::Settings;
use crate::readiness::Probe;

pub(crate) const COMPLETE_APIS: &str = "CompleteAPIEnablements";

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
/// A small member reports its resources with its first status. A large one does so at a later probe.
const USAGE_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct Session {
    /// `None` in an agent.
    pub access: Option<Access>,
    pub executor: Option<Executor>,
    pub client: Client,
    pub discovery: Arc<Discovery>,
    pub usage: Option<Arc<Usage>>,
}

impl Session {
    pub fn open(context: &Context, settings: &Settings, cluster: &str, client: Client, access: Option<Access>) -> Self {
        let discovery = Arc::new(Discovery::new(&client));
        let executor =
            settings.applies_works.then(|| Executor::start(context.clone(), cluster, &client, discovery.clone()));
        let usage = settings.estimates.or(settings.collects_resources.then_some(UsageOptions { quotas: false }));
        let usage = usage.map(|options| Arc::new(Usage::start(&client, options)));
        Self { access, executor, client, discovery, usage }
    }

    pub async fn probe(&self) -> Probe {
        match self.ask("/readyz").await {
            Probe::Answered(StatusCode::NOT_FOUND) => self.ask("/healthz").await,
            probe => probe,
        }
    }

    async fn ask(&self, path: &str) -> Probe {
        let answer =
            async { self.client.send_now(Client::request(Method::GET, path, &Value::Null)?, PROBE_TIMEOUT).await };
        answer
            .await
            .map_or_else(|error| Probe::Silent(error.to_string()), |response| Probe::Answered(response.status()))
    }

    /// Refreshes the version, the APIs and the summaries. A field that cannot be read keeps its old value.
    pub async fn collect(
        &self,
        cluster: &Cluster,
        settings: &Settings,
        status: &mut ClusterStatus,
    ) -> Result<(), Error> {
        let (version, catalog) = tokio::join!(self.client.get_path::<Value>("/version"), self.discovery.refresh());
        if settings.collects_resources
            && let Some(usage) = &self.usage
        {
            let _ = tokio::time::timeout(USAGE_TIMEOUT, usage.wait_for_sync()).await;
            let models = if settings.grades_nodes { &cluster.spec.resource_models[..] } else { &[] };
            usage.read(|ledger| {
                status.node_summary = Some(ledger.node_summary());
                status.resource_summary = Some(ledger.resource_summary(models));
            });
        } else {
            (status.node_summary, status.resource_summary) = (None, None);
        }
        if let Ok(catalog) = &catalog {
            status.api_enablements = catalog.enablements();
        }
        status.conditions.set(completeness(catalog.as_deref().ok(), Timestamp::now()));
        version?["gitVersion"].as_str().unwrap_or_default().clone_into(&mut status.kubernetes_version);
        catalog.map(drop)
    }
}

fn completeness(catalog: Option<&Catalog>, now: Timestamp) -> Condition {
    let (complete, reason, message) = match catalog.map(|catalog| catalog.stale().collect::<Vec<_>>()) {
        None => (false, "Empty", "discovery failed; any APIs listed are from earlier".into()),
        Some(stale) if stale.is_empty() => (true, "Complete", "all APIs were discovered".into()),
        Some(stale) => (false, "Partial", format!("discovery failed for {}", stale.join(", "))),
    };
    Condition::new(COMPLETE_APIS, complete, reason, message, now)
}
