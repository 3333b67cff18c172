//! The plain HTTP ports of a server that is not a hub.

use std::sync::Arc;

use clap::Args;
use convoy_hub::{Health, listen, serve_metrics};
use convoy_runtime::Task;

use crate::listener::Listener;

#[derive(Args)]
pub struct EndpointFlags {
    /// Serves /healthz and /readyz; 0 turns it off
    #[arg(long, default_value = ":10357", value_name = "ADDRESS")]
    health_probe_bind_address: Listener,
    /// Serves /metrics; 0 turns it off
    #[arg(long, default_value = ":8080", value_name = "ADDRESS")]
    metrics_bind_address: Listener,
}

impl EndpointFlags {
    pub async fn serve(&self) -> anyhow::Result<(Arc<Health>, Vec<Task>)> {
        let health = Arc::new(Health::default());
        let mut tasks = Vec::new();
        if let Some(address) = self.health_probe_bind_address.0 {
            tasks.push(health.serve(listen("--health-probe-bind-address", address).await?));
        }
        if let Some(address) = self.metrics_bind_address.0 {
            tasks.push(serve_metrics(listen("--metrics-bind-address", address).await?));
        }
        Ok((health, tasks))
    }
}
