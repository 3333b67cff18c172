//! `convoyctl unjoin`.

use std::path::PathBuf;

use convoy_join::Unjoin;

use crate::hub::HubFlags;
use crate::membership::{LeavingFlags, print_remains};
use crate::output;

#[derive(clap::Args)]
#[group(skip)]
pub struct Flags {
    /// The cluster's name in the federation
    name: String,
    /// The member's kubeconfig; with it, the hub's accounts are removed from the member
    #[arg(long, value_name = "FILE")]
    cluster_kubeconfig: Option<PathBuf>,
    /// The member's context in that kubeconfig [default: the one named as the cluster, or else the current one]
    #[arg(long, value_name = "NAME", requires = "cluster_kubeconfig")]
    cluster_context: Option<String>,
    /// Where join put the accounts [default: the namespace of the cluster's Secret]
    #[arg(long, value_name = "NAME")]
    cluster_namespace: Option<String>,
    #[command(flatten)]
    leaving: LeavingFlags,
}

impl Flags {
    pub async fn run(self, hub: &HubFlags) -> anyhow::Result<()> {
        let hub = hub.config().await?;
        let member = self.member().await?;
        let Self { name, cluster_namespace: namespace, leaving: LeavingFlags { wait, force, dry_run }, .. } = self;
        let unjoin = Unjoin { name, namespace, wait, force, dry_run };
        print_remains(&unjoin.name, unjoin.run(hub, member).await?)?;
        let outcome = if dry_run { "can be unjoined (dry run)" } else { "is unjoined successfully" };
        output::print(format_args!("cluster({}) {outcome}", unjoin.name))
    }

    async fn member(&self) -> Result<Option<kube::Config>, convoy_kubeconfig::Error> {
        let Some(file) = self.cluster_kubeconfig.as_deref() else { return Ok(None) };
        let context = self.cluster_context.as_deref();
        match convoy_kubeconfig::load(Some(file), context.or(Some(&self.name))).await {
            // Fall back to the current context, which is the one that `join` used. Trying it is safe, because `unjoin`
            // checks that the member is the right cluster.
            Err(convoy_kubeconfig::Error::UnknownContext { .. }) if context.is_none() => {
                convoy_kubeconfig::load(Some(file), None).await.map(Some)
            }
            loaded => loaded.map(Some),
        }
    }
}
