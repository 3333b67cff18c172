//! `convoyctl release`.

use crate::hub::HubFlags;
use crate::object::ObjectFlags;
use crate::output;

#[derive(clap::Args)]
#[group(skip)]
#[command(after_help = "The held copies go although nothing healthy replaces them, the last copy too. For a workload \
    that stops first, you vouch that its pods in an unreachable cluster have ended.\n\n\
    The label convoy.dev/hold, a pause and the brake still apply.")]
pub struct Flags {
    #[command(flatten)]
    object: ObjectFlags,
    /// Show what is held, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Flags {
    pub async fn run(self, hub: &HubFlags) -> anyhow::Result<()> {
        let (hub, id) = self.object.find(hub).await?;
        let held = hub.release(&id, self.dry_run).await?;
        if held.is_empty() {
            return output::print(format_args!("{id} has no held copies"));
        }
        let rows = held.into_iter().map(|copy| {
            [copy.cluster_name, copy.replicas.map_or("-".to_owned(), |count| count.to_string()), copy.message]
        });
        output::print(output::table(["CLUSTER", "REPLICAS", "HELD BECAUSE"], rows))?;
        output::print(format_args!("{id} released{}", if self.dry_run { " (dry run)" } else { "" }))
    }
}
