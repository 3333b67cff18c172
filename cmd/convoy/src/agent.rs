//! `convoy agent`: flags and wiring.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use convoy_agent::{Heartbeat, HubLogin, Options, Renewal};
use convoy_api::{ClusterSpec, keys};
use convoy_cluster_controller::Settings;
use convoy_features::{Gate, Gates};
use convoy_hub::Stage;
use convoy_options::positive_duration;

use crate::election::ElectionFlags;
use crate::endpoints::EndpointFlags;
use crate::hub::{Events, fraction};
use crate::logging::LogFlags;
use crate::probing::ProbingFlags;

const CONTROLLERS: [&str; 4] = ["certRotation", "clusterStatus", "execution", "workStatus"];
/// Karmada's other controllers. Their names are accepted, so that an existing argument list starts.
const ABSENT: [&str; 2] = ["endpointsliceCollect", "serviceExport"];

#[derive(Args)]
pub struct Flags {
    /// The member's name on the hub
    #[arg(long, value_parser = NonEmptyStringValueParser::new(), value_name = "NAME")]
    cluster_name: String,
    /// The hub's kubeconfig
    #[arg(long, value_name = "FILE")]
    karmada_kubeconfig: PathBuf,
    /// The context in that file, if not the current one
    #[arg(long, value_name = "NAME")]
    karmada_context: Option<String>,
    /// The member's kubeconfig [default: the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// '*' is every controller, NAME adds one and -NAME removes one
    #[arg(long, default_value = "*", value_delimiter = ',', allow_hyphen_values = true, value_name = "LIST")]
    controllers: Vec<String>,
    /// NAME=true or NAME=false, comma-separated. Give the agent the same as the hub
    #[arg(long, value_name = "LIST")]
    feature_gates: Vec<Gates>,
    /// Which events to record
    #[arg(long, value_enum, default_value = "changes")]
    events: Events,
    /// How many requests may be in flight to the hub's API server
    #[arg(long, default_value = "8", value_name = "N")]
    max_hub_requests: NonZeroUsize,
    /// The duration of the Lease on the hub that shows the agent alive
    #[arg(long, default_value = "40s", value_parser = positive_duration, value_name = "TIME")]
    cluster_lease_duration: Duration,
    /// It is renewed after this share of its duration
    #[arg(long, default_value = "0.25", value_parser = fraction, value_name = "SHARE")]
    cluster_lease_renew_interval_fraction: f64,
    #[command(flatten)]
    endpoints: EndpointFlags,
    #[command(flatten)]
    described: ClusterFlags,
    #[command(flatten)]
    renewal: RenewalFlags,
    #[command(flatten)]
    probing: ProbingFlags,
    #[command(flatten)]
    election: ElectionFlags,
    #[command(flatten)]
    log: LogFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Cluster (for an agent that may write its Cluster's spec)")]
struct ClusterFlags {
    /// The address of the member's API server
    #[arg(long = "cluster-api-endpoint", value_name = "URL")]
    endpoint: Option<String>,
    /// The member's cloud provider
    #[arg(long = "cluster-provider", value_name = "NAME")]
    provider: Option<String>,
    /// The member's region
    #[arg(long = "cluster-region", value_name = "NAME")]
    region: Option<String>,
    /// The member's zones, separated by commas
    #[arg(long = "cluster-zones", value_name = "NAMES", value_delimiter = ',')]
    zones: Vec<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Certificate")]
struct RenewalFlags {
    /// The time between looks at the certificate
    #[arg(long = "cert-rotation-checking-interval", default_value = "5m", value_parser = positive_duration, value_name = "TIME")]
    check_period: Duration,
    /// Renew it when no more than this share of its life is left
    #[arg(long = "cert-rotation-remaining-time-threshold", default_value = "0.2", value_parser = fraction, value_name = "SHARE")]
    threshold: f64,
    /// Where the member has the Secret karmada-kubeconfig. Without it, a renewal rewrites --karmada-kubeconfig
    #[arg(long = "karmada-kubeconfig-namespace", default_value = keys::SYSTEM_NAMESPACE, value_name = "NAME")]
    secret_namespace: String,
}

pub async fn run(flags: Flags, inert: Vec<String>) -> anyhow::Result<()> {
    let has = |item: &str| flags.controllers.iter().any(|given| given == item);
    let runs = |name: &str| (has("*") || has(name)) && !has(&format!("-{name}"));
    for name in flags.controllers.iter().map(|item| item.strip_prefix('-').unwrap_or(item)) {
        let is_known = name == "*" || CONTROLLERS.contains(&name) || ABSENT.contains(&name);
        ensure!(is_known, "unknown controller {name:?}; the known ones are {}", CONTROLLERS.join(", "));
    }
    let period = flags.cluster_lease_duration.mul_f64(flags.cluster_lease_renew_interval_fraction);
    ensure!(!period.is_zero(), "--cluster-lease-renew-interval-fraction must be more than 0");
    let gates = flags.feature_gates.iter().cloned().fold(Gates::default(), Gates::and);
    let (
        ClusterFlags { endpoint, provider, region, zones },
        RenewalFlags { check_period, threshold, secret_namespace },
    ) = (flags.described, flags.renewal);
    let [api_endpoint, provider, region] = [endpoint, provider, region].map(Option::unwrap_or_default);
    let options = Options {
        cluster: flags.cluster_name,
        described: ClusterSpec { api_endpoint, provider, region, zones, ..ClusterSpec::default() },
        hub: HubLogin { kubeconfig: flags.karmada_kubeconfig, context: flags.karmada_context },
        max_hub_requests: flags.max_hub_requests.get(),
        election: flags.election.election()?,
        member: Settings {
            writes_status: runs("clusterStatus"),
            applies_works: runs("execution"),
            ..flags.probing.settings(&gates, true)
        },
        heartbeat: Heartbeat { lease_duration: flags.cluster_lease_duration, period },
        renewal: runs("certRotation").then_some(Renewal { check_period, threshold, secret_namespace }),
        events: flags.events.into(),
        reports_status: runs("workStatus"),
        removes_safely: gates.is_on(Gate::SafeRemoval),
    };
    options.hub.load().await?;
    let member = convoy_kubeconfig::load(flags.kubeconfig.as_deref(), None).await?;

    let absent = ABSENT
        .into_iter()
        .filter(|name| has(name))
        .map(|name| format!("controller {name} has no effect: the hub collects endpoints through the tunnel"));
    flags.log.start(inert.into_iter().chain(gates.without_effect()).chain(absent));
    let ((health, _tasks), shutdown) = (flags.endpoints.serve().await?, crate::shutdown::requested()?);
    let on_ready = move || health.set(Stage::Controlling);
    Ok(tokio::spawn(async move { Box::pin(convoy_agent::run(&member, options, on_ready, shutdown)).await }).await??)
}
