//! Decides which clusters get a new revision next, and when it has failed.
//!
//! The functions here compute a rollout's next status from its stored status. The hub stores the new status before it
//! writes any Work, and renders Works only from the stored status, so it is safe for the hub to crash at any point.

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
pub use self::history::{HISTORY_LIMIT, begin, first, give_up, return_to_good};
pub use self::requests::{RolloutAction, RolloutActionError, spec_requesting};
