//! Chooses clusters and divides replicas between them. `docs/scheduling.md` has the rules.
//!
//! - Prepare a [`Fleet`] whenever a cluster changes, and [`Settings`] once.
//! - [`may_matter`] picks the bindings to examine after a cluster's change, [`is_handled`] those that are this
//!   scheduler's, and [`trigger`] says whether one must be scheduled again.
//! - [`schedule`] turns a [`Request`] into a [`Decision`]: the clusters or a [`Failure`], and an [`Explanation`].
//!   Store [`applied_placement`] with the result.
//! - [`deschedule`] takes stuck replicas off their clusters, and [`apportion`] divides any total by weights.

mod assign;
mod candidate;
mod decision;
mod deschedule;
mod explanation;
mod filters;
mod fleet;
mod free_capacity;
mod outcome;
mod request;
mod schedule;
mod scorers;
mod settings;
mod spread;
mod strategy;
#[cfg(test)]
mod tests;
mod triggers;
mod webster;

pub use convoy_capacity::{Demand, Detail, Estimate, Limit, Resource, Withheld};
pub use decision::{Decision, FailedTerm, Failure, Reason, Scheduled};
pub use deschedule::{Descheduled, deschedule, is_deschedulable};
pub use explanation::{Explanation, FilterFailure, Standing, Verdict};
pub use fleet::Fleet;
pub use outcome::outcome;
pub use request::{Assumed, Estimator, Peers, Request, gains};
pub use schedule::schedule;
pub use settings::{Plugins, Settings, UnknownPlugin};
pub use strategy::{depends_on_capacity, ignores_spread, places_by_capacity};
pub use triggers::{
    LastDecision, Trigger, affinity_key, applied_placement, is_handled, is_in_affinity, may_matter, trigger,
};
pub use webster::{LAST_NAME_WINS, apportion};
