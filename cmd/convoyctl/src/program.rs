//! What the program is called, and what it says of itself: `completion`, `options`, and errors of usage.

use std::path::Path;
use std::process::ExitCode;

use clap::Args;
use clap::error::{ContextKind, ErrorKind};
use clap_complete::Shell;

use crate::hub::HubFlags;
use crate::output;

/// The other file names under which this program may be installed, each with the command that the user then types.
const ALIASES: [(&str, &str); 3] =
    [("kubectl-convoy", "kubectl convoy"), ("karmadactl", "karmadactl"), ("kubectl-karmada", "kubectl karmada")];

/// Returns the command that the user typed to run this program.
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

/// Reports a usage error. An unknown flag gets kubectl's wording, so that it reads the same as in the verbs that hand
/// their flags over to kubectl.
pub fn refuse(error: &clap::Error) -> ExitCode {
    if error.kind() != ErrorKind::UnknownArgument {
        error.exit();
    }
    let unknown = error.get(ContextKind::InvalidArg).map(ToString::to_string).filter(|word| word.starts_with('-'));
    let Some(flag) = unknown else { error.exit() };
    let advice = error.to_string();
    output::note(format_args!(
        "error: unknown flag: {flag}\n{}",
        advice.split_once('\n').unwrap_or_default().1.trim_end()
    ));
    ExitCode::from(2)
}
