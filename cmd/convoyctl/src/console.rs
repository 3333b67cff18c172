//! `convoyctl console`.

use std::sync::Arc;

use convoy_console::Console;
use convoy_options::PlanningFlags;

use crate::hub::HubFlags;
use crate::output;

#[derive(clap::Args)]
#[group(skip)]
#[command(
    after_help = "It listens on 127.0.0.1 only. Whoever has the link can see and approve what you can, until it ends."
)]
pub struct Flags {
    /// The port [default: any that is free]
    #[arg(short, long, value_name = "NUMBER")]
    port: Option<u16>,
    /// Show only this namespace [default: all]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    #[command(flatten)]
    planning: PlanningFlags,
}

impl Flags {
    pub async fn run(self, hub: &HubFlags) -> anyhow::Result<()> {
        let planner = self.planning.planner(Arc::default())?;
        let namespace = self.namespace.unwrap_or_default();
        let console =
            Console::open(hub.config().await?, planner, &namespace, self.port.unwrap_or(0), hub.invocation()).await?;
        output::note("Open this link in a browser. Ctrl-C ends the console.");
        output::print(console.link())?;
        Box::pin(console.serve()).await;
        Ok(())
    }
}
