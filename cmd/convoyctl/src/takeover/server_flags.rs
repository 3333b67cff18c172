//! Sorts the flags of Karmada's servers by what `convoy hub` makes of them.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use clap::{CommandFactory, Parser};
use convoy_options::PlanningFlags;
use convoy_runtime::{Client, ClientOptions, escape};

/// The programs whose flags bear on the hub's work.
const SERVERS: [&str; 5] = ["controller-manager", "scheduler", "descheduler", "webhook", "search"];

#[derive(clap::Args)]
pub struct Source {
    /// Read the flags of Karmada's Deployments in this cluster
    #[arg(long, value_name = "FILE")]
    host_kubeconfig: Option<PathBuf>,
    /// The context in that file, if not the current one
    #[arg(long, value_name = "NAME", requires = "host_kubeconfig")]
    host_context: Option<String>,
    /// The namespace of those Deployments
    #[arg(short, long, default_value = convoy_api::keys::SYSTEM_NAMESPACE, value_name = "NAME")]
    namespace: String,
    /// Flags of Karmada's controller manager, scheduler and webhook
    #[arg(last = true, value_name = "FLAG")]
    flags: Vec<String>,
}

pub struct Sorted {
    pub carried: Vec<String>,
    pub without_effect: Vec<String>,
    pub refused: Vec<String>,
    pub planning: PlanningFlags,
}

#[derive(Parser)]
#[command(no_binary_name = true, args_override_self = true)]
struct Planning {
    #[command(flatten)]
    flags: PlanningFlags,
}

impl Source {
    pub async fn sort(&self) -> anyhow::Result<Sorted> {
        let mut carried = Vec::new();
        let mut without_effect = Vec::new();
        let mut refused = Vec::new();
        for flag in joined(self.in_host().await?.iter().chain(&self.flags)) {
            if convoy_chart::FIXED_FLAGS.contains(&name(&flag)) {
                without_effect.push(format!("--{}: set it for the hub itself", name(&flag)));
                continue;
            }
            let mut hub = Command::new(convoy_local::Program::Convoy.find()?);
            let checked = hub.args(["hub", "--check", &flag]).env_remove("RUST_LOG").stdin(Stdio::null()).output()?;
            let said = String::from_utf8_lossy(&checked.stderr);
            // Only exit code 2 means that the flag itself is refused. Any other failure concerns a file or a second
            // flag, which can be judged only on the hub's own machine.
            match (checked.status.code(), said.split_once(" has no effect: ")) {
                (Some(2), _) => refused.push(format!("--{}: {}", name(&flag), said.lines().next().unwrap_or_default())),
                (_, Some((_, why))) if name(&flag) != "feature-gates" => {
                    without_effect.push(format!("--{}: {}", name(&flag), why.trim_end()));
                }
                _ => carried.push(flag),
            }
        }
        without_effect.sort();
        without_effect.dedup();
        let command = Planning::command();
        let decides = |flag: &&String| command.get_arguments().any(|known| known.get_long() == Some(name(flag)));
        let planning = Planning::try_parse_from(carried.iter().filter(decides))?.flags;
        Ok(Sorted { carried, without_effect, refused, planning })
    }

    async fn in_host(&self) -> anyhow::Result<Vec<String>> {
        let Some(file) = &self.host_kubeconfig else { return Ok(Vec::new()) };
        let config = convoy_kubeconfig::load(Some(file), self.host_context.as_deref()).await?;
        let host = Client::new(&config, &ClientOptions::default())?;
        let path = format!("/apis/apps/v1/namespaces/{}/deployments", escape(&self.namespace));
        let mut words = Vec::new();
        let mut is_found = false;
        for deployment in host.list(&path, "").await.context("cannot list the host's Deployments")? {
            let container = &deployment["spec"]["template"]["spec"]["containers"][0];
            let mut line = ["command", "args"]
                .iter()
                .filter_map(|it| container[it].as_array())
                .flatten()
                .filter_map(|it| it.as_str());
            let program = line.next().and_then(|path| path.rsplit('/').next()?.strip_prefix("karmada-"));
            if program.is_some_and(|program| SERVERS.contains(&program)) {
                words.extend(line.map(str::to_owned));
                is_found = true;
            }
        }
        ensure!(is_found, "namespace {} of the host runs none of Karmada's servers; check --namespace", self.namespace);
        Ok(words)
    }
}

fn name(flag: &str) -> &str {
    flag.trim_start_matches('-').split('=').next().unwrap_or_default()
}

/// Joins each flag with its value into one word, `--name=value`, and removes duplicates.
fn joined<'a>(words: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut flags = Vec::<String>::new();
    for word in words {
        match flags.last_mut().filter(|flag| !word.starts_with('-') && !flag.contains('=')) {
            Some(flag) => *flag = format!("{flag}={word}"),
            None => flags.push(word.clone()),
        }
    }
    let mut seen = std::collections::BTreeSet::new();
    flags.retain(|flag| seen.insert(flag.clone()));
    flags
}
