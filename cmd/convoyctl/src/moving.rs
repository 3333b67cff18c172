//! `convoyctl move`.

use std::sync::Arc;

use convoy_options::PlanningFlags;

use crate::hub::HubFlags;
use crate::object::ObjectFlags;
use crate::output;

#[derive(clap::Args)]
#[group(skip)]
#[command(
    after_help = "The move is as safe as one after a policy edit, and carries the workload's claims if it has the \
    annotation convoy.dev/data=copy. It is refused if the policy leaves no such choice, as one with static weights does. \
    `convoyctl why` follows it."
)]
pub struct Flags {
    #[command(flatten)]
    object: ObjectFlags,
    /// The cluster whose whole share moves
    #[arg(long, value_name = "CLUSTER")]
    from: String,
    /// The cluster that takes it
    #[arg(long, value_name = "CLUSTER")]
    to: String,
    /// Check the move, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    planning: PlanningFlags,
}

impl Flags {
    pub async fn run(self, hub: &HubFlags) -> anyhow::Result<()> {
        let (Self { from, to, dry_run, .. }, planner) = (&self, self.planning.planner(Arc::default())?);
        let (hub, id) = self.object.find(hub).await?;
        hub.move_share(&planner, &id, [from, to], *dry_run).await?;
        output::print(format_args!("{id} moves from {from} to {to}{}", if *dry_run { " (dry run)" } else { "" }))
    }
}
