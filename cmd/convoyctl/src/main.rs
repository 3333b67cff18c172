//! The Convoy command line. Each verb has a file, which holds its flags and calls a crate.

mod drain;
mod hub;
mod interpret;
mod join;
mod local;
mod object;
mod output;
mod pause;
mod plan;
mod release;
mod taint;
mod unjoin;
mod version;
mod why;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Controls a Convoy federation of Kubernetes clusters.
#[derive(Parser)]
#[command(name = "convoyctl", version)]
struct Cli {
    #[command(flatten)]
    hub: hub::HubFlags,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    /// Show where objects would go, and what each member would get
    Plan(plan::Flags),
    /// Say where one object stands on its way to the members, and what blocks it
    Why(why::Flags),
    /// Check, run or edit the Lua scripts that interpret a kind
    Interpret(interpret::Flags),
    /// Add a cluster to the federation
    Join(join::Flags),
    /// Take a cluster out of the federation
    Unjoin(unjoin::Flags),
    /// Keep new workloads away from a cluster
    Cordon(taint::CordonFlags),
    /// Let new workloads onto a cordoned cluster again
    Uncordon(taint::CordonFlags),
    /// Move everything that can move off a cluster, safely
    Drain(drain::Flags),
    /// Let the copies go that a stalled move holds
    Release(release::Flags),
    /// Stop all writes to members, while status keeps flowing
    Pause(pause::Flags),
    /// End a pause, and release the brake on mass removal
    Resume(pause::Flags),
    /// Add or remove taints of clusters
    Taint(taint::Flags),
    /// Run a federation on this machine
    #[command(subcommand)]
    Local(local::Verb),
    /// Print the version of convoyctl
    Version,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Cli { hub, verb } = Cli::parse();
    let result = match verb {
        Verb::Plan(flags) => return flags.run(&hub).await,
        Verb::Why(flags) => match flags.run(&hub).await {
            Ok(code) => return code,
            Err(error) => Err(error),
        },
        Verb::Cordon(flags) => flags.run(&hub, true).await,
        Verb::Uncordon(flags) => flags.run(&hub, false).await,
        Verb::Drain(flags) => flags.run(&hub).await,
        Verb::Release(flags) => flags.run(&hub).await,
        Verb::Pause(flags) => flags.pause(&hub).await,
        Verb::Resume(flags) => flags.resume(&hub).await,
        Verb::Taint(flags) => flags.run(&hub).await,
        Verb::Interpret(flags) => flags.run(),
        Verb::Join(flags) => flags.run(&hub).await,
        Verb::Unjoin(flags) => flags.run(&hub).await,
        Verb::Local(verb) => verb.run(&hub).await,
        Verb::Version => version::run(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn no_two_flags_clash() {
        Cli::command().debug_assert();
    }

    #[test]
    fn hub_flags_go_before_or_after_the_verb() {
        for line in ["convoyctl --karmada-context=hub unjoin east", "convoyctl unjoin east --karmada-context hub"] {
            assert_eq!(Cli::parse_from(line.split(' ')).hub.karmada_context.as_deref(), Some("hub"));
        }
    }
}
