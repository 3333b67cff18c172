//! `convoyctl diff`.

use std::process::ExitCode;

use convoy_ctl::Hub;

use crate::hub::HubFlags;
use crate::object::kind_and_name;
use crate::output::{self, Format};

/// The exit code for an error, as in diff and kubectl diff.
const TROUBLE: u8 = 2;

#[derive(clap::Args)]
#[group(skip)]
#[command(
    after_help = "Drift is reported only for objects whose policy has onDrift: Report. Elsewhere it is undone.\n\n\
                        Exits with 0 if nothing has drifted, 1 if something has, and 2 on an error."
)]
pub struct Flags {
    /// The object, such as deploy/web [default: all in the namespace]
    #[arg(value_name = "KIND/NAME", num_args = 0..=2)]
    object: Vec<String>,
    /// The namespace [default: that of the hub's context]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// Look in every namespace, and at cluster-scoped objects
    #[arg(short = 'A', long, conflicts_with = "object")]
    all_namespaces: bool,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

impl Flags {
    pub async fn run(self, hub: &HubFlags) -> ExitCode {
        match self.show(hub).await {
            Ok(code) => code,
            Err(error) => hub.fail(&error, TROUBLE).await,
        }
    }

    async fn show(self, hub: &HubFlags) -> anyhow::Result<ExitCode> {
        let named = (!self.object.is_empty()).then(|| kind_and_name(&self.object)).transpose()?;
        let config = hub.config().await?;
        let namespace =
            if self.all_namespaces { "" } else { self.namespace.as_ref().unwrap_or(&config.default_namespace) };
        let hub = Hub::connect(&config).await?;
        let only = named.map(|(kind, name)| hub.identify(&kind, namespace, &name)).transpose()?;
        let found = hub.drift(namespace, only.as_ref()).await?;
        if found.is_none() {
            output::note("note: no policy here has onDrift: Report, so any drift is undone as it happens");
        }
        let found = found.unwrap_or_default();
        let text: String = found.iter().map(|drift| drift.diff.as_str()).collect();
        self.output
            .print(&found, || if found.is_empty() { "Nothing has drifted." } else { text.trim_end() }.to_owned())?;
        Ok(if found.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
