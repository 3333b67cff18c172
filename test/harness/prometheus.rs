//! A real Prometheus on loopback.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::{Background, free_port, run, shell};

pub struct Prometheus {
    pub port: u16,
    _process: Background,
    _scratch: tempfile::TempDir,
}

impl Prometheus {
    /// `job` is one entry of `scrape_configs`, and is scraped every second.
    pub fn start(job: &Value) -> Self {
        let (scratch, port) = (tempfile::tempdir().unwrap(), free_port());
        let config = json!({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]});
        std::fs::write(scratch.path().join("prometheus.yml"), config.to_string()).unwrap();
        let directory = run(&mut shell("../hack/prometheus.sh")).ok();
        let mut command = Command::new(format!("{}/prometheus", directory.trim()));
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        command.current_dir(&scratch).arg(format!("--web.listen-address=127.0.0.1:{port}")).stderr(Stdio::null());
        Self { port, _process: Background(command.spawn().unwrap()), _scratch: scratch }
    }
}
