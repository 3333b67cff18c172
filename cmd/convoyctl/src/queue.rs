//! `convoyctl queue`.

use convoy_ctl::{Hub, QueueView};
use convoy_job_queue::JobRow;

use crate::hub::HubFlags;
use crate::output::{self, Format};

#[derive(clap::Args)]
#[group(skip)]
#[command(
    after_help = "PLACE is the order in which jobs are offered room. A job that fits may pass one that does not."
)]
pub struct Flags {
    /// Only the jobs in this namespace [default: all that you may read]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// The jobs in all namespaces, which is the default
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

impl Flags {
    pub async fn run(self, hub: &HubFlags) -> anyhow::Result<()> {
        let config = hub.config().await?;
        let namespace = self.namespace.as_ref().unwrap_or(&config.default_namespace);
        let mut view = Hub::connect(&config).await?.queue(namespace).await?;
        if self.namespace.is_some() {
            view.overview.jobs.retain(|job| job.id.namespace == *namespace);
        }
        if !view.is_fleet_wide {
            anyhow::ensure!(!self.all_namespaces, "you may not list the bindings of all namespaces; pass --namespace");
            output::note(format_args!("You may read only namespace {namespace}, so the places count only its jobs."));
        }
        self.output.print(&view, || text(&view))
    }
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |it| it.to_string())
}

fn row(job: &JobRow) -> [String; 8] {
    let requests: Vec<_> = job.requests.iter().map(|(resource, amount)| format!("{resource}={amount}")).collect();
    [
        or_dash(job.place),
        job.id.namespace.clone(),
        format!("{}/{}", job.id.kind, job.id.name),
        format!("{:?}", job.state),
        format!("{}{}", job.priority, if job.preemptible { ", preemptible" } else { "" }),
        requests.join(","),
        or_dash(Some(job.clusters.join(",")).filter(|names| !names.is_empty())),
        or_dash(job.waits_for.as_ref()),
    ]
}

fn text(QueueView { overview, .. }: &QueueView) -> String {
    let header = ["PLACE", "NAMESPACE", "JOB", "STATE", "PRIORITY", "REQUESTS", "CLUSTERS", "WHY"];
    let mut parts = vec![match overview.jobs.as_slice() {
        [] => "No job waits or runs. Only those whose policy places by capacity go through the queue.".to_owned(),
        jobs => output::table(header, jobs.iter().map(row)),
    }];
    if !overview.devices.is_empty() {
        let rows = overview.devices.iter().map(|it| {
            [it.cluster.clone(), it.resource.clone(), it.used.to_string(), it.free.to_string(), or_dash(it.grows_to)]
        });
        parts.push(output::table(["CLUSTER", "RESOURCE", "USED", "FREE", "GROWS TO"], rows));
    }
    parts.join("\n\n")
}
