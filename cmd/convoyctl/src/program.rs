//! What the program is called, and what it says of itself: `completion`, `options`, and errors of usage.

use std::path::Path;
use std::process::ExitCode;

use clap::Args;
use clap::error::{ContextKind, ErrorKind};
use clap_complete::Shell;

use crate::hub::HubFlags;
use crate::output;

/// The other names that its file may have, and what the user then types.
const ALIASES: [(&str, &str); 3] =
    [("kubectl-convoy", "kubectl convoy"), ("karmadactl", "karmadactl"), ("kubectl-karmada", "kubectl karmada")];

/// What the user typed to run it.
pub fn name() -> &'static str {
    let path = std::env::args_os().next().unwrap_or_default();
    let alias = ALIASES.iter().find(|(file, _)| Path::new(&path).file_name() == Some(file.as_ref()));
    alias.map_or("convoyctl", |(_, typed)| typed)
}

pub fn completion(shell: Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut <crate::Cli as clap::CommandFactory>::command(), "convoyctl", &mut script);
    output::print(String::from_utf8(script)?.trim_end())
}

pub fn options() -> anyhow::Result<()> {
    let flags = HubFlags::augment_args(clap::Command::new("options")).disable_help_flag(true);
    let help = flags.help_template("{options}").render_help();
    output::print(format_args!(
        "The following options can be passed to any command:\n\n{}",
        help.to_string().trim_end()
    ))
}

/// An unknown flag is worded as by kubectl, which reports those of the verbs that hand over.
pub fn refuse(error: &clap::Error) -> ExitCode {
    let unknown = error.get(ContextKind::InvalidArg).map(ToString::to_string).filter(|word| word.starts_with('-'));
    let Some(flag) = unknown.filter(|_| error.kind() == ErrorKind::UnknownArgument) else { error.exit() };
    let advice = error.to_string();
    output::note(format_args!(
        "error: unknown flag: {flag}\n{}",
        advice.split_once('\n').unwrap_or_default().1.trim_end()
    ));
    ExitCode::from(2)
}
