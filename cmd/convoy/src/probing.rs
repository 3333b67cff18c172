//! Flags about serving a member, which a hub and an agent share.

use std::num::NonZeroUsize;
use std::time::Duration;

use clap::{ArgAction, Args};
use convoy_cluster_controller::{Settings, UsageOptions};
use convoy_features::{Gate, Gates};
use convoy_options::{duration, positive_duration};

#[derive(Args)]
#[command(next_help_heading = "Members")]
pub struct ProbingFlags {
    /// The time between health probes
    #[arg(long, default_value = "10s", value_parser = positive_duration, value_name = "TIME")]
    cluster_status_update_frequency: Duration,
    /// How long probes must pass before a member is Ready again
    #[arg(long, default_value = "30s", value_parser = duration, value_name = "TIME")]
    cluster_success_threshold: Duration,
    /// How long probes must fail before a member is no longer Ready
    #[arg(long, default_value = "30s", value_parser = duration, value_name = "TIME")]
    cluster_failure_threshold: Duration,
    /// Watch each member's nodes and pods, and report their sums
    #[arg(long, default_value = "true", num_args = 0..=1, require_equals = true, default_missing_value = "true", action = ArgAction::Set)]
    enable_cluster_resource_modeling: bool,
    /// How many requests may be in flight to each member
    #[arg(long, default_value = "16", value_name = "N")]
    max_member_requests: NonZeroUsize,
}

impl ProbingFlags {
    /// Returns the settings that these flags describe, with every controller off. The caller turns on those that it
    /// runs.
    pub fn settings(&self, gates: &Gates, estimates: bool) -> Settings {
        Settings {
            probe_period: self.cluster_status_update_frequency,
            success_threshold: self.cluster_success_threshold,
            failure_threshold: self.cluster_failure_threshold,
            max_requests_per_member: self.max_member_requests.get(),
            collects_resources: self.enable_cluster_resource_modeling,
            grades_nodes: gates.is_on(Gate::CustomizedClusterResourceModeling),
            estimates: estimates.then(|| UsageOptions { quotas: gates.is_on(Gate::ResourceQuotaEstimate) }),
            ..Settings::default()
        }
    }
}
