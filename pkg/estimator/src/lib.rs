//! The accurate estimator. [`Usage`] follows one member and answers from memory.

mod rollout;
mod usage;

pub use usage::{UnschedulableError, Usage, UsageOptions};
