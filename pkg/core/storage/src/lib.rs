//! Decides what a deletion in a member must spare.
//!
//! Convoy deletes in a member only what it put there, and deletes stored data only when the user deletes that claim
//! itself. Kubernetes makes that hard in three ways, and each has a module here:
//!
//! - Deleting a claim deletes its volume: [`is_stored_data`] says which objects stay.
//! - Deleting or shrinking a workload can delete its claims: [`ClaimSources`] says which they are, and what becomes
//!   of each.
//! - Deleting a Namespace or a CRD deletes everything in it: [`Contents`] says what is in the way.
//!
//! What stays becomes a leftover, with the marks of [`leftover_patch`].

mod claims;
mod contents;
mod kinds;
mod leftover;
#[cfg(test)]
mod tests;

pub use self::claims::{ClaimFate, ClaimSources, is_ephemeral};
pub use self::contents::{Contents, is_convoys};
pub use self::kinds::{
    CLAIM, DEFINITION, LEFTOVER_KINDS, NAMESPACE, holds_data, is_bound, is_container, is_kind, is_stored_data,
};
pub use self::leftover::{leftover_of, leftover_patch, mark_leftover, take_back_patch};
