//! `convoyctl top`.

use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use convoy_ctl::get::{ClusterClient, PartialResult, UsageQuery};
use convoy_ctl::printers::{Measure, NodeUsage, PodUsage};

use crate::hub::HubFlags;
use crate::output;
use crate::scope::{self, MemberFlags, NamespaceFlags, Scope};

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Show the CPU and memory that pods use
    #[command(visible_aliases = ["pods", "po"])]
    Pod {
        #[command(flatten)]
        shared: Flags,
        #[command(flatten)]
        namespace: NamespaceFlags,
        /// Only pods with these fields
        #[arg(long, value_name = "SELECTOR", conflicts_with = "name")]
        field_selector: Option<String>,
        /// Show each container
        #[arg(long)]
        containers: bool,
        /// Add a row with the totals
        #[arg(long)]
        sum: bool,
    },
    /// Show the CPU and memory that nodes use
    #[command(visible_aliases = ["nodes", "no"])]
    Node {
        #[command(flatten)]
        shared: Flags,
        /// Give shares of the capacity, and not of what is allocatable
        #[arg(long)]
        show_capacity: bool,
    },
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Flags {
    /// Only the one of this name
    name: Option<String>,
    #[command(flatten)]
    members: MemberFlags,
    /// Only those with these labels
    #[arg(short = 'l', long, value_name = "SELECTOR", conflicts_with = "name")]
    selector: Option<String>,
    /// Show the greatest users first
    #[arg(long, value_name = "RESOURCE")]
    #[arg(value_parser = PossibleValuesParser::new(["cpu", "memory"]).map(|it| if it == "cpu" { Measure::Cpu } else { Measure::Memory }))]
    sort_by: Option<Measure>,
    /// Leave out the header
    #[arg(long)]
    no_headers: bool,
}

impl Verb {
    pub async fn run(self, hub: &HubFlags) -> anyhow::Result<ExitCode> {
        let (Self::Pod { shared, .. } | Self::Node { shared, .. }) = &self;
        let config = hub.config().await?;
        let namespace = match &self {
            Self::Pod { namespace, .. } => namespace.resolve(&config),
            Self::Node { .. } => String::new(),
        };
        let members = shared.members.servers(&config, Scope::Members, &namespace).await?;
        let query = UsageQuery {
            name: shared.name.clone(),
            labels: shared.selector.clone().unwrap_or_default(),
            ..UsageQuery::default()
        };
        let Flags { sort_by, no_headers, .. } = *shared;
        match self {
            Self::Pod { namespace, field_selector, containers, sum, .. } => {
                anyhow::ensure!(
                    query.name.is_none() || !namespace.all_namespaces,
                    "a pod cannot be found by name in all namespaces; give --namespace"
                );
                let query = UsageQuery {
                    namespace: namespace.resolve(&config),
                    fields: field_selector.unwrap_or_default(),
                    ..query
                };
                let survey = query.pods(&members).await;
                let usage = PodUsage { sort_by, no_headers, namespaces: namespace.all_namespaces, containers, sum };
                finish(
                    &usage.lines(survey.found.iter().map(|(server, pods)| (name(server), &pods[..]))),
                    &survey,
                    &query,
                )
            }
            Self::Node { show_capacity, .. } => {
                let survey = query.nodes(&members).await;
                let clusters =
                    survey.found.iter().map(|(server, (nodes, readings))| (name(server), &nodes[..], &readings[..]));
                finish(&NodeUsage { sort_by, no_headers, of_capacity: show_capacity }.lines(clusters), &survey, &query)
            }
        }
    }
}

fn name(member: &ClusterClient) -> &str {
    member.member_name().unwrap_or_default()
}

fn finish<T>(lines: &[String], survey: &PartialResult<T>, query: &UsageQuery) -> anyhow::Result<ExitCode> {
    for line in lines {
        output::print(line)?;
    }
    if lines.is_empty() && survey.errors.is_empty() {
        scope::note_nothing_found(&query.namespace);
    }
    Ok(scope::conclude(survey))
}
