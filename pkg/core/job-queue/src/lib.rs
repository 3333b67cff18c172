//! One queue of batch jobs for the whole fleet. `docs/jobs.md` has the rules.
//!
//! - Read each job from its binding and Works with [`Job::of`], and give every change to [`JobQueue::observe`].
//! - [`JobQueue::pass`] offers the free room to the waiting jobs in order, and returns a [`Verdict`] for each job whose
//!   binding must change. It asks a [`Room`] where one job would fit.
//! - [`JobQueue::holds`] is the room that was given out and that no pod may hold yet.
//! - [`Overview`] is the queue as `convoyctl` shows it, from the stored bindings alone.
//!
//! The queue stores nothing of its own, so a restart rebuilds it.

mod job;
mod lanes;
mod overview;
mod pass;
mod preemption;
mod queue;
mod refusal;
mod reservations;
mod shares;
#[cfg(test)]
mod tests;

pub use job::{Job, Phase, Share, shape_of};
pub use overview::{DeviceUse, JobRow, JobState, Overview};
pub use pass::{Depth, Outcome, Room, Verdict};
pub use queue::JobQueue;
pub use refusal::Refusal;
pub use shares::capacity_of;
