//! `convoy hub`: installs the APIs of a hub, serves them, and runs the controllers while it leads.

mod applications;
mod certificates;
mod controllers;
mod estimates;
mod health;
mod install;
mod members_only;
mod registrations;
mod selection;
mod stored_versions;
mod unreadable;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use convoy_api::keys;
use convoy_apiserver::{Admission, Backends};
pub use convoy_autoscaling_controller::Settings as AutoscalingSettings;
pub use convoy_execution_controller::BrakeSettings;
use convoy_member_client::MemberClients;
use convoy_planner::Planner;
use convoy_propagation_controller::Caches;
pub use convoy_propagation_controller::CopySettings;
use convoy_runtime::{
    Candidate, Client, ClientOptions, ElectionTiming, EventLevel, HubCache, Key, LeadershipLost, Task,
};
pub use convoy_search::Options as SearchOptions;
use convoy_search::Search;
use convoy_takeover::Arrival;
use tokio::net::TcpListener;

pub use self::health::{Health, Stage, serve_metrics};
pub use self::selection::{Controllers, UnknownController};

pub const LEASE_NAME: &str = keys::HUB_NAME;
pub const DEFAULT_LEASE_NAMESPACE: &str = keys::SYSTEM_NAMESPACE;

pub struct Options {
    pub secure_address: SocketAddr,
    /// The host and port at which the hub's API server reaches `secure_address`.
    pub advertised: (String, u16),
    /// Where the ClusterProfiles say that the hub is.
    pub profile_access: convoy_cluster_controller::cluster_profile::ProfileAccess,
    pub health_address: Option<SocketAddr>,
    pub metrics_address: Option<SocketAddr>,
    pub certificate_lifetime: Duration,
    pub max_requests: usize,
    /// The Lease's namespace and timing. `None` leads without one.
    pub election: Option<(String, ElectionTiming)>,
    pub controllers: Controllers,
    pub events: EventLevel,
    pub planner: Planner,
    /// The time between two evictions by taint.
    pub eviction_pause: Duration,
    pub job_unschedulable_threshold: Duration,
    pub data_copy: CopySettings,
    /// The removal brake's settings. `None` if the gate `SafeRemoval` is off.
    pub brake: Option<BrakeSettings>,
    /// Whether a ClusterTaintPolicy may name `NoExecute`, if not left to the gates.
    pub allows_no_execute: Option<bool>,
    pub members: convoy_cluster_controller::Settings,
    /// `None` leaves scheduling to the general estimator, and runs no descheduler.
    pub estimation: Option<Estimation>,
    pub search: SearchOptions,
    /// The autoscalers' settings, and the time between two evaluations of a FederatedHPA.
    pub autoscaling: (AutoscalingSettings, Duration),
    /// The management cluster of Cluster API, whose workload clusters are joined.
    pub management: Option<kube::Config>,
}

pub struct Estimation {
    pub remote: convoy_cluster_controller::RemoteOptions,
    pub asks_pull_members: bool,
    pub descheduling_interval: Duration,
    pub unschedulable_threshold: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on {address} ({flag}): {cause}")]
    Listen { flag: &'static str, address: SocketAddr, cause: std::io::Error },
    #[error("cannot {doing} on the hub: {cause}")]
    Hub { doing: String, cause: convoy_runtime::Error },
    #[error(
        "the kubeconfig leads to a cluster with nodes, whose controllers would run the templates; \
         point --kubeconfig and --context at the hub's own API server"
    )]
    OrdinaryCluster,
    #[error(
        "the hub's API server has no aggregation layer; start it with --requestheader-client-ca-file, \
         the other --requestheader flags and --proxy-client-cert-file"
    )]
    NoAggregation,
    #[error("Secret {secret} does not hold a usable authority ({0}); delete it to get a new one", secret = certificates::secret())]
    Authority(#[from] convoy_pki::Error),
    #[error(transparent)]
    Takeover(#[from] convoy_takeover::Error),
    #[error(transparent)]
    Tls(#[from] convoy_apiserver::TrustError),
    #[error(transparent)]
    LeadershipLost(#[from] LeadershipLost),
}

/// Says what was being done when a request to the hub failed.
fn doing(what: impl Into<String>) -> impl FnOnce(convoy_runtime::Error) -> Error {
    move |cause| Error::Hub { doing: what.into(), cause }
}

/// If the address cannot be bound, the error names the flag that sets it.
pub async fn listen(flag: &'static str, address: SocketAddr) -> Result<TcpListener, Error> {
    TcpListener::bind(address).await.map_err(|cause| Error::Listen { flag, address, cause })
}

/// Runs until `shutdown` completes, or the lease is lost.
pub async fn run(config: &kube::Config, options: Options, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
    let (health, mut tasks) = (Arc::new(Health::default()), Vec::new());
    let secure = listen("--secure-port", options.secure_address).await?;
    if let Some(address) = options.health_address {
        tasks.push(health.serve(listen("--health-probe-bind-address", address).await?));
    }
    if let Some(address) = options.metrics_address {
        tasks.push(serve_metrics(listen("--metrics-bind-address", address).await?));
    }
    let connect = || {
        let limits = ClientOptions { max_in_flight: options.max_requests, ..ClientOptions::default() };
        Client::new(config, &limits).map_err(doing("use the kubeconfig"))
    };
    // A user's request does not queue behind the controllers' writes.
    let (client, serving_client) = (connect()?, connect()?);
    let member_clients = MemberClients::new(&serving_client);
    tokio::pin!(shutdown);

    let install = async {
        let arrival = Arrival::begin(&client).await?;
        let keeper = install::install(&client, &options, &member_clients).await?;
        if let Some(arrival) = &arrival {
            arrival.adopt_clusters().await?;
        }
        Ok::<_, Error>((arrival, keeper))
    };
    let (arrival, mut keeper) = tokio::select! {
        installed = install => installed?,
        () = &mut shutdown => return Ok(()),
    };
    let admission = Admission {
        gates: options.planner.gates.clone(),
        allows_no_execute: options.allows_no_execute,
        enforces_quota: options.enforces_quota(),
    };
    let search = Search::start(&serving_client, member_clients.clone(), options.search);
    let estimates = estimates::EstimateSource::new(member_clients.clone(), options.members.estimates);
    let lease = options.election.clone().map(|(namespace, timing)| (Key::new(&namespace, LEASE_NAME), timing));
    let candidate = Candidate::new(&client, lease);
    let caches = Caches::new(HubCache::new(&client.fenced(candidate.fence())), options.planner.clone());
    let backends = Backends {
        hub: serving_client,
        bindings: caches.hub().bindings.clone(),
        admission,
        member_clients: member_clients.clone(),
        search: search.clone(),
        estimates: estimates.clone(),
        registration_deleted: keeper.registration_deleted.clone(),
    };
    let server = convoy_apiserver::serve(secure, keeper.trust.clone(), backends);
    keeper.register().await?;
    if let Some(arrival) = arrival {
        arrival.finish().await?;
    }
    tasks.push(Task::spawn(keeper.keep_renewing()));
    health.set(Stage::Serving);
    tracing::info!(address = %options.secure_address, "serving the aggregated Cluster endpoint and admission");

    let control = async {
        health.set(Stage::Serving);
        Box::pin(controllers::run(config, &caches, options, &health, &member_clients, search, &estimates)).await;
    };
    let led = Box::pin(candidate.lead(|| health.set(Stage::Standby), Some(caches.stand_by()), shutdown, control)).await;
    server.finish().await;
    led?;
    Ok(())
}
