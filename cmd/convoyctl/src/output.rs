//! Results go to standard output, and everything else to standard error. A closed pipe is not a failure.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use anyhow::Context;
use comfy_table::{Table, presets};
use indicatif::{ProgressBar, ProgressFinish};

pub fn print(line: impl Display) -> anyhow::Result<()> {
    write(&format!("{line}\n"))
}

/// Writes to standard output without adding a line break.
pub fn write(text: &str) -> anyhow::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// Writes to standard output, and returns false if that fails. A watch uses this to stop when its reader has gone.
pub fn is_written(text: &str) -> bool {
    io::stdout().write_all(text.as_bytes()).is_ok()
}

/// Writes a line to standard error. If the line suggests a `convoyctl` command, the program's name is replaced with the
/// one that the user typed, such as `kubectl convoy`.
pub fn note(line: impl Display) {
    let line = line.to_string().replace("`convoyctl ", &format!("`{} ", crate::program::name()));
    // There is nowhere left to report a failure.
    writeln!(io::stderr(), "{line}").ok();
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
    Yaml,
}

impl Format {
    pub fn print(self, result: &impl serde::Serialize, for_people: impl FnOnce() -> String) -> anyhow::Result<()> {
        match self {
            Self::Table => print(for_people()),
            Self::Json => print(serde_json::to_string_pretty(result)?),
            Self::Yaml => print(convoy_manifest::to_yaml(&serde_json::to_value(result)?).trim_end()),
        }
    }
}

/// Padded columns, as kubectl prints them.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 3));
    }
    table.trim_fmt()
}

/// Shows the current step: a spinner on a terminal, otherwise a line for each.
pub struct Steps(ProgressBar);

impl Steps {
    pub fn new() -> Self {
        let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
        if !spinner.is_hidden() {
            spinner.enable_steady_tick(Duration::from_millis(100));
        }
        Self(spinner)
    }

    pub fn begin(&self, step: &str) {
        if self.0.is_hidden() {
            note(step);
        } else {
            self.0.set_message(step.to_owned());
        }
    }
}
