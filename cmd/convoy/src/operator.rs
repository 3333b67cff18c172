//! `convoy operator`: flags and wiring.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use convoy_hub::Stage;
use convoy_installer::Operator;
use convoy_options::positive_duration;
use convoy_runtime::{Client, ClientOptions, Key, lead};
use serde_json::json;

use crate::election::ElectionFlags;
use crate::endpoints::EndpointFlags;
use crate::logging::LogFlags;

#[derive(Args)]
pub struct Flags {
    /// The kubeconfig of the cluster that has the Karmada objects [default: the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Convoy's image, for hubs that name none
    #[arg(long, default_value = "convoy", value_name = "NAME")]
    image_repository: String,
    /// Its tag. Changing it upgrades those hubs
    #[arg(long, default_value = env!("CARGO_PKG_VERSION"), value_name = "TAG")]
    image_tag: String,
    /// Secrets in each hub's namespace to pull images with
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    image_pull_secrets: Vec<String>,
    /// The time between two looks at an installation
    #[arg(long, default_value = "15s", value_parser = positive_duration, value_name = "TIME")]
    repair_period: Duration,
    #[command(flatten)]
    endpoints: EndpointFlags,
    #[command(flatten)]
    election: ElectionFlags,
    #[command(flatten)]
    log: LogFlags,
}

pub async fn run(flags: Flags, inert: Vec<String>) -> anyhow::Result<()> {
    let lease = flags.election.election()?.map(|(namespace, timing)| (Key::new(&namespace, "convoy-operator"), timing));
    let config = convoy_kubeconfig::load(flags.kubeconfig.as_deref(), None).await?;
    let client = Client::new(&config, &ClientOptions::default())?;
    flags.log.start(inert);
    let ((health, _tasks), shutdown) = (flags.endpoints.serve().await?, crate::shutdown::requested()?);
    convoy_installer::install_api(&client).await?;

    let image = json!({"repository": flags.image_repository, "tag": flags.image_tag});
    let defaults = json!({"hub": {"image": image}, "imagePullSecrets": flags.image_pull_secrets});
    let operate =
        |fence| Operator::run(client.fenced(fence), defaults, flags.repair_period, || health.set(Stage::Controlling));
    Box::pin(lead(&client, lease, || health.set(Stage::Standby), shutdown, operate)).await?;
    Ok(())
}
