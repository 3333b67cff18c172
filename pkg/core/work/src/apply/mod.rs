//! Decides what to write to a member, and what to report back.

mod diff;
mod field_sets;
mod ignored;
mod managers;
mod manifest;
mod merge;
mod restart;
mod status;
mod stuck_pods;
#[cfg(test)]
mod tests;

pub use diff::{diff, drift};
pub use managers::contested;
pub use manifest::{ApplyError, Live, Manifest, Step, owns};
pub use merge::changes_nothing;
pub use restart::Restart;
pub use status::{Outcome, Progress, dropped, work_status};
pub use stuck_pods::{is_stuck, may_have_stuck_pods};
