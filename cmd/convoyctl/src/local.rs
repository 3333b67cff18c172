//! `convoyctl local`.

use std::path::PathBuf;

use anyhow::ensure;
use clap::value_parser;
use convoy_local::{Directory, Liveness, MAX_MEMBERS, MemberHealth, ShapeRequest, Up};
use tokio::signal::unix::{SignalKind, signal};

use crate::hub::HubFlags;
use crate::output::{self, Steps};

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Start a hub and members with simulated nodes, or start again what has died
    Up(UpFlags),
    /// End the federation's processes
    Down {
        #[command(flatten)]
        place: Place,
        /// Delete its data too
        #[arg(long)]
        purge: bool,
    },
    /// List its processes and members, and fail if one is down
    Status(Place),
    #[command(hide = true)]
    SimulateNodes(Place),
    #[command(hide = true)]
    Balance(Place),
}

#[derive(clap::Args)]
pub struct Place {
    /// The federation's directory [default: ~/.local/state/convoy/local]
    #[arg(long)]
    dir: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct UpFlags {
    #[command(flatten)]
    place: Place,
    /// The number of members [default: 3]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(..=i64::from(MAX_MEMBERS)))]
    members: Option<u8>,
    /// How many of them, the last ones, are served by an agent [default: 0]
    #[arg(long, value_name = "N")]
    pull_members: Option<u8>,
    /// Nodes in each member [default: 2]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(..=1000))]
    nodes: Option<u16>,
    /// Cores of each node [default: 8]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    node_cpu: Option<u32>,
    /// GPUs of each node, as the resource nvidia.com/gpu [default: 0]
    #[arg(long, value_name = "N")]
    node_gpus: Option<u16>,
    /// Replicas of `convoy hub`. With 2, one stands by [default: 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=2))]
    hub_replicas: Option<u8>,
    /// Run no workload controllers, scheduler or nodes in the members
    #[arg(long)]
    bare: bool,
    /// Spread the sample application over the members, and show it running
    #[arg(long, conflicts_with = "bare")]
    sample: bool,
    /// Flags for `convoy hub`. They replace those of an earlier run; `--` alone clears them
    #[arg(last = true)]
    hub_flags: Vec<String>,
}

impl Verb {
    pub async fn run(self, hub: &HubFlags) -> anyhow::Result<()> {
        if hub.kubeconfig.is_some() || hub.karmada_context.is_some() {
            output::note("warning: --kubeconfig and --karmada-context have no effect here; --dir names the federation");
        }
        match self {
            Self::Up(flags) => flags.run().await,
            Self::Down { place, purge } => {
                let directory = place.directory()?;
                convoy_local::down(&directory, purge).await?;
                let outcome = if purge { "stopped and deleted" } else { "stopped; its data is kept" };
                output::print(format_args!("The federation in {} is {outcome}.", directory.path().display()))
            }
            Self::Status(place) => status(&place.directory()?).await,
            Self::Balance(place) => Ok(convoy_local::balance(&place.directory()?).await?),
            Self::SimulateNodes(place) => {
                Ok(convoy_local::simulate_nodes(&place.directory()?, &|line| output::note(line)).await?)
            }
        }
    }
}

impl Place {
    fn directory(&self) -> Result<Directory, convoy_local::Error> {
        Directory::new(self.dir.as_deref())
    }
}

impl UpFlags {
    async fn run(self) -> anyhow::Result<()> {
        let directory = self.place.directory()?;
        // clap does not tell `--` with nothing after it from no `--`.
        let has_hub_flags = std::env::args_os().any(|word| word == "--");
        let request = Up {
            shape: ShapeRequest {
                members: self.members,
                pull_members: self.pull_members,
                nodes: self.nodes,
                node_cpu: self.node_cpu,
                node_gpus: self.node_gpus,
                hub_replicas: self.hub_replicas,
                bare: self.bare,
            },
            hub_flags: has_hub_flags.then_some(self.hub_flags),
            needs_pods: self.sample,
        };
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupted = async || {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        };
        let steps = Steps::new();
        let progress = |step: &str| steps.begin(step);
        convoy_local::up(&directory, &request, &progress, interrupted()).await?;
        let shares = tokio::select! {
            shares = convoy_local::spread_sample(&directory, &progress), if self.sample => shares?,
            () = interrupted(), if self.sample => return Err(convoy_local::Error::Interrupted.into()),
            else => Vec::new(),
        };
        drop(steps);

        if self.sample {
            let rows = shares.into_iter().map(|share| {
                [share.member, format!("{}/{}", share.ready, share.replicas), share.service_ip, share.nodes.join(",")]
            });
            let table = output::table(["CLUSTER", "READY", "SERVICE-IP", "NODES"], rows);
            output::print(format_args!("The sample application is running:\n\n{table}\n"))?;
        }
        output::print(format_args!(
            "The federation is up. Its hub's kubeconfig is {}",
            directory.hub_kubeconfig().display()
        ))
    }
}

async fn status(directory: &Directory) -> anyhow::Result<()> {
    let status = convoy_local::status(directory).await?;
    let processes = status.processes.iter().map(|process| {
        let state = match process.liveness {
            Liveness::Running => "Running",
            Liveness::Paused => "Paused",
            Liveness::Down => "Down",
        };
        let pid = process.pid.map_or_else(|| "-".to_owned(), |pid| pid.to_string());
        let ports: Vec<_> = process.ports.iter().map(u16::to_string).collect();
        [process.name.clone(), state.to_owned(), pid, ports.join(",")]
    });
    let members = status.members.iter().map(|member| {
        let state = match member.health {
            MemberHealth::Ready => "Ready",
            MemberHealth::NotReady => "NotReady",
            MemberHealth::NotJoined => "NotJoined",
            MemberHealth::Unknown => "Unknown",
        };
        [member.name.clone(), state.to_owned(), directory.kubeconfig(&member.name).display().to_string()]
    });
    output::print(output::table(["PROCESS", "STATE", "PID", "PORTS"], processes))?;
    output::print(format_args!("\n{}", output::table(["MEMBER", "STATE", "KUBECONFIG"], members)))?;
    let faults = status.faults();
    ensure!(faults.is_empty(), "not in service: {}; `convoyctl local up` starts what has died", faults.join(", "));
    Ok(())
}
