//! The Convoy control plane.

mod agent;
mod election;
mod estimator;
mod hub;
mod listener;
mod logging;
mod probing;
mod shutdown;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// With the system's, a quarter of a hub's CPU goes to allocating.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(version, about)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the controllers, the scheduler, admission and the Cluster API for a hub
    #[command(args_override_self = true)]
    Hub(Box<hub::Flags>),
    /// Serve a pull member, from inside it
    #[command(args_override_self = true)]
    Agent(Box<agent::Flags>),
    /// Serve one member's accurate estimates over gRPC. A hub needs none of these
    #[command(args_override_self = true)]
    Estimator(Box<estimator::Flags>),
    /// Print the CRDs that a hub installs
    Crds,
}

#[tokio::main]
async fn main() -> ExitCode {
    let result = match Arguments::parse().command {
        Command::Hub(flags) => hub::run(*flags).await,
        Command::Agent(flags) => agent::run(*flags).await,
        Command::Estimator(flags) => estimator::run(*flags).await,
        Command::Crds => print_crds(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn print_crds() -> anyhow::Result<()> {
    let documents: Vec<_> = [convoy_api::crds::all(), convoy_api::crds::multicluster()]
        .concat()
        .iter()
        .map(convoy_manifests::to_yaml)
        .collect();
    Ok(std::io::stdout().write_all(documents.join("---\n").as_bytes())?)
}
