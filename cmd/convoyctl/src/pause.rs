//! `convoyctl pause` and `resume`.

use convoy_join::Pause;
use jiff::Timestamp;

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

#[derive(clap::Args)]
#[group(skip)]
pub struct PauseFlags {
    #[command(flatten)]
    common: Flags,
    /// Resume by itself at a time such as 2027-01-04T08:00:00+01:00, or after a duration such as 2h
    #[arg(long, value_name = "TIME", value_parser = future_time)]
    until: Option<Timestamp>,
    /// Why, for doctor and the console to show
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

fn future_time(text: &str) -> Result<Timestamp, &'static str> {
    let now = Timestamp::now();
    let after = || now.checked_add(humantime::parse_duration(text).ok()?).ok();
    let time = text
        .parse()
        .ok()
        .or_else(after)
        .ok_or("write a time with its offset, such as 2027-01-04T08:00:00Z, or a duration")?;
    if time > now { Ok(convoy_api::whole_seconds_up(time)) } else { Err("that time has passed") }
}

impl PauseFlags {
    pub async fn pause(self, hub: &HubFlags) -> anyhow::Result<()> {
        self.common.request().pause(hub.config().await?, self.until, self.reason.as_deref()).await?;
        self.common.report(&self.until.map_or("paused".to_owned(), |time| format!("paused until {time}")))
    }
}

impl Flags {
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
