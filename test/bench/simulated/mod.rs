//! The real `convoy hub`, on API servers that are simulated in this process. For measuring, not for testing.

mod api;
mod store;

use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use convoy_test::objects::{cluster, namespace, object, with};
use convoy_test::{Background, Https, Value, convoy, free_port, json};
use tempfile::NamedTempFile;

pub use self::store::Store;
use crate::meter::{Use, until_quiet};

/// All servers share one address, and a request's token names the one that it is for.
pub const HUB: &str = "hub";

pub struct Simulation {
    pub store: Arc<Store>,
    https: Https,
}

pub struct Hub {
    process: Background,
    store: Arc<Store>,
    _kubeconfig: NamedTempFile,
}

impl Simulation {
    pub fn start() -> Self {
        let store = Arc::<Store>::default();
        let served = store.clone();
        let https = Https::start("127.0.0.1", "h2", move |_, request| api::respond(served.clone(), request));
        let authority = String::from_utf8(STANDARD.decode(&https.ca_bundle).unwrap()).unwrap();
        let data = json!({"data": {"requestheader-client-ca-file": authority}});
        let front_proxy = object("v1", "ConfigMap", "kube-system", "extension-apiserver-authentication", &data);
        store.put(HUB, "configmaps", &front_proxy);
        for name in ["kube-system", "default"] {
            store.put(HUB, "namespaces", &namespace(name));
        }
        Self { store, https }
    }

    fn address(&self) -> String {
        format!("https://127.0.0.1:{}", self.https.port)
    }

    pub fn join(&self, name: &str, labels: &Value) {
        let data = json!({"data": {"token": STANDARD.encode(name), "caBundle": self.https.ca_bundle}});
        self.store.put(HUB, "secrets", &object("v1", "Secret", "karmada-cluster", name, &data));
        let secret = json!({"namespace": "karmada-cluster", "name": name});
        let spec = json!({"syncMode": "Push", "apiEndpoint": self.address(), "secretRef": secret});
        self.store.put(HUB, "clusters", &with(&cluster(name), &json!({"metadata": {"labels": labels}, "spec": spec})));
    }

    pub fn start_hub(&self, flags: &[&str]) -> Hub {
        let server = json!({"server": self.address(), "certificate-authority-data": self.https.ca_bundle});
        let config = json!({
            "current-context": HUB,
            "contexts": [{"name": HUB, "context": {"cluster": HUB, "user": HUB}}],
            "clusters": [{"name": HUB, "cluster": server}],
            "users": [{"name": HUB, "user": {"token": HUB}}],
        });
        let kubeconfig = NamedTempFile::new().unwrap();
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        let mut command = convoy();
        command
            .args(["hub", "--leader-elect=false", "--bind-address=127.0.0.1", "--kubeconfig"])
            .arg(kubeconfig.path());
        command.args(["--metrics-bind-address=0", "--health-probe-bind-address=0"]);
        command.arg(format!("--secure-port={}", free_port())).args(flags);
        let log = std::env::var_os("CONVOY_TEST_KEEP").map_or(Stdio::null(), |_| Stdio::inherit());
        Hub {
            process: Background(command.stderr(log).spawn().unwrap()),
            store: self.store.clone(),
            _kubeconfig: kubeconfig,
        }
    }
}

impl Hub {
    /// Once it has stopped writing.
    pub fn settled_use(&self) -> Use {
        until_quiet(|| self.store.version());
        Use::of(self.process.0.id())
    }

    /// The share of a core that the hub uses with nothing to do.
    pub fn load_at_rest(&self) -> f64 {
        const PING_PERIOD: Duration = Duration::from_secs(20);
        let before = self.settled_use();
        std::thread::sleep(PING_PERIOD);
        (Use::of(self.process.0.id()).cpu_ms - before.cpu_ms) / 1e3 / PING_PERIOD.as_secs_f64()
    }

    /// The CPU time, in ms, that the hub spends on whatever `act` sets off, beyond its load at rest.
    pub fn cost_of(&self, at_rest: f64, act: impl FnOnce()) -> f64 {
        let (before, started) = (self.settled_use(), Instant::now());
        act();
        self.settled_use().cpu_ms - before.cpu_ms - at_rest * started.elapsed().as_secs_f64() * 1e3
    }
}
