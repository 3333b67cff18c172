//! `convoyctl drain`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use convoy_api::TemplateId;
use convoy_ctl::Hub;
use convoy_join::Taints;
use convoy_options::{PlanningFlags, duration};
use convoy_preview::Departure;
use convoy_safe_removal::name_claims;

use crate::hub::HubFlags;
use crate::output;

const ROUND: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[group(skip)]
#[command(after_help = "Cordons the cluster, and moves each object as safely as a policy edit would. The moves go on \
    if this command ends; `convoyctl uncordon` calls off those that nothing has replaced yet.\n\n\
    A workload whose claims are bound stays, unless it has the annotation convoy.dev/data=copy, which carries its data, \
    or convoy.dev/data=leave. The claims themselves always stay; `convoyctl leftovers` lists them.\n\n\
    Exits with 0 once the cluster is empty, and with 1 if something stays.")]
pub struct Flags {
    /// The cluster's name in the federation
    cluster: String,
    /// How long to follow the moves
    #[arg(long, default_value = "10m", value_parser = duration, value_name = "TIME")]
    timeout: Duration,
    /// Show what would move and what could not, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    planning: PlanningFlags,
}

impl Flags {
    pub async fn run(self, hub: &HubFlags) -> anyhow::Result<()> {
        let cluster = &self.cluster;
        let planner = self.planning.planner(Arc::default())?;
        let config = hub.config().await?;
        let hub = Hub::connect(&config).await?;
        Taints { cluster: cluster.clone(), dry_run: self.dry_run }.set_cordoned(config, true).await?;
        let started = Instant::now();
        let mut shown = BTreeMap::<TemplateId, String>::new();
        let left = loop {
            let left = hub.drain(&planner, cluster, self.dry_run).await?;
            let now: BTreeMap<_, _> = left.iter().map(|(id, departure)| (id.clone(), describe(departure))).collect();
            let is_moving = left.iter().any(|(_, departure)| !matches!(departure, Departure::Stuck(_)));
            for id in shown.keys().filter(|id| !now.contains_key(id)) {
                output::note(format_args!("{id}: has left"));
            }
            if !is_moving || self.dry_run || started.elapsed() >= self.timeout {
                break now;
            }
            for (id, state) in now.iter().filter(|(id, state)| shown.get(id) != Some(state)) {
                output::note(format_args!("{id}: {state}"));
            }
            shown = now;
            tokio::time::sleep(ROUND).await;
        };
        if left.is_empty() {
            return output::print(format_args!(
                "{cluster} cluster drained{}",
                if self.dry_run { " (dry run)" } else { "" }
            ));
        }
        let count = left.len();
        output::print(output::table(["OBJECT", "STATE"], left.into_iter().map(|(id, state)| [id.to_string(), state])))?;
        ensure!(self.dry_run, "{cluster} is cordoned, and {count} of its objects are still there");
        Ok(())
    }
}

fn describe(departure: &Departure) -> String {
    match departure {
        Departure::Begin { hold: None, claims: None, .. } => "can move".to_owned(),
        Departure::Begin { hold: None, claims: Some(claims), is_copied: true, .. } => {
            let size = convoy_data_copy::size(claims.capacity.unsigned_abs());
            format!("can move, with up to {size} in its {}", name_claims(claims))
        }
        Departure::Begin { hold: None, claims: Some(claims), .. } => {
            format!("can move, and leaves its {}", name_claims(claims))
        }
        Departure::UnderWay(why) => format!("moving: {why}"),
        Departure::Stuck(why) | Departure::Begin { hold: Some(why), .. } => format!("cannot move: {why}"),
    }
}
