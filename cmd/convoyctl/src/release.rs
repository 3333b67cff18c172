//! `convoyctl release`.

use anyhow::ensure;

use crate::hub::HubFlags;
use crate::object::ObjectFlags;
use crate::output;

#[derive(clap::Args)]
#[group(skip)]
#[command(after_help = "The held copies go although nothing healthy replaces them. Their bound claims stay in the \
    member as leftovers, so the workload starts on empty volumes. For a workload that stops first, you vouch that its \
    pods in an unreachable cluster have ended.\n\n\
    A workload with the annotation convoy.dev/data=copy never leaves its data: a release tries its failed move again.\n\n\
    The label convoy.dev/hold, a pause and the brake still apply.")]
pub struct Flags {
    #[command(flatten)]
    object: ObjectFlags,
    /// Release also the only copy that serves
    #[arg(long)]
    force: bool,
    /// Show what is held and what a release would stop, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Flags {
    pub async fn run(self, hub: &HubFlags) -> anyhow::Result<()> {
        let (hub, id) = self.object.find(hub).await?;
        let release = hub.prepare_release(&id).await?;
        if release.copies.is_empty() {
            return output::print(format_args!("{id} has no held copies"));
        }
        let rows = release.copies.iter().map(|copy| {
            let replicas = copy.held.replicas.map_or("-".to_owned(), |count| count.to_string());
            [copy.held.cluster_name.clone(), replicas, copy.effect.clone(), copy.held.message.clone()]
        });
        output::print(output::table(["CLUSTER", "REPLICAS", "A RELEASE", "HELD BECAUSE"], rows))?;
        if release.stops_all_that_serves && !self.force {
            let refusal = format!("this would stop the only copy of {id} that serves; pass --force if that is meant");
            ensure!(self.dry_run, refusal);
            output::note(format_args!("warning: {refusal}"));
        }
        if !self.dry_run {
            hub.release(&id, &release).await?;
        }
        output::print(format_args!("{id} released{}", if self.dry_run { " (dry run)" } else { "" }))
    }
}
