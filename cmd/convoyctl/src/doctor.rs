//! `convoyctl doctor`.

use std::fmt::Write;
use std::process::ExitCode;
use std::time::Duration;

use convoy_ctl::doctor::{Finding, Level};

use crate::hub::HubFlags;
use crate::output::Format;

#[derive(clap::Args)]
#[group(skip)]
pub struct Flags {
    /// How long a deletion may take before it counts as stuck
    #[arg(long, default_value = "5m", value_parser = convoy_options::duration, value_name = "TIME")]
    stuck_after: Duration,
    #[arg(short, long, value_enum, default_value = "table")]
    output: Format,
}

impl Flags {
    pub async fn run(self, hub: &HubFlags) -> anyhow::Result<ExitCode> {
        let findings = Box::pin(convoy_ctl::doctor::examine(&hub.config().await?, self.stuck_after)).await?;
        self.output.print(&findings, || findings.iter().map(for_people).collect::<Vec<_>>().join("\n"))?;
        Ok(u8::from(findings.iter().any(|finding| finding.level == Level::Fault)).into())
    }
}

fn for_people(finding: &Finding) -> String {
    let level = match finding.level {
        Level::Ok => "ok",
        Level::Warning => "warn",
        Level::Fault => "FAIL",
    };
    // Messages come from the clusters, so remove control characters, which could send commands to the terminal.
    let mut line = format!("{level:4}  {:12}  {}", finding.check, finding.message.replace(char::is_control, " "));
    if !finding.fix.is_empty() {
        let _ = write!(line, "\n{:20}Fix: {}", "", finding.fix);
    }
    line
}
