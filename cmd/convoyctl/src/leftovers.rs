//! `convoyctl leftovers`.

use std::path::PathBuf;

use anyhow::{bail, ensure};
use convoy_api::{Cluster, Leftover, Metadata};
use convoy_ctl::{Hub, MemberLeftovers};
use futures::StreamExt;
use serde::Serialize;

use crate::hub::HubFlags;
use crate::output::{self, Format};

const CLUSTERS_AT_ONCE: usize = 16;

#[derive(clap::Args)]
#[group(skip)]
#[command(
    after_help = "A leftover is a bound claim, a volume or a snapshot that Convoy no longer uses in a member, or \
    a namespace or a CRD that holds something which is not Convoy's. Members are read, and changed, with your own \
    rights there.\n\n\
    Exits with 1 if a member cannot be read. What the hub last knew of that member is listed instead."
)]
pub struct Flags {
    /// The cluster's name in the federation [default: every cluster]
    cluster: Option<String>,
    /// Only the leftovers in this namespace, and the namespace itself
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// Delete these leftovers of the cluster, and the data in them
    #[arg(long, value_name = "KIND/NAME", num_args = 1.., requires = "cluster")]
    delete: Vec<String>,
    /// Delete also a claim that a pod uses, and a namespace or a CRD with everything in it
    #[arg(long, requires = "delete")]
    force: bool,
    /// Show what would be deleted, and change nothing
    #[arg(long, requires = "delete")]
    dry_run: bool,
    /// Reach the member with this kubeconfig, and not through the hub, as for a cluster that has been unjoined
    #[arg(long, value_name = "FILE", requires = "cluster")]
    cluster_kubeconfig: Option<PathBuf>,
    /// The member's context in that kubeconfig [default: the current one]
    #[arg(long, value_name = "NAME", requires = "cluster_kubeconfig")]
    cluster_context: Option<String>,
    /// How to print the list
    #[arg(short, long, value_enum, default_value = "table", conflicts_with = "delete")]
    output: Format,
}

#[derive(Serialize)]
pub struct Row {
    pub cluster: String,
    #[serde(flatten)]
    pub leftover: Leftover,
}

pub fn table(rows: &[Row]) -> String {
    let rows = rows.iter().map(|Row { cluster, leftover }| {
        let namespace = if leftover.namespace.is_empty() { "-" } else { &leftover.namespace };
        [cluster, namespace, &leftover.kind, &leftover.name, &leftover.reason].map(str::to_owned)
    });
    output::table(["CLUSTER", "NAMESPACE", "KIND", "NAME", "KEPT BECAUSE"], rows)
}

impl Flags {
    pub async fn run(self, hub: &HubFlags) -> anyhow::Result<()> {
        if let Some((file, name)) = self.cluster_kubeconfig.as_deref().zip(self.cluster.as_deref()) {
            let config = convoy_kubeconfig::load(Some(file), self.cluster_context.as_deref()).await?;
            return self.run_in(name, &MemberLeftovers::connect(&config, name).await?).await;
        }
        let config = hub.config().await?;
        let clusters = Hub::connect(&config).await?.clusters(self.cluster.as_deref()).await?;
        match self.cluster.as_deref() {
            Some(name) if !self.delete.is_empty() => {
                self.run_in(name, &MemberLeftovers::through_proxy(&config, name).await?).await
            }
            _ => self.list_all(&config, &clusters).await,
        }
    }

    fn is_in_scope(&self, leftover: &Leftover) -> bool {
        let namespace = if leftover.kind == "Namespace" { &leftover.name } else { &leftover.namespace };
        self.namespace.as_ref().is_none_or(|wanted| wanted == namespace)
    }

    fn print(&self, by_cluster: Vec<(&str, Vec<Leftover>)>) -> anyhow::Result<()> {
        let mut rows = Vec::new();
        for (cluster, leftovers) in by_cluster {
            let shown = leftovers.into_iter().filter(|leftover| self.is_in_scope(leftover));
            rows.extend(shown.map(|leftover| Row { cluster: cluster.to_owned(), leftover }));
        }
        self.output.print(&rows, || if rows.is_empty() { "No leftovers".to_owned() } else { table(&rows) })
    }

    async fn list_all(&self, hub: &kube::Config, clusters: &[Cluster]) -> anyhow::Result<()> {
        let reads =
            clusters.iter().map(async |it| MemberLeftovers::through_proxy(hub, it.metadata.name()).await?.list().await);
        let lists: Vec<_> = futures::stream::iter(reads).buffered(CLUSTERS_AT_ONCE).collect().await;
        let mut by_cluster = Vec::new();
        let mut unread = Vec::new();
        for (cluster, listed) in clusters.iter().zip(lists) {
            let leftovers = listed.unwrap_or_else(|error| {
                output::note(format_args!("warning: {error}"));
                unread.push(cluster.metadata.name());
                cluster.status.clone().and_then(|status| status.leftovers).unwrap_or_default().objects
            });
            by_cluster.push((cluster.metadata.name(), leftovers));
        }
        self.print(by_cluster)?;
        ensure!(unread.is_empty(), "for {}, this shows only what the hub last knew", unread.join(", "));
        Ok(())
    }

    async fn run_in(&self, cluster: &str, member: &MemberLeftovers) -> anyhow::Result<()> {
        let mut leftovers = member.list().await?;
        if self.delete.is_empty() {
            return self.print(vec![(cluster, leftovers)]);
        }
        leftovers.retain(|leftover| self.is_in_scope(leftover));
        // Check every name before deleting anything. Delete PersistentVolumeClaims before the namespace that they are
        // in.
        let mut named = self.delete.iter().map(|name| member.named(&leftovers, name)).collect::<Result<Vec<_>, _>>()?;
        named.sort_by_key(|leftover| (leftover.namespace.is_empty(), *leftover));
        named.dedup();
        for leftover in named {
            let doomed = member.examine(leftover).await?;
            match &doomed.objection {
                Some(why) if self.force || self.dry_run => output::note(format_args!("warning: {leftover}: {why}")),
                Some(why) => bail!("{leftover} was not deleted: {why}; pass --force if that is meant"),
                None => {}
            }
            if !self.dry_run {
                member.delete(&doomed).await?;
            }
            output::print(format_args!(
                "{leftover} deleted from {cluster}{}",
                if self.dry_run { " (dry run)" } else { "" }
            ))?;
        }
        Ok(())
    }
}
