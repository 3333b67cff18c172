//! `convoyctl rotate` and `convoyctl revoke`.

use std::path::PathBuf;

use convoy_join::Rotate;

use crate::hub::HubFlags;
use crate::output;

#[derive(clap::Args)]
#[group(skip)]
pub struct Flags {
    /// The push cluster's name in the federation
    name: String,
    /// The member's kubeconfig, for a member whose tokens have expired or that was rebuilt [default: use the hub's token]
    #[arg(long, value_name = "FILE")]
    cluster_kubeconfig: Option<PathBuf>,
    /// The member's context in that kubeconfig [default: the current one]
    #[arg(long, value_name = "NAME")]
    cluster_context: Option<String>,
    /// Store tokens that never expire, for a member that caps their lifetime
    #[arg(long)]
    permanent_tokens: bool,
    /// Accept a rebuilt member that has a new address too
    #[arg(long)]
    force: bool,
}

impl Flags {
    pub async fn run(self, hub: &HubFlags) -> anyhow::Result<()> {
        let member = match (self.cluster_kubeconfig.as_deref(), self.cluster_context.as_deref()) {
            (None, None) => None,
            (file, context) => Some(convoy_kubeconfig::load(file, context).await?),
        };
        let rotate = Rotate { name: self.name, permanent_tokens: self.permanent_tokens, force: self.force };
        for warning in Box::pin(rotate.run(hub.config().await?, member)).await? {
            output::note(format_args!("warning: {warning}"));
        }
        output::print(format_args!("cluster({}) has new tokens, and the old ones are revoked", rotate.name))
    }
}

#[derive(clap::Args)]
#[group(skip)]
pub struct RevokeFlags {
    /// The pull cluster's name in the federation
    name: String,
}

impl RevokeFlags {
    pub async fn run(self, hub: &HubFlags) -> anyhow::Result<()> {
        let name = &self.name;
        convoy_join::revoke_agent(hub.config().await?, name).await?;
        output::print(format_args!(
            "The agent of cluster({name}) is revoked. For a new one, run `convoyctl token create --replace {name} --print-register-command`."
        ))
    }
}
