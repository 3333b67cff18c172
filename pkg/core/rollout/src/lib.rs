//! Decides which clusters get a new revision next, and when it has failed.
//!
//! Every function goes from a rollout's stored status to its next one. The hub stores that before it writes any Work,
//! and renders Works only from what is stored, so it may die at any point.

mod advance;
mod choice;
mod cluster;
mod history;
mod requests;
mod step;
#[cfg(test)]
mod tests;

pub use self::advance::{RolloutInputs, RolloutTarget, advance};
pub use self::choice::{choose, title};
pub use self::cluster::ClusterObservation;
pub use self::history::{HISTORY_LIMIT, begin, first, return_to_good};
pub use self::requests::{RolloutAction, RolloutActionError, wished};
