//! Decides which policy claims a template, and what its binding says.

mod activation;
mod binding;
mod claim;
mod dependencies;
pub mod members_only;
pub mod overrides;
mod scope;
mod status;
pub mod tenancy;
#[cfg(test)]
mod tests;
pub mod wildcard;

pub use activation::{Activation, activation, edit_mark, is_edited, user_hash};
pub use binding::{controller_of, copy_policy, follow_template, new_binding};
pub use claim::{Candidate, Claim, Selection, choose_policy, missing_override, selection};
pub use dependencies::{attach, dependencies_of, record_dependencies, requires};
pub use scope::{Scope, ScopeError};
pub use status::{Tally, policy_status};
