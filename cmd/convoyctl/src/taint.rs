//! `convoyctl cordon`, `uncordon` and `taint`.

use anyhow::ensure;
use convoy_join::{TaintEdit, Taints};

use crate::hub::HubFlags;
use crate::output;

#[derive(clap::Args)]
#[group(skip)]
struct DryRun {
    /// Make every check, and change nothing
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(action = clap::ArgAction::Set, default_value = "false", default_missing_value = "true")]
    dry_run: bool,
}

impl DryRun {
    fn of(&self, cluster: &str) -> Taints {
        Taints { cluster: cluster.to_owned(), dry_run: self.dry_run }
    }

    /// Mentions a dry run on standard error. Standard output matches karmadactl's, which is the same as for a real run.
    fn remind(&self) {
        if self.dry_run {
            output::note("dry run: nothing was changed");
        }
    }
}

#[derive(clap::Args)]
#[group(skip)]
pub struct CordonFlags {
    /// The cluster's name in the federation
    cluster: String,
    #[command(flatten)]
    mode: DryRun,
}

impl CordonFlags {
    pub async fn run(self, hub: &HubFlags, cordoned: bool) -> anyhow::Result<()> {
        let changed = self.mode.of(&self.cluster).set_cordoned(hub.config().await?, cordoned).await?;
        let already = if changed { "" } else { "already " };
        let state = if cordoned { "cordoned" } else { "uncordoned" };
        output::print(format_args!("{} cluster {already}{state}", self.cluster))?;
        self.mode.remind();
        Ok(())
    }
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Flags {
    #[arg(value_parser = ["cluster", "clusters"], ignore_case = true, value_name = "TYPE")]
    _resource: String,
    /// Cluster names, then taints: KEY[=VALUE]:EFFECT adds one; KEY:EFFECT- and KEY- remove
    #[arg(required = true, value_name = "NAME|TAINT")]
    words: Vec<String>,
    /// Replace the value of a taint that has the same key and effect
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(action = clap::ArgAction::Set, default_value = "false", default_missing_value = "true")]
    overwrite: bool,
    #[command(flatten)]
    mode: DryRun,
}

impl Flags {
    pub async fn run(self, hub: &HubFlags) -> anyhow::Result<()> {
        let names = self.words.iter().take_while(|word| !word.contains(['=', ':']) && !word.ends_with('-')).count();
        let (clusters, edits) = self.words.split_at(names);
        ensure!(!clusters.is_empty(), "name a cluster before the taints");
        ensure!(
            !edits.is_empty(),
            "at least one taint update is required; write KEY[=VALUE]:EFFECT, or KEY- to remove"
        );
        let edits = edits.iter().map(|edit| edit.parse()).collect::<Result<Vec<TaintEdit>, _>>()?;
        let outcome = match edits.iter().filter(|edit| matches!(edit, TaintEdit::Add(_))).count() {
            0 if !self.overwrite => "untainted",
            added if !self.overwrite && added == edits.len() => "tainted",
            _ => "modified",
        };
        let config = hub.config().await?;
        for cluster in clusters {
            self.mode.of(cluster).edit(config.clone(), &edits, self.overwrite).await?;
            output::print(format_args!("cluster/{cluster} {outcome}"))?;
        }
        self.mode.remind();
        Ok(())
    }
}
