//! The steps that `convoy hub` takes when it first starts on a hub that was Karmada's. Karmada's webhooks are removed
//! only once Convoy's are in force.

use convoy_api::{ClusterPropagationPolicy, PropagationPolicy, Work, keys, names};
use convoy_runtime::{Client, Key, Resource};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use serde_json::{Value, json};

use crate::record::{self, Phase};
use crate::{Error, KARMADAS_LEASES, delete, doing, holders, list, patch, read, text};

pub struct Arrival<'a>(&'a Client);

impl<'a> Arrival<'a> {
    /// Refuses a hub that Karmada still runs, or that was not prepared. `None` if there is nothing to take over.
    pub async fn begin(hub: &'a Client) -> Result<Option<Self>, Error> {
        let running = holders(hub, &KARMADAS_LEASES).await?;
        if !running.is_empty() {
            return Err(Error::KarmadaRuns(running));
        }
        match record::phase(hub).await? {
            Some(Phase::Saved) => Ok(Some(Self(hub))),
            Some(Phase::Undoing) => Err(Error::Undoing),
            None if record::is_karmadas(hub).await? => Err(Error::Unprepared),
            Some(Phase::Replaced) | None => Ok(None),
        }
    }

    /// Call this after Convoy's CRDs are installed, and before its APIServices are registered.
    pub async fn adopt_clusters(&self) -> Result<(), Error> {
        let hub = self.0;
        let clusters = Resource::clusters();
        for namespace in list(hub, &Resource::of::<Namespace>(), "", "").await? {
            let space = text(&namespace["metadata"]["name"]);
            let is_being_deleted = namespace["metadata"]["deletionTimestamp"].is_string();
            if is_being_deleted {
                continue;
            }
            let Some(cluster) = names::cluster_of(space) else { continue };
            let key = Key::new("", cluster);
            if read(hub, &clusters, &key).await?.is_null() {
                return Err(Error::ClusterElsewhere(key.name));
            }
            let some = format!("{}?limit=20", Resource::of::<Work>().collection(space));
            let some: Value = hub.get_path(&some).await.map_err(doing("list works"))?;
            let mut manifests =
                some["items"].as_array().into_iter().flatten().map(|it| &it["spec"]["workload"]["manifests"][0]);
            if manifests.any(|manifest| manifest["metadata"]["labels"][keys::WORK_NAME].is_string()) {
                patch(hub, &clusters, &key, "", &json!({"metadata": {"annotations": {keys::WORK_LABELS: "true"}}}))
                    .await?;
            }
        }
        // `convoy hub` does not replace a metrics APIService that points at another server, so delete Karmada's here.
        for service in record::karmadas_services(hub).await? {
            if text(&service["spec"]["group"]).ends_with("metrics.k8s.io") {
                delete(hub, &Resource::of::<APIService>(), &Key::in_json(&service)).await?;
            }
        }
        Ok(())
    }

    /// Call this after Convoy's APIServices and webhooks are registered, and before its controllers start.
    pub async fn finish(self) -> Result<(), Error> {
        let hub = self.0;
        for (resource, name) in record::webhook_configurations() {
            delete(hub, &resource, &Key::new("", name)).await?;
        }
        // Karmada writes to a template when it claims it, so the template looks as if it was edited after its Lazy
        // policy. Record the current resource version as that of the policy's spec, so that a policy change that was
        // waiting for the template's next edit keeps waiting.
        let latest: Value = hub.get_path("/api/v1/namespaces?limit=1").await.map_err(doing("list namespaces"))?;
        for resource in [Resource::of::<PropagationPolicy>(), Resource::of::<ClusterPropagationPolicy>()] {
            for policy in list(hub, &resource, "", "").await? {
                if policy["spec"]["activationPreference"] == "Lazy" {
                    let generation = &policy["metadata"]["generation"];
                    let version = &latest["metadata"]["resourceVersion"];
                    let status = json!({"status": {"observedGeneration": generation, "specResourceVersion": version}});
                    patch(hub, &resource, &Key::in_json(&policy), "/status", &status).await?;
                }
            }
        }
        record::set_phase(hub, Phase::Replaced).await?;
        tracing::info!("took the hub over from Karmada");
        Ok(())
    }
}
