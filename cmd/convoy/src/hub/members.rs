//! Flags about members that only a hub has.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use convoy_cluster_controller::{Grace, Settings};
use convoy_features::{Gate, Gates};
use convoy_hub::Controllers;
use convoy_options::{duration, positive_duration};

use crate::probing::ProbingFlags;

#[derive(Args)]
#[command(next_help_heading = "Members")]
pub struct MemberFlags {
    #[command(flatten)]
    probing: ProbingFlags,
    /// With gate Failover, how long a member must not be Ready before it gets a NoExecute taint
    #[arg(long, default_value = "5m", value_parser = duration, value_name = "TIME")]
    failover_eviction_timeout: Duration,
    /// Let a ClusterTaintPolicy name NoExecute [default: as gate Failover]
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    pub allow_no_execute_taint_policy: Option<bool>,
    /// How long an agent may be silent before its member's readiness is Unknown
    #[arg(long, default_value = "40s", value_parser = positive_duration, value_name = "TIME")]
    cluster_monitor_grace_period: Duration,
    /// The same, for a pull member that has never reported
    #[arg(long, default_value = "60s", value_parser = positive_duration, value_name = "TIME")]
    cluster_startup_grace_period: Duration,
    /// The age at which a push member's expiring tokens are renewed, if a third of their lifetime has not passed before
    #[arg(long, default_value = "168h", value_parser = positive_duration, value_name = "TIME")]
    member_token_renewal_period: Duration,
    /// The kubeconfig of a Cluster API management cluster, whose provisioned clusters are joined
    #[arg(long, value_name = "FILE")]
    cluster_api_kubeconfig: Option<PathBuf>,
    /// The context in that file, if not the current one
    #[arg(long, value_name = "NAME", requires = "cluster_api_kubeconfig")]
    cluster_api_context: Option<String>,
}

impl MemberFlags {
    pub fn settings(&self, gates: &Gates, controllers: &Controllers, estimates: bool) -> Settings {
        let grace = Grace { silence: self.cluster_monitor_grace_period, startup: self.cluster_startup_grace_period };
        Settings {
            grace: controllers.runs("cluster").then_some(grace),
            eviction_timeout: gates.is_on(Gate::Failover).then_some(self.failover_eviction_timeout),
            follows_taint_policies: gates.is_on(Gate::Failover) && controllers.runs("clustertaintpolicy"),
            follows_remedies: gates.is_on(Gate::Remedy) && controllers.runs("remedy"),
            manages_lifecycle: controllers.runs("cluster"),
            writes_status: controllers.runs("clusterStatus"),
            token_renewal_period: self.member_token_renewal_period,
            applies_works: controllers.runs("execution"),
            ..self.probing.settings(gates, estimates)
        }
    }

    pub async fn management(&self) -> Result<Option<kube::Config>, convoy_kubeconfig::Error> {
        let Some(file) = &self.cluster_api_kubeconfig else { return Ok(None) };
        convoy_kubeconfig::load(Some(file), self.cluster_api_context.as_deref()).await.map(Some)
    }
}
