//! The flags that push and pull members share, as they join and as they leave.

use std::time::Duration;

use convoy_join::Departed;
use convoy_options::positive_duration;

use crate::leftovers::{Row, table};
use crate::output;

#[derive(clap::Args)]
#[group(skip)]
pub struct PlaceFlags {
    /// The member's cloud provider
    #[arg(long = "cluster-provider", value_name = "NAME")]
    pub provider: Option<String>,
    /// The member's region
    #[arg(long = "cluster-region", value_name = "NAME")]
    pub region: Option<String>,
    /// The member's zones, separated by commas
    #[arg(long = "cluster-zones", value_name = "NAMES", value_delimiter = ',')]
    pub zones: Vec<String>,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct LeavingFlags {
    /// How long to wait for Convoy's objects to be removed from the member
    #[arg(long, default_value = "60s", value_parser = positive_duration, value_name = "TIME")]
    pub wait: Duration,
    /// Remove last copies, and let workloads leave their bound claims. Go on when the wait is over or the member
    /// fails, leaving objects in it
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(action = clap::ArgAction::Set, default_value = "false", default_missing_value = "true")]
    pub force: bool,
    /// Make every check, and change nothing
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(action = clap::ArgAction::Set, default_value = "false", default_missing_value = "true")]
    pub dry_run: bool,
}

pub fn print_remains(cluster: &str, Departed { warnings, leftovers }: Departed) -> anyhow::Result<()> {
    for warning in warnings {
        output::note(format_args!("warning: {warning}"));
    }
    let rows: Vec<_> =
        leftovers.objects.into_iter().map(|leftover| Row { cluster: cluster.to_owned(), leftover }).collect();
    if rows.is_empty() {
        return Ok(());
    }
    output::print(table(&rows))?;
    output::note(format_args!(
        "leftovers in {cluster}: {}; `convoyctl leftovers {cluster} --cluster-kubeconfig FILE` lists and deletes them",
        leftovers.count
    ));
    Ok(())
}
