//! Gives a hub back to Karmada.

use std::collections::BTreeSet;

use convoy_api::loose::items;
use convoy_api::{ClusterResourceBinding, ResourceBinding, Work, crds, keys, names};
use convoy_runtime::{Client, Key, Resource};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use serde_json::json;

use crate::record::{self, Phase};
use crate::{CONVOY, Error, delete, doing, holders, list, patch, read, text};

/// Lists the workload copies that Convoy holds in clusters that their bindings no longer name. Karmada would remove
/// those at once.
pub async fn extra_copies(hub: &Client) -> Result<Vec<String>, Error> {
    if record::phase(hub).await? != Some(Phase::Replaced) {
        return Ok(Vec::new());
    }
    let mut wanted = BTreeSet::new();
    for resource in [Resource::of::<ResourceBinding>(), Resource::of::<ClusterResourceBinding>()] {
        for binding in list(hub, &resource, "", "").await? {
            let spec = &binding["spec"];
            let targets = items(&spec["requiredBy"])
                .iter()
                .chain([spec])
                .flat_map(|it| items(&it["clusters"]))
                .map(|it| &it["name"]);
            let evicted = items(&spec["gracefulEvictionTasks"]).iter().map(|task| &task["fromCluster"]);
            wanted.extend(targets.chain(evicted).map(|name| (Key::in_json(&binding), text(name).to_owned())));
        }
    }
    let extra = list(hub, &Resource::of::<Work>(), "", "").await?.into_iter().filter_map(|work| {
        let meta = &work["metadata"];
        let manifest = &work["spec"]["workload"]["manifests"][0];
        let marks = &meta["annotations"];
        let cluster = names::cluster_of(text(&meta["namespace"]))?;
        let name = marks[keys::BINDING_NAME].as_str().or(marks[keys::CLUSTER_BINDING_NAME].as_str())?;
        let is_wanted = wanted.contains(&(Key::new(text(&marks[keys::BINDING_NAMESPACE]), name), cluster.to_owned()));
        let goes = !is_wanted || meta["deletionTimestamp"].is_string();
        goes.then(|| format!("{} {} in {cluster}", text(&manifest["kind"]), Key::in_json(manifest)))
    });
    Ok(extra.collect())
}

/// Whether Convoy has taken the hub over and has been stopped, so that [`undo`] will give it back.
pub async fn is_ready_to_undo(hub: &Client) -> Result<bool, Error> {
    Ok(record::phase(hub).await? == Some(Phase::Replaced) && holders(hub, &[CONVOY]).await?.is_empty())
}

/// Restores the objects that the take-over replaced. Returns false if there was no take-over.
pub async fn undo(hub: &Client) -> Result<bool, Error> {
    if record::phase(hub).await?.is_none() {
        return record::erase(hub).await.map(|()| false);
    }
    let running = holders(hub, &[CONVOY]).await?;
    if !running.is_empty() {
        return Err(Error::ConvoyRuns(running));
    }
    record::set_phase(hub, Phase::Undoing).await?;
    for (resource, mut object) in record::copies(hub).await? {
        let key = Key::in_json(&object);
        let restored = loop {
            object["metadata"]["resourceVersion"] =
                read(hub, &resource, &key).await?["metadata"]["resourceVersion"].take();
            let written = if object["metadata"]["resourceVersion"].is_null() {
                hub.create(&resource, &key, &object).await
            } else {
                hub.replace(&resource, &key, "", &object).await
            };
            // Retry on a conflict: the API server itself updates the status of these objects.
            if !written.as_ref().is_err_and(convoy_runtime::Error::is_conflict) {
                break written;
            }
        };
        restored.map_err(doing(format!("restore {} {key}", resource.kind)))?;
    }
    for (resource, _) in record::webhook_configurations() {
        delete(hub, &resource, &Key::new("", CONVOY)).await?;
    }
    let services = Resource::of::<APIService>();
    let definitions = Resource::of::<CustomResourceDefinition>();
    for service in list(hub, &services, "", "").await?.iter().filter(|it| it["spec"]["service"]["name"] == CONVOY) {
        delete(hub, &services, &Key::in_json(service)).await?;
    }
    // Stop serving the versions that only Convoy has, because clients would prefer them to Karmada's.
    for mut crd in [crds::cluster(), crds::registry()] {
        if !read(hub, &definitions, &Key::in_json(&crd)).await?.is_null() {
            crd["spec"]["versions"][1]["served"] = false.into();
            patch(hub, &definitions, &Key::in_json(&crd), "", &json!({"spec": {"versions": crd["spec"]["versions"]}}))
                .await?;
        }
    }
    record::erase(hub).await.map(|()| true)
}
