//! Finds the address of each cluster's estimator. The hub's Services are listed once, and that list is reused for every
//! cluster for a few seconds.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use convoy_runtime::{Client, Resource};
use k8s_openapi::List;
use k8s_openapi::api::core::v1::{Service, ServiceSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::RemoteOptions;

const FRESH_FOR: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Address {
    pub host: String,
    pub port: u16,
}

/// Service specs, by the name of the Service.
pub(super) type Services = HashMap<String, ServiceSpec>;

pub(super) struct Directory {
    hub: Client,
    path: String,
    timeout: Duration,
    /// Concurrent callers share one list request through this cell. Its value is the time at which the request ended.
    listing: Mutex<Arc<OnceCell<Instant>>>,
    services: Mutex<Option<Arc<Services>>>,
}

impl Directory {
    pub fn new(hub: &Client, options: &RemoteOptions) -> Self {
        let path = Resource::of::<Service>().collection(&options.service_namespace);
        Self { hub: hub.clone(), path, timeout: options.timeout, listing: Mutex::default(), services: Mutex::default() }
    }

    /// The Services from the last list that succeeded. Lists them again first if the last attempt is too old.
    pub async fn services(&self) -> Option<Arc<Services>> {
        let listing = {
            let mut listing = self.listing.lock();
            if listing.get().is_some_and(|ended| ended.elapsed() > FRESH_FOR) {
                *listing = Arc::default();
            }
            listing.clone()
        };
        // The box keeps the future of this call small. It is made for every cluster, and seldom lists.
        listing.get_or_init(|| Box::pin(self.list())).await;
        self.services.lock().clone()
    }

    async fn list(&self) -> Instant {
        let listed = tokio::time::timeout(self.timeout, self.hub.get_path::<List<Service>>(&self.path)).await;
        match listed.unwrap_or(Err(convoy_runtime::Error::Timeout(self.timeout))) {
            Ok(list) => {
                let named = list.items.into_iter().filter_map(|service| service.metadata.name.zip(service.spec));
                *self.services.lock() = Some(Arc::new(named.collect()));
            }
            Err(error) => tracing::warn!(%error, "cannot list the Services that declare estimators"),
        }
        Instant::now()
    }
}

pub(super) fn is_external(service: &ServiceSpec) -> bool {
    service.type_.as_deref() == Some("ExternalName")
}

/// The addresses to try, in order, or what is wrong with the Service.
pub(super) fn addresses(options: &RemoteOptions, services: &Services, cluster: &str) -> Result<Vec<Address>, String> {
    let (name, namespace, port) = (options.service_name(cluster), &options.service_namespace, options.port);
    let Some(service) = services.get(&name) else {
        let in_cluster = |suffix| Address { host: format!("{name}.{namespace}.{suffix}"), port };
        return Ok(["svc.cluster.local", "svc"]
            .into_iter()
            .filter(|_| options.tries_dns_names)
            .map(in_cluster)
            .collect());
    };
    let host = service.external_name.clone().filter(|_| is_external(service));
    let host = host.ok_or_else(|| format!("Service {namespace}/{name} must be of type ExternalName"))?;
    let entry = service.ports.iter().flatten().find(|entry| entry.port == i32::from(port));
    let target = entry.and_then(|entry| match entry.target_port {
        Some(IntOrString::Int(target)) => target.try_into().ok(),
        _ => None,
    });
    let port =
        target.ok_or_else(|| format!("Service {namespace}/{name} needs port {port} with a numeric targetPort"))?;
    Ok(vec![Address { host, port }])
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn resolve(cluster: &str, east: Value) -> Result<Vec<String>, String> {
        let services = [("karmada-scheduler-estimator-east".to_owned(), serde_json::from_value(east).unwrap())];
        let found = addresses(&RemoteOptions::default(), &services.into(), cluster)?;
        Ok(found.iter().map(|Address { host, port }| format!("{host}:{port}")).collect())
    }

    fn external(ports: &Value) -> Value {
        json!({"type": "ExternalName", "externalName": "localhost", "ports": ports})
    }

    #[test]
    fn a_service_on_the_hub_takes_the_place_of_the_in_cluster_names() {
        let east = external(&json!([{"port": 80, "targetPort": 81}, {"port": 10352, "targetPort": 9000}]));
        assert_eq!(resolve("east", east.clone()).unwrap(), ["localhost:9000"]);
        let name = "karmada-scheduler-estimator-west.karmada-system.svc";
        assert_eq!(resolve("west", east).unwrap(), [format!("{name}.cluster.local:10352"), format!("{name}:10352")]);
    }

    #[test]
    fn an_unusable_service_is_explained() {
        assert!(resolve("east", json!({"type": "ClusterIP"})).unwrap_err().contains("ExternalName"));
        for ports in [json!([{"port": 80, "targetPort": 80}]), json!([{"port": 10352, "targetPort": "grpc"}])] {
            assert!(resolve("east", external(&ports)).unwrap_err().contains("port 10352 with a numeric"));
        }
    }
}
