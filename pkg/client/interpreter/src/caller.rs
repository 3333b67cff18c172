//! Resolves an interpreter webhook's address and calls it. Calls block the calling thread.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use convoy_api::{InterpreterWebhook, WebhookClientConfig, WebhookService};
use convoy_interpreter::WebhookTransport;
use convoy_runtime::{Client, Key, Resource};
use k8s_openapi::api::core::v1::Service;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::pool::{Pool, Trust};

const DEFAULT_TIMEOUT_SECONDS: i32 = 10;
const DEFAULT_PORT: i32 = 443;
/// How long the host read from a webhook's Service is reused. Services are not watched, because a watch would also
/// deliver every Service that the hub propagates.
const HOST_LIFETIME: Duration = Duration::from_secs(10);

pub struct Caller {
    hub: Client,
    runtime: Handle,
    pools: Mutex<HashMap<Trust, Pool>>,
    /// For each Service, the host to dial and when that was read.
    hosts: Mutex<HashMap<Key, (String, Instant)>>,
}

impl WebhookTransport for Caller {
    fn post(&self, webhook: &InterpreterWebhook, request: Vec<u8>) -> Result<Vec<u8>, String> {
        let seconds = webhook.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS).clamp(1, 30).unsigned_abs();
        let call = async {
            let call = self.call(&webhook.client_config, request);
            let answer = tokio::time::timeout(Duration::from_secs(seconds.into()), call).await;
            answer.unwrap_or_else(|_| Err(format!("no answer within {seconds}s")))
        };
        // This may be running on an async worker thread: the webhook may have been added after the calling code checked
        // that interpreting this kind does not block.
        tokio::task::block_in_place(|| self.runtime.block_on(call))
    }
}

impl Caller {
    pub fn new(hub: &Client) -> Self {
        Self { hub: hub.clone(), runtime: Handle::current(), pools: Mutex::default(), hosts: Mutex::default() }
    }

    /// Drops the cached connections and hosts, which may belong to webhooks that no longer exist.
    pub fn forget(&self) {
        self.pools.lock().clear();
        self.hosts.lock().clear();
    }

    async fn call(&self, config: &WebhookClientConfig, request: Vec<u8>) -> Result<Vec<u8>, String> {
        let (url, server_name) = match (&config.url, &config.service) {
            (Some(url), _) => (url.clone(), None),
            (None, Some(service)) => {
                let host = self.host(service).await?;
                let port = service.port.unwrap_or(DEFAULT_PORT);
                let path = service.path.as_deref().unwrap_or_default();
                (format!("https://{host}:{port}{path}"), Some(cluster_host(service)))
            }
            (None, None) => return Err("clientConfig has neither a url nor a service".to_owned()),
        };
        self.pool(Trust { ca_bundle: config.ca_bundle.clone(), server_name })?.post(&url, request).await
    }

    fn pool(&self, trust: Trust) -> Result<Pool, String> {
        let mut pools = self.pools.lock();
        if let Some(pool) = pools.get(&trust) {
            return Ok(pool.clone());
        }
        let pool = Pool::new(&trust)?;
        pools.insert(trust, pool.clone());
        Ok(pool)
    }

    /// The host to dial for a webhook's Service. The hub runs no pods, so a Service on the hub gives an address only if
    /// it is of type ExternalName. Otherwise the Service's DNS name is used, which the host cluster resolves.
    async fn host(&self, service: &WebhookService) -> Result<String, String> {
        let key = Key::new(&service.namespace, &service.name);
        if let Some((host, _)) = self.hosts.lock().get(&key).filter(|(_, read)| read.elapsed() < HOST_LIFETIME) {
            return Ok(host.clone());
        }
        let stored = self.hub.get(&Resource::of::<Service>(), &key).await;
        let stored = stored.and_then(|stored| stored.map(|raw| raw.decode::<serde_json::Value>()).transpose());
        let stored = stored.map_err(|error| format!("cannot read Service {key}: {error}"))?.unwrap_or_default();
        let external =
            if stored["spec"]["type"] == "ExternalName" { stored["spec"]["externalName"].as_str() } else { None };
        let host = external.map_or_else(|| cluster_host(service), str::to_owned);
        self.hosts.lock().insert(key, (host.clone(), Instant::now()));
        Ok(host)
    }
}

fn cluster_host(service: &WebhookService) -> String {
    format!("{}.{}.svc", service.name, service.namespace)
}
