//! A federation on one machine: real etcd and Kubernetes control planes on loopback, with simulated nodes.
//!
//! One directory holds all of it. Its processes outlive the command that starts them, and nothing restarts
//! them but another [`up`].

mod balancer;
mod commands;
mod credentials;
mod directory;
mod down;
mod enroll;
mod error;
mod ports;
mod process;
mod programs;
mod readiness;
mod sample;
mod simulator;
mod state;
mod status;
mod supervisor;
mod up;

pub use balancer::balance;
pub use directory::Directory;
pub use down::down;
pub use error::Error;
pub use process::Liveness;
pub use programs::Program;
pub use sample::{SampleShare, spread_sample};
pub use simulator::simulate_nodes;
pub use state::{MAX_MEMBERS, ShapeRequest};
pub use status::{MemberHealth, MemberStatus, ProcessStatus, Status, status};
pub use up::{Up, up};

/// A callback that receives a short description of each step that a long operation begins.
pub type Progress<'a> = &'a dyn Fn(&str);
