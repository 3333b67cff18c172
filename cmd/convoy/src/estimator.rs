//! `convoy estimator`: flags and wiring.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::bail;
use clap::builder::NonEmptyStringValueParser;
use clap::{ArgAction, Args};
use convoy_estimator::{Identity, ServerTls, Usage, UsageOptions};
use convoy_features::{Gate, Gates};
use convoy_hub::{Stage, listen};
use convoy_runtime::{Client, ClientOptions, Task};

use crate::endpoints::EndpointFlags;
use crate::logging::LogFlags;

#[derive(Args)]
#[command(mut_arg("health_probe_bind_address", |flag| flag.default_value(":10351")))]
pub struct Flags {
    /// The member's kubeconfig
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context in that file, if not the current one
    #[arg(long)]
    context: Option<String>,
    /// The member's name on the hub. A request that names another is refused
    #[arg(long, value_parser = NonEmptyStringValueParser::new(), value_name = "NAME")]
    cluster_name: String,
    /// NAME=true or NAME=false, comma-separated. Only ResourceQuotaEstimate has an effect here
    #[arg(long, value_name = "LIST")]
    feature_gates: Vec<Gates>,
    #[command(flatten)]
    serving: ServingFlags,
    #[command(flatten)]
    log: LogFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Serving")]
struct ServingFlags {
    /// The address for gRPC [default: 0.0.0.0 with --grpc-client-ca-file or --insecure-skip-grpc-client-verify, else 127.0.0.1]
    #[arg(long, value_name = "IP")]
    bind_address: Option<IpAddr>,
    /// Its port
    #[arg(long, default_value_t = convoy_estimator::DEFAULT_PORT, value_parser = clap::value_parser!(u16).range(1..), value_name = "PORT")]
    server_port: u16,
    /// The serving certificate. Without one, gRPC is plain text
    #[arg(long, value_name = "FILE")]
    grpc_auth_cert_file: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE")]
    grpc_auth_key_file: Option<PathBuf>,
    /// Serve only clients that have a certificate from these authorities
    #[arg(long, value_name = "FILE")]
    grpc_client_ca_file: Option<PathBuf>,
    /// Serve every client that reaches the port, with or without --grpc-client-ca-file
    #[arg(long, default_value = "false", num_args = 0..=1, require_equals = true, default_missing_value = "true", action = ArgAction::Set)]
    insecure_skip_grpc_client_verify: bool,
    #[command(flatten)]
    endpoints: EndpointFlags,
}

impl ServingFlags {
    fn client_ca_file(&self) -> Option<&std::path::Path> {
        if self.insecure_skip_grpc_client_verify { None } else { self.grpc_client_ca_file.as_deref() }
    }

    /// Estimates show the member's nodes and workloads, so they are not offered to a whole network by accident.
    fn address(&self) -> anyhow::Result<SocketAddr> {
        let may_be_public = self.grpc_client_ca_file.is_some() || self.insecure_skip_grpc_client_verify;
        let host = match self.bind_address {
            Some(host) if host.is_loopback() || may_be_public => host,
            Some(host) => bail!(
                "anyone who reaches {host} would be answered; add --grpc-client-ca-file, or --insecure-skip-grpc-client-verify \
                 to allow that"
            ),
            None if may_be_public => Ipv4Addr::UNSPECIFIED.into(),
            None => Ipv4Addr::LOCALHOST.into(),
        };
        Ok(SocketAddr::new(host, self.server_port))
    }

    fn tls(&self) -> anyhow::Result<Option<ServerTls>> {
        match identity("--grpc-auth", self.grpc_auth_cert_file.clone(), self.grpc_auth_key_file.clone())? {
            Some(identity) => Ok(Some(ServerTls::new(&identity, self.client_ca_file())?)),
            // Karmada would ignore the client CA here and serve anyone in plain text. Refuse to start instead.
            None if self.client_ca_file().is_some() => {
                bail!("--grpc-client-ca-file needs TLS; add --grpc-auth-cert-file and --grpc-auth-key-file")
            }
            None => Ok(None),
        }
    }
}

/// The values of the flags `<prefix>-cert-file` and `<prefix>-key-file`.
pub fn identity(prefix: &str, cert: Option<PathBuf>, key: Option<PathBuf>) -> anyhow::Result<Option<Identity>> {
    match (cert, key) {
        (Some(cert_file), Some(key_file)) => Ok(Some(Identity { cert_file, key_file })),
        (None, None) => Ok(None),
        _ => bail!("give both {prefix}-cert-file and {prefix}-key-file, or neither"),
    }
}

pub async fn run(flags: Flags, inert: Vec<String>) -> anyhow::Result<()> {
    let serving = &flags.serving;
    let (tls, address) = (serving.tls()?, serving.address()?);
    let config = convoy_kubeconfig::load(flags.kubeconfig.as_deref(), flags.context.as_deref()).await?;
    let gates = flags.feature_gates.into_iter().fold(Gates::default(), Gates::and);

    flags.log.start(inert.into_iter().chain(gates.without_effect()));
    if serving.client_ca_file().is_none() {
        tracing::warn!(%address, "clients are not authenticated: whoever reaches this address is answered");
    }

    let shutdown = crate::shutdown::requested()?;
    let grpc = listen("--server-port", address).await?;
    let (health, mut tasks) = serving.endpoints.serve().await?;
    let member = Client::new(&config, &ClientOptions::default())?;
    let usage = Arc::new(Usage::start(&member, UsageOptions { quotas: gates.is_on(Gate::ResourceQuotaEstimate) }));
    tasks.push(Task::spawn(convoy_estimator::serve(grpc, tls, flags.cluster_name, usage.clone())));
    tasks.push(Task::spawn(async move {
        usage.wait_for_sync().await;
        health.set(Stage::Controlling);
        tracing::info!(%address, "serving estimates");
    }));
    shutdown.await;
    Ok(())
}
