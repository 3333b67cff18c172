//! Who may do what across clusters: it admits agents, issues their rights, and tells members whom the proxy acts for.

mod admission;
mod agents;
mod bootstrap;
mod impersonation;
mod roles;

pub use self::admission::CsrApprover;
pub use self::agents::AgentRights;
pub use self::bootstrap::allow_bootstrapping;
pub use self::impersonation::UnifiedAuthController;
