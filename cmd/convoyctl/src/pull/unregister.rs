//! `convoyctl unregister`.

use std::path::PathBuf;

use anyhow::ensure;
use convoy_api::keys;
use convoy_join::{Unjoin, Unregister};

use crate::hub::HubFlags;
use crate::membership::{LeavingFlags, print_remains};
use crate::output;

#[derive(clap::Args)]
#[group(skip)]
pub struct Flags {
    /// The cluster's name in the federation
    name: String,
    /// The member's kubeconfig; with it, the agent is removed from the member
    #[arg(long, value_name = "FILE")]
    cluster_kubeconfig: Option<PathBuf>,
    /// The member's context in that kubeconfig [default: the current one]
    #[arg(long, value_name = "NAME")]
    cluster_context: Option<String>,
    /// The hub's kubeconfig [default: --kubeconfig, or else the agent's own]
    #[arg(long, value_name = "FILE")]
    karmada_config: Option<PathBuf>,
    /// The name of the agent's Deployment
    #[arg(long, default_value = "karmada-agent", value_name = "NAME")]
    agent_name: String,
    /// The agent's namespace in the member
    #[arg(short, long, default_value = keys::SYSTEM_NAMESPACE, value_name = "NAME")]
    namespace: String,
    #[command(flatten)]
    leaving: LeavingFlags,
    #[arg(long, hide = true)]
    cluster_namespace: Option<String>,
}

impl Flags {
    pub async fn run(self, given: &HubFlags) -> anyhow::Result<()> {
        if self.cluster_namespace.is_some() {
            output::note("warning: --cluster-namespace has no effect: the agent keeps nothing there");
        }
        let load = async |file: Option<&PathBuf>, context: Option<&str>| match (file, context) {
            (None, None) => Ok(None),
            _ => convoy_kubeconfig::load(file.map(PathBuf::as_path), context).await.map(Some),
        };
        let hub =
            load(self.karmada_config.as_ref().or(given.kubeconfig.as_ref()), given.karmada_context.as_deref()).await?;
        let member = load(self.cluster_kubeconfig.as_ref(), self.cluster_context.as_deref()).await?;
        ensure!(
            hub.is_some() || member.is_some(),
            "pass the member's kubeconfig with --cluster-kubeconfig, or the hub's with --karmada-config"
        );
        let Self { name, leaving: LeavingFlags { wait, force, dry_run }, namespace, agent_name, .. } = self;
        let unregister =
            Unregister { removal: Unjoin { name, namespace: None, wait, force, dry_run }, namespace, agent_name };
        print_remains(&unregister.removal.name, unregister.run(hub, member).await?)?;
        let outcome = if dry_run { "can be unregistered (dry run)" } else { "is unregistered successfully" };
        output::print(format_args!("cluster({}) {outcome}", unregister.removal.name))
    }
}
