//! `convoyctl history`.

use crate::hub::HubFlags;
use crate::object::ObjectFlags;
use crate::output::{self, Format};

#[derive(clap::Args)]
#[group(skip)]
pub struct Flags {
    #[command(flatten)]
    object: ObjectFlags,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

impl Flags {
    pub async fn run(self, hub: &HubFlags) -> anyhow::Result<()> {
        let (hub, id) = self.object.find(hub).await?;
        let entries = hub.history(&id).await?;
        self.output.print(&entries, || {
            if entries.is_empty() {
                return format!("{id} has no history, as it has not been placed; `convoyctl why` says why");
            }
            let rows = entries.iter().map(|it| {
                // A field manager's name comes from a member, and must not steer the terminal.
                [
                    it.time.to_string(),
                    format!("{:?}", it.event),
                    it.change.clone(),
                    it.cause.replace(char::is_control, " "),
                ]
            });
            output::table(["TIME", "EVENT", "CHANGE", "CAUSE"], rows)
        })
    }
}
