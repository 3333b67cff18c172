//! Runs FederatedHPAs and CronFederatedHPAs, and follows the HPAs that run in members.
//!
//! Each of them writes only to a template on the hub, which the scheduler then spreads. Nothing in a member is watched.

mod by_load;
mod by_time;
mod marker;
mod observe;
mod syncer;
mod targets;

pub use convoy_autoscaling::Settings;

pub use self::by_load::ByLoad;
pub use self::by_time::ByTime;
pub use self::marker::Marker;
pub use self::syncer::Syncer;
pub use self::targets::Targets;
