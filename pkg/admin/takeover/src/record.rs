//! The state that a take-over stores on the hub: a ConfigMap with a copy of each object that it replaces, and a
//! ConfigMap that records its phase.

use convoy_api::{crds, keys};
use convoy_runtime::{Client, Key, Resource};
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use serde_json::{Value, json};

use crate::{CONVOY, Error, delete, doing, list, read, text};

const RECORD: &str = "convoy-takeover";
const COPY: &str = "convoy.dev/replaced";
const CLUSTER_API: &str = "v1alpha1.cluster.karmada.io";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Saved,
    Replaced,
    Undoing,
}

pub(crate) fn webhook_configurations() -> [(Resource, &'static str); 2] {
    [
        (Resource::of::<MutatingWebhookConfiguration>(), "mutating-config"),
        (Resource::of::<ValidatingWebhookConfiguration>(), "validating-config"),
    ]
}

fn key(name: &str) -> Key {
    Key::new(keys::SYSTEM_NAMESPACE, name)
}

pub(crate) async fn phase(hub: &Client) -> Result<Option<Phase>, Error> {
    let record = read(hub, &Resource::of::<ConfigMap>(), &key(RECORD)).await?;
    Ok([Phase::Saved, Phase::Replaced, Phase::Undoing]
        .into_iter()
        .find(|it| record["data"]["phase"] == format!("{it:?}")))
}

pub(crate) async fn set_phase(hub: &Client, phase: Phase) -> Result<(), Error> {
    store(hub, RECORD, json!({"data": {"phase": format!("{phase:?}")}})).await
}

async fn store(hub: &Client, name: &str, map: Value) -> Result<(), Error> {
    let stored = hub.apply(&Resource::of::<ConfigMap>(), &key(name), &map).await;
    stored.map(drop).map_err(doing(format!("write ConfigMap {}", key(name))))
}

/// Whether something other than Convoy serves the aggregated Cluster endpoint.
pub async fn is_karmadas(hub: &Client) -> Result<bool, Error> {
    let service = read(hub, &Resource::of::<APIService>(), &Key::new("", CLUSTER_API)).await?;
    Ok(service["spec"]["service"]["name"].as_str().is_some_and(|name| name != CONVOY))
}

/// The APIServices that lead to one of Karmada's servers.
pub(crate) async fn karmadas_services(hub: &Client) -> Result<Vec<Value>, Error> {
    let mut services = list(hub, &Resource::of::<APIService>(), "", "").await?;
    services.retain(|it| {
        let group = text(&it["spec"]["group"]);
        let server = text(&it["spec"]["service"]["name"]);
        let is_metrics = group.ends_with("metrics.k8s.io") && server.ends_with("-metrics-adapter");
        !["", CONVOY].contains(&server) && (is_metrics || ["cluster.karmada.io", "search.karmada.io"].contains(&group))
    });
    Ok(services)
}

/// Saves copies of the objects that `convoy hub` will replace, and allows it to start. Returns the number of copies.
pub async fn prepare(hub: &Client) -> Result<usize, Error> {
    match phase(hub).await? {
        Some(Phase::Undoing) => return Err(Error::Undoing),
        Some(Phase::Replaced) => return Ok(copies(hub).await?.len()),
        Some(Phase::Saved) | None => {}
    }
    let mut originals: Vec<_> =
        karmadas_services(hub).await?.into_iter().map(|it| (Resource::of::<APIService>(), it)).collect();
    let definitions =
        crds::admitted().into_iter().map(|crd| (Resource::of::<CustomResourceDefinition>(), Key::in_json(&crd)));
    for (resource, key) in
        definitions.chain(webhook_configurations().map(|(resource, name)| (resource, Key::new("", name))))
    {
        let live = read(hub, &resource, &key).await?;
        // An interrupted take-over may already have replaced this object. Keep the copy that was saved before that.
        let is_touched = live["metadata"]["annotations"][keys::INSTALLED_HASH].is_string();
        if !live.is_null() && !is_touched {
            originals.push((resource, live));
        }
    }
    for (resource, mut object) in originals {
        let name = format!("convoy-replaced.{}.{}", resource.plural, text(&object["metadata"]["name"]));
        let meta = object["metadata"].take();
        object["metadata"] =
            json!({"name": meta["name"], "labels": meta["labels"], "annotations": meta["annotations"]});
        (object["apiVersion"], object["kind"]) = (resource.api_version.into(), resource.kind.into());
        object["status"].take();
        let data = json!({"object": object.to_string(), "plural": resource.plural});
        store(hub, &name, json!({"metadata": {"labels": {COPY: "true"}}, "data": data})).await?;
    }
    set_phase(hub, Phase::Saved).await?;
    Ok(copies(hub).await?.len())
}

async fn maps(hub: &Client) -> Result<Vec<Value>, Error> {
    list(hub, &Resource::of::<ConfigMap>(), keys::SYSTEM_NAMESPACE, COPY).await
}

pub(crate) async fn copies(hub: &Client) -> Result<Vec<(Resource, Value)>, Error> {
    let open = |map: Value| {
        let object = text(&map["data"]["object"]).parse::<Value>();
        let object = object.map_err(|error| doing(format!("use ConfigMap {}", Key::in_json(&map)))(error.into()))?;
        let [api_version, kind, plural] =
            [&object["apiVersion"], &object["kind"], &map["data"]["plural"]].map(|it| text(it).into());
        Ok((Resource { api_version, kind, plural, namespaced: false }, object))
    };
    maps(hub).await?.into_iter().map(open).collect()
}

/// Deletes the saved copies and then the record of the phase. The record goes last, so that `convoy hub` cannot start
/// in between.
pub(crate) async fn erase(hub: &Client) -> Result<(), Error> {
    for key in maps(hub).await?.iter().map(Key::in_json).chain([key(RECORD)]) {
        delete(hub, &Resource::of::<ConfigMap>(), &key).await?;
    }
    Ok(())
}
