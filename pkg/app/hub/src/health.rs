//! The plain HTTP endpoints: health and metrics.

use std::env::consts::{ARCH, OS};
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::routing::get;
use convoy_runtime::{Task, metrics};
use parking_lot::Mutex;
use tokio::net::TcpListener;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Stage {
    #[default]
    Installing,
    Serving,
    /// Serving, while another live replica leads.
    Standby,
    /// Serving and leading, with the caches loaded.
    Controlling,
}

#[derive(Default)]
pub struct Health(Mutex<Stage>);

impl Health {
    pub fn set(&self, stage: Stage) {
        *self.0.lock() = stage;
    }

    pub fn serve(self: &Arc<Self>, listener: TcpListener) -> Task {
        let serving = async |State(health): State<Arc<Self>>| match *health.0.lock() {
            Stage::Installing => (StatusCode::SERVICE_UNAVAILABLE, "installing"),
            _ => (StatusCode::OK, "ok"),
        };
        let controlling = async |State(health): State<Arc<Self>>| match *health.0.lock() {
            Stage::Installing | Stage::Serving => (StatusCode::SERVICE_UNAVAILABLE, "starting"),
            Stage::Standby => (StatusCode::OK, "standby"),
            Stage::Controlling => (StatusCode::OK, "ok"),
        };
        let routes = Router::new().route("/healthz", get(async || "ok")).route("/readyz", get(serving));
        spawn(listener, routes.route("/readyz/controllers", get(controlling)).with_state(self.clone()))
    }
}

pub fn serve_metrics(listener: TcpListener) -> Task {
    let (version, platform) = (env!("CARGO_PKG_VERSION"), format!("{OS}/{ARCH}"));
    metrics::gauge("convoy_build_info", "Always 1", &["version"]).with_label_values(&[version]).set(1.0);
    metrics::gauge("karmada_build_info", "Always 1", &["git_version", "compiler", "platform"])
        .with_label_values(&[&format!("convoy-{version}"), "rustc", &platform])
        .set(1.0);
    let scrape = async || ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], metrics::render());
    spawn(listener, Router::new().route("/metrics", get(scrape)))
}

fn spawn(listener: TcpListener, routes: Router) -> Task {
    // The server handles its own errors, and never returns.
    Task::spawn(async move { drop(axum::serve(listener, routes).await) })
}
