//! Log flags.

use std::io::IsTerminal;

use clap::{Args, ValueEnum};
use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Args)]
#[command(next_help_heading = "Logging")]
pub struct LogFlags {
    #[arg(long, value_enum, default_value = "text")]
    logging_format: Format,
    /// 4 and above add debug lines. RUST_LOG, if set, takes its place
    #[arg(short = 'v', long = "v", default_value_t = 0, value_name = "LEVEL")]
    verbosity: u8,
}

impl LogFlags {
    /// Sets up logging, and then logs `notes`, which are warnings about flags that have no effect.
    pub fn start(&self, notes: impl IntoIterator<Item = String>) {
        let level = if self.verbosity >= 4 { "info,convoy=debug" } else { "info" };
        let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| level.into());
        let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
        match self.logging_format {
            Format::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
            Format::Json => logs.json().flatten_event(true).init(),
        }
        for note in notes {
            tracing::warn!("{note}");
        }
    }
}
