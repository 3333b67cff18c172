//! Estimates the free capacity of a member.
//!
//! Every estimate answers a [`Demand`] with an [`Estimate`]: how many times it fits, and what ran out. Each also
//! takes the *assumed* demands, of workloads that were just placed there and have no pods yet, and deducts them.
//!
//! - [`NodeCache`] keeps running sums of one member's nodes and pods. Feed it each change as the old and new
//!   [`NodeFacts`] or [`PodFacts`]. It gives the summaries for the Cluster's status, the node-by-node estimate and
//!   the number of stuck pods.
//! - [`quota_estimate`] judges a demand by the member's [`QuotaFacts`]. The accurate estimate is
//!   `ledger.estimate(..).capped_by(quota_estimate(..))`.
//! - [`Summary`] gives the general estimate, from a Cluster object alone.
//! - [`Devices`] counts the devices of Dynamic Resource Allocation, for a [`NodeCache`] to treat as resources.
//! - [`pod_requests`] gives the requests of a pod template.

mod amounts;
mod demand;
mod devices;
mod estimate;
mod growth;
mod job_pods;
mod landing;
mod ledger;
mod models;
mod node;
mod packing;
mod pod;
mod quota;
mod requests;
mod summary;
#[cfg(test)]
mod tests;

pub use amounts::Resource;
pub use demand::{Demand, Detail};
pub use devices::{DeviceCounts, Devices, allocated_devices, claimed_devices};
pub use estimate::{Estimate, Limit, Withheld};
pub use ledger::NodeCache;
pub use node::NodeFacts;
pub use pod::{PodFacts, pod_owner};
pub use quota::{QuotaFacts, quota_estimate};
pub use requests::pod_requests;
pub use summary::Summary;
