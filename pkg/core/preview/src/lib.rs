//! What the hub would do with a set of objects, and why one object stands where it does.
//!
//! Fill a [`HubSnapshot`] from an [`Input`], from a hub, or from both, and have it [`HubSnapshot::configure_interpreter`] the planner. [`preview`]
//! and [`diagnose`] then take the hub's own steps, those of [`convoy_planner::Planner`], and write nothing.

mod attention;
mod diff;
mod drain;
mod estimates;
mod history;
mod index;
mod input;
mod misses;
mod moving;
mod preview;
mod reasons;
mod release;
mod report;
mod schema;
mod scopes;
mod snapshot;
#[cfg(test)]
mod tests;
mod why;

pub use attention::{
    Affected, Attention, CauseGroup, has_never_started, has_replicas, is_troubled, problem_of, reports_of,
    trouble_of_job,
};
pub use drain::{Departure, departures};
pub use estimates::AskHub;
pub use input::{Input, InputError, InputObject, has_clusters};
pub use moving::moved;
pub use preview::{Options, UnknownCluster, preview};
pub use reasons::ClusterReason;
pub use release::{Release, ReleasedCopy};
pub use report::{Change, Placed, PlannedRelease, Preview, ReleasedChange, Workload};
pub use schema::unsupported_field;
pub use snapshot::{HubSnapshot, Role, Unreadable};
pub use why::{
    Diagnosis, Finding, MemberView, Next, Stage, State, cluster_concerns, clusters_to_look_into, diagnose, shell_words,
};
