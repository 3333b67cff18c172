//! Joins push members to a hub, taints them, and takes them out.
//!
//! The objects and their names are Karmada's, so either tool can undo the other's work, on either hub.

mod access;
mod error;
mod join;
mod last_copies;
mod pause;
mod server;
mod taints;
mod unjoin;

pub use error::Error;
pub use join::Join;
pub use pause::{Pause, Resumed};
pub use taints::{TaintEdit, Taints};
pub use unjoin::Unjoin;
