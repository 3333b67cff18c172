//! The Convoy command line. Each verb has a file, which holds its flags and calls a crate.

mod apply;
mod arguments;
mod console;
mod diff;
mod doctor;
mod drain;
mod get;
mod handover;
mod history;
mod hub;
mod install;
mod interpret;
mod join;
mod leftovers;
mod local;
mod logs;
mod membership;
mod moving;
mod object;
mod output;
mod pause;
mod plan;
mod program;
mod promote;
mod pull;
mod queue;
mod release;
mod rollout;
mod rollout_tables;
mod rotate;
mod scope;
mod taint;
mod takeover;
mod top;
mod unjoin;
mod version;
mod why;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// Controls a Convoy federation of Kubernetes clusters.
#[derive(Parser)]
#[command(name = "convoyctl", version, args_override_self = true)]
struct Cli {
    #[command(flatten)]
    hub: hub::HubFlags,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    /// List objects on the hub, in members, or both
    Get(get::Flags),
    /// Show the CPU and memory in use in members
    #[command(subcommand)]
    Top(top::Verb),
    /// Apply files to the hub, and send their objects to members if asked
    Apply(apply::Flags),
    /// Take over an object that runs in a member, without restarting it
    Promote(promote::Flags),
    #[command(flatten)]
    Handover(handover::Verb),
    /// Show where objects would go, and what each member would get
    Plan(plan::Flags),
    /// Say what holds an object up and what to do next, or list all that needs attention
    Why(why::Flags),
    /// List an object's recent placements, moves, failovers and repairs, with their causes
    History(history::Flags),
    /// List the jobs that wait for room and those that have it, and each cluster's GPUs
    Queue(queue::Flags),
    /// Follow and steer changes that go out stage by stage
    #[command(subcommand)]
    Rollout(rollout::Verb),
    /// Show how objects have been changed in members
    Diff(diff::Flags),
    /// Show the federation in a browser
    Console(console::Flags),
    /// Check, run or edit the Lua scripts that interpret a kind
    Interpret(interpret::Flags),
    /// Add a cluster to the federation
    Join(join::Flags),
    /// Take a cluster out of the federation
    Unjoin(unjoin::Flags),
    /// Replace the hub's tokens for a push cluster, and revoke the old ones
    Rotate(rotate::Flags),
    /// Take all permissions from a pull cluster's agent
    Revoke(rotate::RevokeFlags),
    #[command(flatten)]
    Pull(pull::Verb),
    /// Keep new workloads away from a cluster
    Cordon(taint::CordonFlags),
    /// Let new workloads onto a cordoned cluster again
    Uncordon(taint::CordonFlags),
    /// Move everything that can move off a cluster, safely
    Drain(drain::Flags),
    /// Move one workload's share to another cluster, within what its policy allows
    Move(moving::Flags),
    /// Let the copies go that a stalled move holds
    Release(release::Flags),
    /// List the claims, namespaces and CRDs that Convoy kept in members, or delete some
    Leftovers(leftovers::Flags),
    /// Stop all writes to members, while status keeps flowing
    Pause(pause::PauseFlags),
    /// End a pause, and release the brake on mass removal
    Resume(pause::Flags),
    /// Add or remove taints of clusters
    Taint(taint::Flags),
    /// Check a federation, and say how to fix what is wrong
    Doctor(doctor::Flags),
    /// Switch a hub from Karmada to Convoy in place, or back
    Takeover(takeover::Flags),
    #[command(flatten)]
    Install(install::Verb),
    /// Run a federation on this machine
    #[command(subcommand)]
    Local(local::Verb),
    /// Print a shell's completion script for convoyctl
    Completion { shell: clap_complete::Shell },
    /// List the flags that every command takes
    Options,
    /// Print this program's version
    Version,
}

/// Returns the built clap command, under the name by which the user ran this program.
fn command() -> clap::Command {
    let mut command = Cli::command().bin_name(program::name()).mut_subcommands(|verb| {
        if verb.get_arguments().all(|argument| argument.get_id() != arguments::FOR_KUBECTL) {
            return verb;
        }
        let name = verb.get_name().to_owned();
        verb.override_usage(format!("{} {name} [OPTIONS] [KUBECTL ARGUMENTS]", program::name())).after_help(format!(
            "All other arguments go to kubectl, which must be installed; see `kubectl {name} --help`."
        ))
    });
    command.build();
    command
}

fn parse(words: Vec<std::ffi::OsString>) -> Result<(Cli, String), clap::Error> {
    let command = command();
    let words = arguments::arrange(&command, words);
    let matches = command.try_get_matches_from([program::name().into()].into_iter().chain(words))?;
    Ok((Cli::from_arg_matches(&matches)?, matches.subcommand_name().unwrap_or_default().to_owned()))
}

// A preview blocks while it asks the hub for estimates, so the connections need a thread of their own.
#[tokio::main(worker_threads = 1)]
async fn main() -> ExitCode {
    match parse(std::env::args_os().skip(1).collect()) {
        Ok((Cli { hub, verb }, verb_name)) => match Box::pin(run(&hub, verb, &verb_name)).await {
            Ok(code) => code,
            Err(error) => hub.fail(&error, 1).await,
        },
        Err(error) => program::refuse(&error),
    }
}

async fn run(hub: &hub::HubFlags, verb: Verb, verb_name: &str) -> anyhow::Result<ExitCode> {
    // These verbs go on after an error, and have printed it.
    let advised = async |code| {
        if code != ExitCode::SUCCESS {
            hub.advise("").await;
        }
        Ok(code)
    };
    let result = match verb {
        Verb::Get(flags) => return advised(flags.run(hub).await?).await,
        Verb::Top(verb) => return advised(verb.run(hub).await?).await,
        Verb::Apply(flags) => return flags.run(hub).await,
        Verb::Plan(flags) => return Ok(flags.run(hub).await),
        Verb::Why(flags) => return flags.run(hub).await,
        Verb::Rollout(verb) => return verb.run(hub).await,
        Verb::Diff(flags) => return Ok(flags.run(hub).await),
        Verb::Doctor(flags) => return advised(flags.run(hub).await?).await,
        Verb::Takeover(flags) => return Box::pin(flags.run(hub)).await,
        Verb::Install(verb) => Box::pin(verb.run(hub)).await,
        Verb::Console(flags) => Box::pin(flags.run(hub)).await,
        Verb::History(flags) => flags.run(hub).await,
        Verb::Queue(flags) => flags.run(hub).await,
        Verb::Promote(flags) => flags.run(hub).await,
        Verb::Handover(verb) => verb.run(hub, verb_name).await,
        Verb::Cordon(flags) => flags.run(hub, true).await,
        Verb::Uncordon(flags) => flags.run(hub, false).await,
        Verb::Drain(flags) => flags.run(hub).await,
        Verb::Move(flags) => flags.run(hub).await,
        Verb::Release(flags) => flags.run(hub).await,
        Verb::Leftovers(flags) => flags.run(hub).await,
        Verb::Pause(flags) => flags.pause(hub).await,
        Verb::Resume(flags) => flags.resume(hub).await,
        Verb::Taint(flags) => flags.run(hub).await,
        Verb::Interpret(flags) => flags.run(),
        Verb::Join(flags) => flags.run(hub).await,
        Verb::Unjoin(flags) => flags.run(hub).await,
        Verb::Rotate(flags) => flags.run(hub).await,
        Verb::Revoke(flags) => flags.run(hub).await,
        Verb::Pull(verb) => Box::pin(verb.run(hub)).await,
        Verb::Local(verb) => verb.run(hub).await,
        Verb::Completion { shell } => program::completion(shell),
        Verb::Options => program::options(),
        Verb::Version => version::run(),
    };
    result.map(|()| ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_flags_clash() {
        Cli::command().debug_assert();
    }

    #[test]
    fn hub_flags_go_before_or_after_the_verb() {
        for line in [
            "--karmada-context=hub unjoin east",
            "unjoin east --karmada-context hub",
            "delete po --karmada-context hub web",
        ] {
            assert_eq!(
                parse(line.split(' ').map(Into::into).collect()).unwrap().0.hub.karmada_context.as_deref(),
                Some("hub")
            );
        }
    }
}
