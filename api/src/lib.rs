//! The API types that Convoy serves, and the CRDs generated from them.
//!
//! Groups, kinds and field names are Karmada's. Doc comments on fields become the CRDs' descriptions. A namespaced kind
//! and its cluster-scoped variant share one spec, and Convoy's own code holds both in the namespaced type: a
//! [`PropagationPolicy`] with no namespace is a `ClusterPropagationPolicy`.

mod autoscaler;
mod binding;
pub mod binding_v1alpha1;
mod cluster;
mod condition;
pub mod crds;
mod cron_federated_hpa;
mod data_move;
mod failover;
mod history;
mod holds;
mod ingress;
mod interpreter;
pub mod keys;
pub mod loose;
mod matching;
mod metadata;
mod metric_provider;
mod moves;
pub mod names;
pub mod operator;
mod overrides;
mod packing;
mod placement;
mod policy;
mod profile;
mod quantity;
mod queue;
mod quota;
mod raw_json;
mod rebalancer;
mod registry;
mod remedy;
mod rollout;
mod rollout_policy;
mod runs;
mod services;
mod storage;
mod system_work;
mod taint_policy;
mod template;
mod tenant;
mod token;
mod work;

pub use autoscaler::*;
pub use binding::*;
pub use cluster::*;
pub use condition::*;
pub use cron_federated_hpa::*;
pub use data_move::*;
pub use failover::*;
pub use history::*;
pub use holds::*;
pub use ingress::*;
pub use interpreter::*;
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
pub use matching::*;
pub use metadata::*;
pub use metric_provider::*;
pub use moves::*;
pub use overrides::*;
pub use placement::*;
pub use policy::*;
pub use profile::*;
pub use quantity::*;
pub use queue::*;
pub use quota::*;
pub use raw_json::*;
pub use rebalancer::*;
pub use registry::*;
pub use remedy::*;
pub use rollout::*;
pub use rollout_policy::*;
pub use runs::*;
pub use services::*;
pub use storage::*;
pub use system_work::*;
pub use taint_policy::*;
pub use template::*;
pub use tenant::*;
pub use token::*;
pub use work::*;

/// The minor versions of Kubernetes that hubs and members may run.
pub const SUPPORTED_KUBERNETES: std::ops::RangeInclusive<u32> = 30..=34;

/// Zero values are left out of stored objects, as Kubernetes' own types do.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
