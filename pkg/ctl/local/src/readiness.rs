//! Probes that tell whether a part of the federation answers, and the wait for them.

use std::time::Duration;

use convoy_api::{Cluster, Conditions, Metadata, PropagationPolicy, READY, keys};
use convoy_kubeconfig::describe;
use kube::api::{ApiResource, DynamicObject, ListParams, PostParams};
use kube::{Api, Client, Config};
use serde_json::json;
use tokio::time::Instant;

use crate::Error;

/// Many control planes starting at once on few cores take minutes.
const PATIENCE: Duration = Duration::from_mins(3);
const POLL: Duration = Duration::from_millis(100);
pub const PROBE_DEADLINE: Duration = Duration::from_secs(5);

/// The result of a readiness check. The error says why the component is not ready yet.
pub type Probe<T = ()> = Result<T, String>;

pub async fn until<T>(what: &str, probe: impl AsyncFn() -> Probe<T>) -> Result<T, Error> {
    let start = Instant::now();
    loop {
        match probe().await {
            Ok(value) => return Ok(value),
            Err(reason) if start.elapsed() >= PATIENCE => {
                return Err(Error::TimedOut { what: what.to_owned(), reason });
            }
            Err(_) => tokio::time::sleep(POLL).await,
        }
    }
}

pub async fn answers(client: &Client, path: &str) -> Probe {
    let request = http::Request::get(path).body(Vec::new()).map_err(|cause| cause.to_string())?;
    client.request_text(request).await.map(drop).map_err(|cause| describe(&cause))
}

/// A client for a health endpoint without TLS.
pub fn plain_client(port: u16) -> Result<Client, Error> {
    let action = "set up a client for the hub's health endpoint";
    let url = format!("http://127.0.0.1:{port}").parse::<http::Uri>();
    let mut config = Config::new(url.map_err(|cause| Error::request(action)(kube::Error::HttpError(cause.into())))?);
    // Otherwise the system's roots are loaded, and a machine may have none.
    config.root_cert = Some(Vec::new());
    convoy_kubeconfig::client(config, PROBE_DEADLINE).map_err(Error::request(action))
}

pub async fn clusters(hub: &Client) -> Probe<Vec<Cluster>> {
    let list = Api::<Cluster>::all(hub.clone()).list(&ListParams::default()).await;
    list.map(|list| list.items).map_err(|cause| describe(&cause))
}

/// Checks with a dry run that the admission webhook is in force. The API server calls a webhook only once the
/// configuration has reached its own cache, so the existence of the configuration is not enough.
pub async fn webhook_answers(hub: &Client) -> Probe {
    let resource = ApiResource::erase::<PropagationPolicy>(&());
    let selector = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "convoy-readiness-probe"});
    let policy = DynamicObject::new("convoy-readiness-probe", &resource)
        .data(json!({"spec": {"resourceSelectors": [selector], "placement": {}}}));
    let api = Api::<DynamicObject>::namespaced_with(hub.clone(), "default", &resource);
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    let admitted = api.create(&dry_run, &policy).await.map_err(|cause| describe(&cause))?;
    admitted.metadata.label(keys::POLICY_ID).map(drop).ok_or_else(|| "the API server does not call it".to_owned())
}

/// Checks that a Cluster is Ready, and that its not-ready and unreachable taints have been removed.
pub fn in_service(cluster: &Cluster) -> Probe {
    let name = cluster.metadata.name();
    let ready = cluster.status.as_ref().and_then(|status| status.conditions.find(READY));
    let is_readiness = |key: &&str| [keys::TAINT_NOT_READY, keys::TAINT_UNREACHABLE].contains(key);
    match (ready, cluster.spec.taints.iter().map(|taint| taint.key.as_str()).find(is_readiness)) {
        (None, _) => Err(format!("the hub has not probed {name}")),
        (Some(ready), _) if !ready.is_true() => Err(format!("{name} is not Ready: {}", ready.message)),
        (_, Some(taint)) => Err(format!("{name} has the taint {taint}")),
        (_, None) => Ok(()),
    }
}
