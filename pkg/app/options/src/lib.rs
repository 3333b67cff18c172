//! The command-line flags that the hub and its preview share.

use std::sync::Arc;
use std::time::Duration;

use clap::{ArgAction, Args};
use convoy_api::ClusterPurgeMode;
use convoy_features::{Gate, Gates};
use convoy_interpreter::Interpreter;
use convoy_planner::{EvictionSettings, Planner};
use convoy_policy::{Scope, ScopeError};
use convoy_scheduler::{Plugins, Settings};
use jiff::SignedDuration;

/// Parses a time such as `90s` or `1m30s`.
pub fn duration(text: &str) -> Result<Duration, String> {
    // Deadlines are added to the clock, which a far greater value would overflow.
    const LONGEST: Duration = Duration::from_hours(100 * 365 * 24);
    let parsed = humantime::parse_duration(text).ok().filter(|time| *time <= LONGEST);
    parsed.ok_or_else(|| "write a time such as 500ms, 90s or 1m30s".into())
}

pub fn positive_duration(text: &str) -> Result<Duration, String> {
    Some(duration(text)?).filter(|time| !time.is_zero()).ok_or_else(|| "it must be longer than zero".into())
}

fn purge_mode(text: &str) -> Result<ClusterPurgeMode, &'static str> {
    match text {
        "Gracefully" => Ok(ClusterPurgeMode::Gracefully),
        "Directly" => Ok(ClusterPurgeMode::Directly),
        _ => Err("write Gracefully or Directly"),
    }
}

#[derive(Args)]
#[command(next_help_heading = "Decisions")]
pub struct PlanningFlags {
    /// NAME=true or NAME=false, comma-separated. AllAlpha and AllBeta set every gate of a stage
    #[arg(long, value_name = "LIST")]
    feature_gates: Vec<Gates>,
    /// APIs that are never propagated: GROUP, GROUP/VERSION or GROUP/VERSION/KIND[,KIND], separated by ';'
    #[arg(long, default_value = "", hide_default_value = true, value_name = "LIST")]
    skipped_propagating_apis: String,
    /// Namespaces that are never propagated: regular expressions for the whole name
    #[arg(long, default_value = Scope::DEFAULT_SKIPPED_NAMESPACES, value_delimiter = ',', value_name = "LIST")]
    skipped_propagating_namespaces: Vec<String>,
    /// Schedule the bindings that name this scheduler
    #[arg(long, default_value = convoy_api::DEFAULT_SCHEDULER, value_name = "NAME")]
    scheduler_name: String,
    /// '*' is every filter and scorer, NAME adds one and -NAME removes one
    #[arg(long, default_value = "*", allow_hyphen_values = true, value_name = "LIST")]
    plugins: Plugins,
    /// Send a workload also to the selected clusters that get no replicas
    #[arg(long, default_value = "false", num_args = 0..=1, require_equals = true, default_missing_value = "true", action = ArgAction::Set)]
    enable_empty_workload_propagation: bool,
    /// With gate Failover, evict from clusters that have a NoExecute taint
    #[arg(long, default_value = "true", num_args = 0..=1, require_equals = true, default_missing_value = "true", action = ArgAction::Set)]
    enable_no_execute_taint_eviction: bool,
    #[arg(long, hide = true, default_value = "true", num_args = 0..=1, require_equals = true, default_missing_value = "true", action = ArgAction::Set)]
    enable_taint_manager: bool,
    /// How a taint evicts, where the policy does not say
    #[arg(long, default_value = "Gracefully", value_parser = purge_mode, value_name = "Gracefully|Directly")]
    no_execute_taint_eviction_purge_mode: ClusterPurgeMode,
    /// The grace period of an eviction that has none of its own
    #[arg(long, default_value = "10m", value_parser = duration, value_name = "TIME")]
    graceful_eviction_timeout: Duration,
    /// How long a move may hold a copy before its binding gets the condition MoveStalled. A stop-first move returns
    /// if its new copy is not healthy within this time
    #[arg(long, default_value = "10m", value_parser = duration, value_name = "TIME")]
    move_stall_threshold: Duration,
}

impl PlanningFlags {
    pub fn planner(&self, interpreter: Arc<Interpreter>) -> Result<Planner, ScopeError> {
        let gates = self.feature_gates.iter().cloned().fold(Gates::default(), Gates::and);
        let scheduling = Settings {
            plugins: self.plugins.clone(),
            empty_workload_propagation: self.enable_empty_workload_propagation,
            resource_modeling: gates.is_on(Gate::CustomizedClusterResourceModeling),
            multiple_pod_templates: gates.is_on(Gate::MultiplePodTemplatesScheduling),
            workload_affinity: gates.is_on(Gate::WorkloadAffinity),
            overcommit_protection: gates.is_on(Gate::SchedulingOvercommitProtection),
        };
        let scope = Scope::new(&self.skipped_propagating_apis, &self.skipped_propagating_namespaces)?;
        let evictions = EvictionSettings {
            by_taint: gates.is_on(Gate::Failover) && self.enable_taint_manager && self.enable_no_execute_taint_eviction,
            purge_mode: self.no_execute_taint_eviction_purge_mode,
            grace: self.graceful_eviction_timeout.try_into().unwrap_or(SignedDuration::MAX),
            stall_after: self.move_stall_threshold.try_into().unwrap_or(SignedDuration::MAX),
        };
        Ok(Planner { interpreter, gates, scope, scheduler_name: self.scheduler_name.clone(), scheduling, evictions })
    }
}
