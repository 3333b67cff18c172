//! `convoy certificates`: flags and wiring.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use convoy_hub::Stage;
use convoy_installer::certificates::Settings;
use convoy_options::positive_duration;
use convoy_runtime::{Client, ClientOptions};

use crate::endpoints::EndpointFlags;
use crate::logging::LogFlags;

#[derive(Args)]
pub struct Flags {
    /// The host cluster's kubeconfig [default: the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// What the names of the hub's Secrets and Services start with
    #[arg(long)]
    name: String,
    /// Their namespace
    #[arg(long, value_name = "NAME")]
    namespace: String,
    /// The host cluster's DNS domain
    #[arg(long, default_value = "cluster.local", value_name = "DOMAIN")]
    cluster_domain: String,
    /// The life of a certificate, which is renewed after two thirds of it
    #[arg(long, default_value = "8760h", value_parser = positive_duration, value_name = "TIME")]
    validity: Duration,
    /// A further name or address of the hub's API server
    #[arg(long, value_name = "HOST")]
    api_server_host: Vec<String>,
    /// A further name or address of etcd
    #[arg(long, value_name = "HOST")]
    etcd_host: Vec<String>,
    /// Make no certificates for etcd
    #[arg(long)]
    external_etcd: bool,
    /// A Secret with tls.crt and a PKCS #8 tls.key, in place of a generated authority
    #[arg(long, value_name = "NAME")]
    authority_secret: Option<String>,
    #[command(flatten)]
    endpoints: EndpointFlags,
    #[command(flatten)]
    log: LogFlags,
}

pub async fn run(flags: Flags) -> anyhow::Result<()> {
    let config = convoy_kubeconfig::load(flags.kubeconfig.as_deref(), None).await?;
    let client = Client::new(&config, &ClientOptions::default())?;
    let settings = Settings {
        name: flags.name,
        namespace: flags.namespace,
        cluster_domain: flags.cluster_domain,
        validity: flags.validity,
        api_server_hosts: flags.api_server_host,
        etcd_hosts: flags.etcd_host,
        external_etcd: flags.external_etcd,
        authority_secret: flags.authority_secret,
    };
    flags.log.start([]);
    let ((health, _tasks), shutdown) = (flags.endpoints.serve().await?, crate::shutdown::requested()?);
    tokio::select! {
        () = convoy_installer::certificates::run(&client, &settings, || health.set(Stage::Controlling)) => {}
        () = shutdown => {}
    }
    Ok(())
}
