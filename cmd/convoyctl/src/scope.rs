//! The flags that say which clusters a verb reads, and how a partial result ends.

use std::process::ExitCode;
use std::time::Duration;

use convoy_ctl::get::{ClusterClient, PartialResult};

use crate::output;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Scope {
    /// The hub
    Karmada,
    Members,
    All,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct MemberFlags {
    /// Only these members, separated by commas [default: all]
    #[arg(short = 'C', long, value_name = "NAMES", value_delimiter = ',')]
    pub clusters: Vec<String>,
    /// How long to wait for each answer before leaving a cluster out
    #[arg(long, value_name = "TIME", default_value = "8s", value_parser = convoy_options::positive_duration)]
    pub request_timeout: Duration,
}

impl MemberFlags {
    pub async fn servers(
        &self,
        config: &kube::Config,
        scope: Scope,
        namespace: &str,
    ) -> anyhow::Result<Vec<ClusterClient>> {
        let hub = ClusterClient::connect(config, None, self.request_timeout)?;
        if scope == Scope::Karmada {
            if !self.clusters.is_empty() {
                output::note("warning: --clusters has no effect without --operation-scope=members or all");
            }
            return Ok(vec![hub]);
        }
        let members = hub.members(&self.clusters, namespace).await?;
        if members.is_empty() {
            output::note("warning: the hub has no members");
        }
        Ok((scope == Scope::All).then_some(hub).into_iter().chain(members).collect())
    }
}

#[derive(clap::Args)]
#[group(skip)]
pub struct NamespaceFlags {
    /// The namespace [default: that of the hub's context]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
}

impl NamespaceFlags {
    /// Returns the namespace to read, or an empty string for all namespaces.
    pub fn resolve(&self, config: &kube::Config) -> String {
        if self.all_namespaces { String::new() } else { namespace_or_default(self.namespace.as_deref(), config) }
    }
}

pub fn namespace_or_default(given: Option<&str>, config: &kube::Config) -> String {
    given.filter(|name| !name.is_empty()).unwrap_or(&config.default_namespace).to_owned()
}

/// Prints the warnings and errors of a partial result, and returns the exit code.
pub fn conclude<T>(survey: &PartialResult<T>) -> ExitCode {
    for warning in &survey.warnings {
        output::note(format_args!("warning: the result is partial: {warning}"));
    }
    for error in &survey.errors {
        output::note(format_args!("error: {error}"));
    }
    if survey.errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// `namespace` is empty for all, and for kinds that have none.
pub fn note_nothing_found(namespace: &str) {
    match namespace {
        "" => output::note("No resources found"),
        _ => output::note(format_args!("No resources found in {namespace} namespace.")),
    }
}
