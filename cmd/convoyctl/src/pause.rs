//! `convoyctl pause` and `resume`.

use convoy_join::Pause;

use crate::hub::HubFlags;
use crate::output;

#[derive(clap::Args)]
#[group(skip)]
pub struct Flags {
    /// The clusters [default: the whole federation]
    #[arg(value_name = "CLUSTER")]
    clusters: Vec<String>,
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Flags {
    pub async fn pause(self, hub: &HubFlags) -> anyhow::Result<()> {
        self.request().pause(hub.config().await?).await?;
        self.report("paused")
    }

    pub async fn resume(self, hub: &HubFlags) -> anyhow::Result<()> {
        let resumed = self.request().resume(hub.config().await?).await?;
        if let Some(why) = resumed.brake {
            output::print(format_args!(
                "The brake was on: {why}. {} removals were waiting.",
                resumed.waiting_removals
            ))?;
        }
        if resumed.is_all_paused {
            output::note("note: the whole federation is still paused; run `convoyctl resume` with no cluster");
        }
        if !resumed.still_paused.is_empty() {
            output::note(format_args!("note: still paused by name: {}", resumed.still_paused.join(", ")));
        }
        self.report("resumed")
    }

    fn request(&self) -> Pause {
        Pause { clusters: self.clusters.clone(), dry_run: self.dry_run }
    }

    fn report(&self, outcome: &str) -> anyhow::Result<()> {
        let what = if self.clusters.is_empty() { "all clusters".to_owned() } else { self.clusters.join(", ") };
        output::print(format_args!("writes to {what} {outcome}{}", if self.dry_run { " (dry run)" } else { "" }))
    }
}
