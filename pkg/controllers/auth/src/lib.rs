//! Authentication and authorization across clusters. This crate approves agents' certificate requests, grants agents
//! their RBAC permissions, and tells members which users the proxy may impersonate.

mod admission;
mod agents;
mod bootstrap;
mod impersonation;
mod roles;

pub use self::admission::CsrApprover;
pub use self::agents::AgentRights;
pub use self::bootstrap::allow_bootstrapping;
pub use self::impersonation::UnifiedAuthController;
