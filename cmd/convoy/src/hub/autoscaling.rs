//! Flags for FederatedHPAs.

use std::time::Duration;

use clap::Args;
use convoy_hub::AutoscalingSettings;
use convoy_options::{duration, positive_duration};

use super::fraction;

#[derive(Args)]
#[command(next_help_heading = "Autoscaling")]
pub struct AutoscalingFlags {
    /// The time between two rounds of a FederatedHPA
    #[arg(long = "horizontal-pod-autoscaler-sync-period", default_value = "15s", value_parser = positive_duration, value_name = "TIME")]
    period: Duration,
    /// A metric may miss its target by this share
    #[arg(long = "horizontal-pod-autoscaler-tolerance", default_value = "0.1", value_parser = fraction, value_name = "SHARE")]
    tolerance: f64,
    /// A count is lowered no further than the highest recommendation of this time
    #[arg(long = "horizontal-pod-autoscaler-downscale-stabilization", default_value = "5m", value_parser = duration, value_name = "TIME")]
    downscale_window: Duration,
    /// For so long after its start, a pod's CPU counts only once it is Ready
    #[arg(long = "horizontal-pod-autoscaler-cpu-initialization-period", default_value = "5m", value_parser = duration, value_name = "TIME")]
    cpu_initialization: Duration,
    /// A pod that turned unready within this time of its start counts as never having been Ready
    #[arg(long = "horizontal-pod-autoscaler-initial-readiness-delay", default_value = "30s", value_parser = duration, value_name = "TIME")]
    initial_readiness_delay: Duration,
}

impl AutoscalingFlags {
    pub fn settings(&self) -> (AutoscalingSettings, Duration) {
        let [downscale_window, cpu_initialization, initial_readiness_delay] =
            [self.downscale_window, self.cpu_initialization, self.initial_readiness_delay]
                .map(|time| time.try_into().unwrap_or_default());
        (
            AutoscalingSettings {
                tolerance: self.tolerance,
                downscale_window,
                cpu_initialization,
                initial_readiness_delay,
            },
            self.period,
        )
    }
}
