//! Decides which clusters get a new revision next, and when it has failed.
//!
//! The functions here compute a rollout's next status from its stored status. The hub stores the new status before it
//! writes any Work, and renders Works only from the stored status, so it is safe for the hub to crash at any point.

mod advance;
mod checks;
mod choice;
mod cluster;
mod history;
mod requests;
mod step;
#[cfg(test)]
mod tests;
mod windows;

pub use self::advance::{RolloutInputs, RolloutTarget, advance};
pub use self::checks::{Measure, Measurement, Query};
pub use self::choice::{choose, title};
pub use self::cluster::ClusterObservation;
pub use self::history::{HISTORY_LIMIT, adopt, before_first_release, begin, first, give_up, return_to_good};
pub use self::requests::{RolloutAction, RolloutActionError, spec_requesting};
pub use self::windows::time_zone_of;
