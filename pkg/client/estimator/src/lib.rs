//! The accurate estimator.
//!
//! - [`Usage`] follows one member and answers from memory.
//! - [`serve`] offers those answers over Karmada's gRPC protocol.
//! - [`Remote`] asks any server of that protocol.

mod devices;
mod remote;
mod rollout;
mod server;
mod tls;
mod usage;
mod wire;

pub use remote::{Remote, RemoteOptions, Tunnel};
pub use server::{serve, serve_stream};
pub use tls::{ClientTls, Identity, ServerTls, TlsError};
pub use usage::{UnschedulableError, Usage, UsageOptions};

pub const DEFAULT_PORT: u16 = 10352;
