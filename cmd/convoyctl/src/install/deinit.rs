//! `convoyctl deinit`.

use convoy_runtime::Key;

use super::{HostFlags, confirm};
use crate::hub::HubFlags;
use crate::output;

#[derive(clap::Args)]
#[group(skip)]
pub struct Flags {
    #[command(flatten)]
    host: HostFlags,
    /// Ask no question
    #[arg(short, long)]
    force: bool,
    /// Delete the namespace too, with the hub's volume claims and keys
    #[arg(long)]
    purge_namespace: bool,
    /// Only list what would be deleted
    #[arg(long)]
    dry_run: bool,
}

impl Flags {
    pub async fn run(self, hub: &HubFlags) -> anyhow::Result<()> {
        let host = self.host.connect(hub).await?;
        let namespace = &self.host.namespace;
        let removals = convoy_installer::init::removals(&host, namespace, self.purge_namespace).await?;
        if removals.is_empty() {
            return output::print(format_args!("{namespace} has nothing of `convoyctl init` to remove"));
        }
        if !self.dry_run && !self.force {
            let data = if self.purge_namespace { "and all its data" } else { "but keep its data" };
            confirm(&format!("Remove the hub in {namespace}, {data}?"))?;
        }
        for removal @ (resource, object) in &removals {
            if !self.dry_run {
                host.remove(std::slice::from_ref(removal)).await?;
            }
            let suffix = if self.dry_run { " (dry run)" } else { "" };
            output::print(format_args!("{} {} deleted{suffix}", resource.kind, Key::in_json(object)))?;
        }
        Ok(())
    }
}
