//! `convoyctl takeover`.

mod server_flags;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{bail, ensure};
use convoy_ctl::Hub;
use convoy_preview::Workload;
use convoy_runtime::{Client, ClientOptions};

use crate::hub::HubFlags;
use crate::output::{self, print};

#[derive(clap::Args)]
#[group(skip)]
#[command(
    after_help = "It saves what will be replaced, and changes nothing else. The switch happens when `convoy hub` starts.\n\n\
    A dry run exits with 1 if the take-over would need --force."
)]
pub struct Flags {
    /// Only report what Convoy would write to members, and what it does not support
    #[arg(long)]
    dry_run: bool,
    /// Restore what was replaced, for Karmada to carry on. Stop `convoy hub` first
    #[arg(long)]
    undo: bool,
    /// Go on although objects in members would change, or something is not supported
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    servers: server_flags::Source,
}

impl Flags {
    pub async fn run(self, hub: &HubFlags) -> anyhow::Result<ExitCode> {
        let config = hub.config().await?;
        let client = Client::new(&config, &ClientOptions::default())?;
        if self.undo {
            return self.undo(&client, &config).await;
        }
        if !convoy_takeover::is_karmadas(&client).await? {
            let hub = Hub::connect(&config).await?;
            ensure!(hub.is_convoys(), "this is not a hub of Karmada's; check --kubeconfig and --karmada-context");
            return print("Convoy serves this hub already").map(|()| ExitCode::SUCCESS);
        }
        let is_clean = self.report(&Hub::connect(&config).await?).await?;
        if self.dry_run {
            return Ok(u8::from(!is_clean).into());
        }
        ensure!(is_clean || self.force, "nothing was changed; put right what is listed above, or add --force");
        let count = convoy_takeover::prepare(&client).await?;
        let servers = convoy_takeover::KARMADAS_LEASES.join(", ");
        print(format_args!("Saved {count} objects. Now stop {servers}, and start `convoy hub`."))?;
        Ok(ExitCode::SUCCESS)
    }

    /// Prints what a take-over would change or not support. Returns true if nothing stands in its way.
    async fn report(&self, hub: &Hub) -> anyhow::Result<bool> {
        let flags = self.servers.sort().await?;
        let mut unsupported = hub.unsupported().await?;
        unsupported.extend(flags.refused);
        for note in &flags.without_effect {
            print(format_args!("No effect: {note}"))?;
        }
        if !flags.carried.is_empty() {
            print(format_args!("Flags for `convoy hub`: {}", flags.carried.join(" ")))?;
        }
        for what in &unsupported {
            print(format_args!("Not supported: {what}"))?;
        }
        let disturbs = match hub.after_takeover(&flags.planning.planner(Arc::default())?).await {
            Ok(workloads) => print_writes(&workloads)?,
            // A user who has already stopped all of Karmada cannot preview the writes any more, so only warn.
            Err(error) if has_no_clusters(&error) && !self.dry_run => {
                output::note(
                    "warning: Karmada's aggregated API server is down, so the writes to members are not checked",
                );
                false
            }
            Err(error) if has_no_clusters(&error) => {
                bail!("Clusters cannot be read; start Karmada's aggregated API server")
            }
            Err(error) => return Err(error.into()),
        };
        Ok(unsupported.is_empty() && !disturbs)
    }

    async fn undo(&self, client: &Client, config: &kube::Config) -> anyhow::Result<ExitCode> {
        let extra = convoy_takeover::extra_copies(client).await?;
        for copy in &extra {
            print(format_args!("Karmada would remove {copy}, which Convoy holds"))?;
        }
        if self.dry_run {
            return Ok(u8::from(!extra.is_empty()).into());
        }
        ensure!(
            extra.is_empty() || self.force,
            "nothing was changed; these are of moves under way, or of workloads scaled to zero. --force gives them up"
        );
        if convoy_takeover::is_ready_to_undo(client).await? {
            self.make_tokens_permanent(config).await?;
        }
        let was_taken = convoy_takeover::undo(client).await?;
        print(if was_taken {
            "The hub is Karmada's again. Start its components."
        } else {
            "There is no take-over to undo"
        })?;
        Ok(ExitCode::SUCCESS)
    }

    /// Karmada renews no token, so it would lose each member whose token expires.
    async fn make_tokens_permanent(&self, hub: &kube::Config) -> anyhow::Result<()> {
        for (name, expires) in convoy_join::expiring_members(hub.clone()).await? {
            let rotate = convoy_join::Rotate { name: name.clone(), permanent_tokens: true, force: false };
            let Err(error) = Box::pin(rotate.run(hub.clone(), None)).await else { continue };
            let problem = format!(
                "the tokens of {name} expire at {expires}, and Karmada renews none; run `convoyctl rotate {name} --permanent-tokens`. \
                 That failed here: {error}"
            );
            ensure!(self.force, "the hub is still Convoy's: {problem}. --force goes on without");
            output::note(format_args!("warning: {problem}"));
        }
        Ok(())
    }
}

/// Whether the aggregated Cluster endpoint is down. That may show as a 503, because discovery still lists an aggregated
/// API for a while after its server has gone.
fn has_no_clusters(error: &convoy_ctl::Error) -> bool {
    match error {
        convoy_ctl::Error::Request { cause, .. } => cause.code() == Some(503),
        other => matches!(other, convoy_ctl::Error::NotAHub),
    }
}

/// Prints the writes that a take-over would make. Returns whether more than labels and annotations would change.
fn print_writes(workloads: &[Workload]) -> anyhow::Result<bool> {
    // For each member: the objects, those whose metadata changes, and those that change otherwise.
    let mut counts = BTreeMap::<&str, [usize; 3]>::new();
    for workload in workloads {
        for placed in &workload.clusters {
            counts.entry(&placed.name).or_default()[0] += 1;
        }
        for change in &workload.changes {
            counts.entry(&change.cluster).or_default()[if change.is_only_metadata { 1 } else { 2 }] += 1;
            output::write(&change.diff)?;
        }
    }
    let row = |(name, [all, marks, other]): (&&str, &[usize; 3])| {
        [(*name).into(), all.to_string(), marks.to_string(), other.to_string()]
    };
    print(output::table(["CLUSTER", "OBJECTS", "METADATA WRITES", "OTHER WRITES"], counts.iter().map(row)))?;
    Ok(counts.values().any(|[.., other]| *other > 0))
}
