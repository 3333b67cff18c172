//! The verbs for pull members.

mod register;
mod token;
mod unregister;

use crate::hub::HubFlags;

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Manage the bootstrap tokens with which pull members register
    #[command(subcommand)]
    Token(token::Verb),
    /// Add a cluster in pull mode, and start its agent
    Register(Box<register::Flags>),
    /// Take a pull cluster out of the federation, and remove its agent
    Unregister(unregister::Flags),
}

impl Verb {
    pub async fn run(self, hub: &HubFlags) -> anyhow::Result<()> {
        match self {
            Self::Token(verb) => verb.run(hub).await,
            Self::Register(flags) => flags.run(hub).await,
            Self::Unregister(flags) => flags.run(hub).await,
        }
    }
}
