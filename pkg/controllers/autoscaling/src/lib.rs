//! Runs FederatedHPAs and CronFederatedHPAs, and follows the HPAs that run in members.
//!
//! Each of them writes only to a template on the hub, which the scheduler then spreads. Nothing in a member is watched.

mod cron_federated_hpa;
mod federated_hpa;
mod marker;
mod observe;
mod syncer;
mod targets;

pub use convoy_autoscaling::Settings;

pub use self::cron_federated_hpa::CronFederatedHpaController;
pub use self::federated_hpa::FederatedHpaController;
pub use self::marker::HpaScaleTargetMarker;
pub use self::syncer::DeploymentReplicasSyncer;
pub use self::targets::Targets;
