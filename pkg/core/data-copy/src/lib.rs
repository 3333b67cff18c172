//! Decides how a workload's claims are copied from one member to another.
//!
//! - [`pairs`] says which claim becomes which, and which of them one helper pod mounts together.
//! - [`claims`] says what may be read and written, and has the marks that make a copy safe to resume.
//! - [`helper`] builds the helper pods.
//! - [`rsync`] has the commands that run in them, and reads their output.

pub mod claims;
pub mod helper;
pub mod pairs;
mod progress;
pub mod rsync;
#[cfg(test)]
mod tests;

pub use self::progress::{describe_progress, size};
