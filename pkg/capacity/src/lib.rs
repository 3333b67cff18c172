//! Running sums of the nodes and pods of a member.

mod requests;

pub use requests::pod_requests;
