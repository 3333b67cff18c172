//! The flags that say which hub to talk to.

use std::path::PathBuf;

use convoy_ctl::get::Kubectl;
use kube::Config;

#[derive(clap::Args)]
#[command(next_help_heading = "Hub")]
pub struct HubFlags {
    /// The hub's kubeconfig [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The hub's context in that kubeconfig [default: the current one]
    #[arg(long, global = true, value_name = "NAME")]
    pub karmada_context: Option<String>,
}

impl HubFlags {
    pub async fn config(&self) -> anyhow::Result<Config> {
        Ok(convoy_kubeconfig::load(self.kubeconfig.as_deref(), self.karmada_context.as_deref()).await?)
    }

    pub fn kubectl(&self) -> Kubectl {
        Kubectl::on_hub(self.kubeconfig.as_deref(), self.karmada_context.as_deref())
    }
}
