//! Joins push members to a hub, registers pull members, taints them, and takes them out.
//!
//! The objects and their names are Karmada's, so either tool can undo the other's work, on either hub.

mod access;
mod created;
mod error;
mod join;
mod pause;
mod pull;
mod rotate;
mod server;
mod stakes;
mod taints;
mod tokens;
mod unjoin;

pub use error::Error;
pub use join::Join;
pub use pause::{Pause, Resumed};
pub use pull::{Bootstrap, NewToken, Register, Token, TokenRecord, Tokens, Unregister, revoke_agent};
pub use rotate::{Rotate, expiring_members};
pub use taints::{TaintEdit, Taints};
pub use unjoin::{Departed, Unjoin};
