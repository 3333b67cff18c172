//! Prepares a hub. Nothing is written until the server is known to suit, nor if it is there already.

use std::time::Duration;

use convoy_api::{crds, fingerprint, keys};
use convoy_reach::Reach;
use convoy_runtime::{Client, Key, Resource};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use crate::certificates::{self, Keeper};
use crate::registrations::Registration;
use crate::{Error, Options, doing};

/// Makes a release that only drops a field count as a change.
const INSTALLED_HASH: &str = "convoy.dev/installed-hash";
const ESTABLISH_TIMEOUT: Duration = Duration::from_mins(1);

pub(crate) async fn install(client: &Client, options: &Options, reach: &Reach) -> Result<Keeper, Error> {
    let definitions = Resource::of::<CustomResourceDefinition>();
    let works =
        client.get(&definitions, &Key::new("", "works.work.karmada.io")).await.map_err(doing("read the CRDs"))?;
    if works.is_none() {
        let nodes: Value = client.get_path("/api/v1/nodes?limit=1").await.map_err(doing("list nodes"))?;
        if !nodes["items"][0].is_null() {
            return Err(Error::OrdinaryCluster);
        }
    }
    certificates::front_proxy(client).await?;
    let review = client.create(&Resource::of::<SelfSubjectReview>(), &Key::default(), &json!({})).await;
    let review: Value = review.and_then(|raw| raw.decode()).map_err(doing("learn Convoy's user name"))?;
    let user = review["status"]["userInfo"]["username"].as_str().unwrap_or_default().to_owned();

    for name in [keys::SYSTEM_NAMESPACE, keys::CLUSTER_NAMESPACE] {
        let namespace = json!({"metadata": {"name": name, "labels": {keys::SYSTEM: "true"}}});
        ensure(client, &Resource::of::<Namespace>(), namespace).await?;
    }
    futures::future::try_join_all(crds::all().into_iter().map(|crd| establish(client, &definitions, crd))).await?;
    let (host, port) = options.advertised.clone();
    Keeper::start(client, reach.tunnels.clone(), Registration { host, port, user }, options.certificate_lifetime).await
}

async fn establish(client: &Client, definitions: &Resource, crd: Value) -> Result<(), Error> {
    let key = key_of(&crd);
    ensure(client, definitions, crd).await?;
    let established = async {
        loop {
            let crd: Value = client.get_path(&definitions.path(&key)).await?;
            let mut conditions = crd["status"]["conditions"].as_array().into_iter().flatten();
            if conditions.any(|condition| condition["type"] == "Established" && condition["status"] == "True") {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    let result = tokio::time::timeout(ESTABLISH_TIMEOUT, established).await;
    result
        .unwrap_or(Err(convoy_runtime::Error::Timeout(ESTABLISH_TIMEOUT)))
        .map_err(doing(format!("establish CRD {key}")))
}

/// Applies an object, unless the hub has all of it already.
pub(crate) async fn ensure(client: &Client, resource: &Resource, mut object: Value) -> Result<(), Error> {
    let key = key_of(&object);
    object["metadata"]["annotations"][INSTALLED_HASH] = fingerprint(&object).into();
    let apply = async {
        let live = client.get(resource, &key).await?.map(|raw| raw.decode()).transpose()?;
        if !live.is_some_and(|live| contains(&live, &object)) {
            client.apply(resource, &key, &object).await?;
            tracing::info!(kind = resource.kind, %key, "installed");
        }
        Ok(())
    };
    apply.await.map_err(doing(format!("install {} {key}", resource.kind)))
}

fn key_of(object: &Value) -> Key {
    let id = convoy_api::TemplateId::of(object);
    Key { namespace: id.namespace, name: id.name }
}

/// The server adds defaults, leaves out what is empty, and writes 1.0 as 1.
fn contains(live: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields.iter().all(|(name, wanted)| contains(&live[name], wanted)),
        Value::Array(items) => {
            let found = live.as_array().map_or(&[][..], Vec::as_slice);
            found.len() == items.len() && found.iter().zip(items).all(|(live, wanted)| contains(live, wanted))
        }
        Value::Number(_) => live.as_f64() == wanted.as_f64(),
        _ => live == wanted || live.is_null() && (*wanted == false || *wanted == ""),
    }
}
