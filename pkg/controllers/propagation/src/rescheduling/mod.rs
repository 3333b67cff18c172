//! The descheduler and WorkloadRebalancer, which ask for bindings to be scheduled again.
//!
//! They write to bindings past the cache, so that the scheduler sees each write as anyone else's.

mod descheduler;
mod rebalancer;

pub use descheduler::Descheduler;
pub use rebalancer::Rebalancer;
