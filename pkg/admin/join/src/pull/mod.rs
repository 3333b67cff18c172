//! Pull members: bootstrap tokens, and registering and unregistering a member's agent.

mod agent;
mod bootstrap;
mod register;
mod revoke;
mod token;
mod trust;
mod unregister;

pub use bootstrap::Bootstrap;
pub use register::Register;
pub use revoke::revoke_agent;
pub(crate) use token::random_text;
pub use token::{NewToken, Token, TokenRecord, Tokens};
pub use unregister::Unregister;
