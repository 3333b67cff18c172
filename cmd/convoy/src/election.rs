//! Leader election flags.

use std::time::Duration;

use anyhow::ensure;
use clap::{ArgAction, Args};
use convoy_options::positive_duration;
use convoy_runtime::ElectionTiming;

#[derive(Args)]
#[command(next_help_heading = "Leader election")]
#[expect(clippy::struct_field_names, reason = "the fields name the flags")]
pub struct ElectionFlags {
    /// Run the controllers only while holding a Lease: in the cluster of --kubeconfig
    #[arg(long, default_value = "true", num_args = 0..=1, require_equals = true, default_missing_value = "true", action = ArgAction::Set)]
    leader_elect: bool,
    /// The Lease's namespace
    #[arg(long, default_value = convoy_hub::DEFAULT_LEASE_NAMESPACE, value_name = "NAME")]
    leader_elect_resource_namespace: String,
    /// How long others wait for a silent leader
    #[arg(long, default_value = "15s", value_parser = positive_duration, value_name = "TIME")]
    leader_elect_lease_duration: Duration,
    /// How long a leader that cannot renew keeps writing
    #[arg(long, default_value = "10s", value_parser = positive_duration, value_name = "TIME")]
    leader_elect_renew_deadline: Duration,
    /// The time between tries
    #[arg(long, default_value = "2s", value_parser = positive_duration, value_name = "TIME")]
    leader_elect_retry_period: Duration,
}

impl ElectionFlags {
    pub fn election(&self) -> anyhow::Result<Option<(String, ElectionTiming)>> {
        let timing = ElectionTiming {
            lease_duration: self.leader_elect_lease_duration,
            renew_deadline: self.leader_elect_renew_deadline,
            retry_period: self.leader_elect_retry_period,
        };
        ensure!(
            timing.retry_period < timing.renew_deadline && timing.renew_deadline < timing.lease_duration,
            "--leader-elect-retry-period must be shorter than --leader-elect-renew-deadline, \
             and that shorter than --leader-elect-lease-duration"
        );
        Ok(self.leader_elect.then(|| (self.leader_elect_resource_namespace.clone(), timing)))
    }
}
