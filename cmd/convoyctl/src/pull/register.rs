//! `convoyctl register`.

use std::time::Duration;

use anyhow::ensure;
use clap::value_parser;
use convoy_api::{ClusterSpec, keys};
use convoy_join::{Bootstrap, Register};
use convoy_options::positive_duration;

use crate::hub::HubFlags;
use crate::membership::PlaceFlags;
use crate::output;

#[derive(clap::Args)]
#[group(skip)]
#[command(
    after_help = "Here --kubeconfig is the member's. `convoyctl token create --print-register-command` prints the rest."
)]
#[expect(clippy::struct_excessive_bools, reason = "independent switches")]
pub struct Flags {
    /// The hub's API server
    #[arg(value_name = "HOST:PORT")]
    address: String,
    /// A bootstrap token of the hub
    #[arg(long, env = "CONVOY_BOOTSTRAP_TOKEN", hide_env_values = true)]
    token: String,
    /// The hash that the hub's authority must have: sha256:HEX. Several may be given
    #[arg(long, value_delimiter = ',', value_name = "HASH")]
    discovery_token_ca_cert_hash: Vec<String>,
    /// Do without that hash, and trust whoever knows the token
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(action = clap::ArgAction::Set, default_value = "false", default_missing_value = "true")]
    discovery_token_unsafe_skip_ca_verification: bool,
    /// How long to wait for the hub, for the certificate, and for the agent
    #[arg(long, default_value = "5m", value_parser = positive_duration, value_name = "TIME")]
    discovery_timeout: Duration,
    /// The member's context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The agent's namespace in the member
    #[arg(short, long, default_value = keys::SYSTEM_NAMESPACE, value_name = "NAME")]
    namespace: String,
    /// The cluster's name in the federation [default: its name in the kubeconfig]
    #[arg(long, value_name = "NAME")]
    cluster_name: Option<String>,
    #[command(flatten)]
    place: PlaceFlags,
    /// Have the agent renew its certificate
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(action = clap::ArgAction::Set, default_value = "true", default_missing_value = "true")]
    enable_cert_rotation: bool,
    /// The life of that certificate. The hub's signer may shorten it
    #[arg(long, default_value_t = 31_536_000, value_parser = value_parser!(u32).range(600..=i64::from(i32::MAX)), value_name = "N")]
    cert_expiration_seconds: u32,
    /// An image that has `convoy` on its PATH
    #[arg(long, default_value = concat!("convoy:", env!("CARGO_PKG_VERSION")), value_name = "IMAGE")]
    karmada_agent_image: String,
    /// The number of agents, of which one leads
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u16).range(1..), value_name = "N")]
    karmada_agent_replicas: u16,
    /// Check the member and the hub's identity, and change nothing
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(action = clap::ArgAction::Set, default_value = "false", default_missing_value = "true")]
    dry_run: bool,
    /// Only store the agent's login in the member, unless it has one, and start no agent
    #[arg(long, conflicts_with = "dry_run")]
    login_only: bool,
    #[arg(long, hide = true)]
    cluster_namespace: Option<String>,
    #[arg(long, hide = true)]
    proxy_server_address: Option<String>,
}

impl Flags {
    pub async fn run(self, given: &HubFlags) -> anyhow::Result<()> {
        ensure!(
            !self.discovery_token_ca_cert_hash.is_empty() || self.discovery_token_unsafe_skip_ca_verification,
            "pass --discovery-token-ca-cert-hash, or --discovery-token-unsafe-skip-ca-verification to go without"
        );
        ensure!(
            given.karmada_context.is_none(),
            "register reads only the member's kubeconfig; name its context with --context"
        );
        if self.cluster_namespace.is_some() || self.proxy_server_address.is_some() {
            output::note(
                "warning: --cluster-namespace and --proxy-server-address have no effect: the hub reaches the member through its agent's tunnel",
            );
        }
        let token = self.token.parse()?;
        let file = given.kubeconfig.as_deref();
        let context = self.context.as_deref();
        let member = convoy_kubeconfig::load(file, context).await?;
        let [provider, region] = [self.place.provider, self.place.region].map(Option::unwrap_or_default);
        let bootstrap = Bootstrap {
            name: self.cluster_name.map_or_else(|| convoy_kubeconfig::current_cluster(file, context), Ok)?,
            address: self.address,
            token,
            pins: self.discovery_token_ca_cert_hash,
            described: ClusterSpec { provider, region, zones: self.place.zones, ..ClusterSpec::default() },
            certificate_lifetime: Duration::from_secs(self.cert_expiration_seconds.into()),
            timeout: self.discovery_timeout,
        };
        let register = Register {
            bootstrap,
            namespace: self.namespace,
            image: self.karmada_agent_image,
            replicas: self.karmada_agent_replicas,
            renews_certificate: self.enable_cert_rotation,
            dry_run: self.dry_run,
        };
        if self.login_only { register.store_login(member).await } else { register.run(member).await }?;
        let outcome = if self.dry_run { "can ask to be registered (dry run)" } else { "is joined successfully" };
        output::print(format_args!("cluster({}) {outcome}", register.bootstrap.name))
    }
}
