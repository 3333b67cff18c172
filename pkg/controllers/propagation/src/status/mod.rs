//! Brings status back from the Works to bindings, templates and policies.

mod bindings;
mod helm;
mod policies;

pub(crate) use self::bindings::StatusAggregator;
pub(crate) use self::policies::PolicyStatusReconciler;
