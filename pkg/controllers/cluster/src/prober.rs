//! The task of one member: keeps a session open, probes it and writes the Cluster's status.

use std::sync::Arc;
use std::time::Instant;

use convoy_api::{Cluster, ClusterStatus, Conditions, Metadata, READABLE, READY};
use convoy_estimator::Usage;
use convoy_execution_controller::{Context, Executor};
use convoy_member_client::{Access, Account};
use convoy_runtime::{Client, ClientOptions, Error, Key, RecentWarnings};
use jiff::Timestamp;
use parking_lot::RwLock;
use tokio::sync::Notify;

use crate::Settings;
use crate::cluster_metrics::ClusterMetrics;
use crate::readiness::{Damper, Probe};
use crate::secret_versions::{SecretWatch, SecretWatches};
use crate::session::{COMPLETE_APIS, Session};

pub(crate) struct Prober {
    pub cluster_uid: String,
    key: Key,
    context: Context,
    settings: Settings,
    /// The client of the member, in an agent. On the hub this is `None`, and the Cluster's spec says how to connect.
    local: Option<Client>,
    session: RwLock<Option<Arc<Session>>>,
    wake: Notify,
    /// Keeps a member that is down from being logged as a warning at every probe.
    warnings: RecentWarnings,
}

/// What the last probe that passed was connected by.
#[derive(Default)]
struct Credentials {
    watch: Option<Arc<SecretWatch>>,
    /// The Cluster's generation, and the version of its Secret.
    proven: Option<(i64, u64)>,
}

impl Prober {
    pub fn new(context: Context, settings: Settings, cluster: &Cluster, local: Option<Client>) -> Self {
        Self {
            cluster_uid: cluster.metadata.uid().to_owned(),
            key: Key::of(&cluster.metadata),
            context,
            settings,
            local,
            session: RwLock::default(),
            wake: Notify::new(),
            warnings: RecentWarnings::default(),
        }
    }

    /// Probes now, without waiting for the period to end.
    pub fn wake(&self) {
        self.wake.notify_one();
    }

    pub fn with_executor(&self, act: impl FnOnce(&Executor)) {
        if let Some(executor) = self.session.read().as_ref().and_then(|session| session.executor.as_ref()) {
            act(executor);
        }
    }

    pub fn usage(&self) -> Option<Arc<Usage>> {
        self.session.read().as_ref()?.usage.clone()
    }

    pub async fn run(self: Arc<Self>, secrets: Arc<SecretWatches>) {
        let mut credentials = Credentials::default();
        let mut damper = Damper::new(self.settings.success_threshold, self.settings.failure_threshold);
        let metrics = ClusterMetrics::of(&self.key.name);
        while let Some(cluster) = self.context.hub.clusters.get(&self.key) {
            let secret = cluster.spec.secret_ref.as_ref().filter(|it| self.local.is_none() && !it.namespace.is_empty());
            credentials.watch = secret.map(|secret| secrets.of(&self.context.hub.client, &secret.namespace));
            match self.examine(&cluster, &mut credentials, &mut damper, &metrics).await {
                Err(error) if error.is_conflict() && self.context.hub.clusters.refresh(&self.key).await.is_ok() => {
                    self.wake();
                }
                Err(error) => tracing::warn!(cluster = self.key.name, %error, "cannot update the cluster's status"),
                Ok(()) => {}
            }
            let discovery = self.session.read().as_ref().map(|session| session.discovery.clone());
            let gained_kinds = async {
                discovery?.gained_kinds.notified().await;
                Some(())
            };
            tokio::select! {
                _ = tokio::time::timeout(self.settings.probe_period, self.wake.notified()) => {}
                Some(()) = gained_kinds => {}
            }
        }
    }

    async fn examine(
        &self,
        cluster: &Cluster,
        credentials: &mut Credentials,
        damper: &mut Damper,
        metrics: &ClusterMetrics,
    ) -> Result<(), Error> {
        let started = Instant::now();
        let secret = credentials.watch.as_ref().zip(cluster.spec.secret_ref.as_ref());
        let versions = secret.and_then(|(watch, secret)| Some((cluster.metadata.generation(), watch.version(secret)?)));
        let is_unchanged = versions.is_some() && credentials.proven.take() == versions;
        let (session, probe) = match self.connect(cluster, is_unchanged).await {
            Ok(session) => (Some(session.clone()), session.probe().await),
            Err(Error::Blocked(cause)) => (None, Probe::CannotConnect(cause)),
            Err(of_the_hub) => return Err(of_the_hub),
        };
        self.session.write().clone_from(&session);
        credentials.proven = versions.filter(|_| probe.passed());
        if !probe.passed() {
            if self.warnings.is_due(format!("{probe:?}"), Instant::now()) {
                tracing::warn!(cluster = self.key.name, ?probe, "the health probe failed");
            } else {
                tracing::debug!(cluster = self.key.name, ?probe, "the health probe failed");
            }
        }
        if let Some(session) = session.as_ref().filter(|_| probe.passed()) {
            self.renew_tokens(cluster, session).await;
        }
        let ready = damper.observe(probe.passed(), started, Instant::now());
        // The executor is told only when this probe agrees with the damped readiness. Otherwise a new session that has
        // not passed a probe yet could be set to ready, and would report every Work as failed.
        if ready == probe.passed() {
            self.with_executor(|executor| executor.set_ready(ready));
        }
        if ready != probe.passed() || !self.settings.writes_status {
            return Ok(());
        }
        let mut status = cluster.status.clone().unwrap_or_default();
        status.conditions.set(probe.condition(Timestamp::now()));
        if ready
            && let Some(session) = session
            && let Err(error) = session.collect(cluster, &self.settings, &mut status).await
        {
            tracing::warn!(cluster = self.key.name, %error, "cannot collect all of the cluster's status");
        }
        metrics.set(&status);
        metrics.probed(started.elapsed());
        self.publish(status).await
    }

    /// A failure is tried again at the next probe, and does not make the member unready.
    async fn renew_tokens(&self, cluster: &Cluster, session: &Session) {
        let Some(claims) = session.access.as_ref().and_then(Access::claims) else { return };
        if !claims.is_due(self.settings.token_renewal_period, Timestamp::now()) {
            return;
        }
        match crate::tokens::renew(&self.context.hub.client, &session.client, &cluster.spec).await {
            Ok(()) => tracing::info!(cluster = self.key.name, "renewed the member's tokens"),
            Err(error) if self.warnings.is_due(error.to_string(), Instant::now()) => {
                tracing::warn!(cluster = self.key.name, %error, expires = %claims.expires, "cannot renew the member's tokens");
            }
            Err(error) => tracing::debug!(cluster = self.key.name, %error, "cannot renew the member's tokens"),
        }
    }

    /// The Secret is read after it has changed, and after a probe has failed, since the watch on it may be behind.
    async fn connect(&self, cluster: &Cluster, is_unchanged: bool) -> Result<Arc<Session>, Error> {
        let hub = &self.context.hub.client;
        let open =
            |client, access| Arc::new(Session::open(&self.context, &self.settings, &self.key.name, client, access));
        let current = self.session.read().clone();
        if let Some(local) = &self.local {
            return Ok(current.unwrap_or_else(|| open(local.clone(), None)));
        }
        if let Some(current) = current.clone().filter(|_| is_unchanged) {
            return Ok(current);
        }
        let access = Access::read(hub, &cluster.spec, Account::Manager).await?;
        if let Some(current) = current.filter(|session| session.access.as_ref() == Some(&access)) {
            return Ok(current);
        }
        let member = self.key.name.clone();
        let max_in_flight = self.settings.max_requests_per_member;
        let options = ClientOptions { member, max_in_flight, ..ClientOptions::default() };
        Ok(open(access.connect(options)?.fenced(hub.fence()), Some(access)))
    }

    /// Merges the probed status into the latest Cluster. Other controllers also write conditions and remedy actions,
    /// and may have done so during the probe.
    async fn publish(&self, probed: ClusterStatus) -> Result<(), Error> {
        let Some(latest) = self.context.hub.clusters.get(&self.key) else { return Ok(()) };
        let ClusterStatus { mut conditions, remedy_actions, leftovers, .. } = latest.status.clone().unwrap_or_default();
        conditions.unset(READABLE);
        for condition in [READY, COMPLETE_APIS].into_iter().filter_map(|kind| probed.conditions.find(kind)) {
            conditions.set(condition.clone());
        }
        // The executor fills in the list of leftovers. The presence of the field, even when it is empty, tells the hub
        // that this member's executor protects stored data.
        let leftovers = self.context.brake.as_ref().map(|_| leftovers.unwrap_or_default());
        let status = ClusterStatus { conditions, remedy_actions, leftovers, ..probed };
        if latest.status.as_ref() != Some(&status) {
            self.context.hub.clusters.set_status(&latest.metadata, &status).await?;
        }
        Ok(())
    }
}
