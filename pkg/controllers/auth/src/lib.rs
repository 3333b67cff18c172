//! Authentication and authorization across clusters. This crate approves agents' certificate requests, grants agents
//! and Tenants their RBAC permissions, and tells members which users the proxy may impersonate.

mod admission;
mod agents;
mod bootstrap;
mod impersonation;
mod roles;
mod tenant_roles;
mod tenants;

pub use self::admission::CsrApprover;
pub use self::agents::AgentRights;
pub use self::bootstrap::allow_bootstrapping;
pub use self::impersonation::UnifiedAuthController;
pub use self::tenant_roles::install_team_roles;
pub use self::tenants::TenantController;
