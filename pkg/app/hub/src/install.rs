//! Installs Convoy's APIs on a hub. Nothing is written before the API server has been checked, and nothing that is
//! already there is written again.

use std::time::Duration;

use convoy_api::{crds, keys};
use convoy_member_client::MemberClients;
use convoy_runtime::{Client, Key, Resource};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use crate::certificates::{self, Keeper};
use crate::registrations::{Registration, is_binding};
use crate::{Error, Options, doing};

const ESTABLISH_TIMEOUT: Duration = Duration::from_mins(1);

pub(crate) async fn install(
    client: &Client,
    options: &Options,
    member_clients: &MemberClients,
) -> Result<Keeper, Error> {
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
    crate::members_only::record_guards(client).await.map_err(doing("record the webhooks and APIServices"))?;
    let mut own = [crds::admitted(), vec![crds::metric_provider()]].concat();
    own.retain(|crd| !is_binding(crd));
    for crd in crds::multicluster() {
        let is_anothers =
            client.has_anothers(&definitions, &Key::in_json(&crd)).await.map_err(doing("read the CRDs"))?;
        own.extend((!is_anothers).then_some(crd));
    }
    futures::future::try_join_all(own.into_iter().map(|crd| establish(client, &definitions, crd))).await?;
    if options.controllers.runs("agentcsrapproving") {
        convoy_auth_controller::allow_bootstrapping(client)
            .await
            .map_err(doing("install the roles for bootstrap tokens"))?;
    }
    convoy_auth_controller::install_team_roles(client).await.map_err(doing("install the roles for teams"))?;
    let (host, port) = options.advertised.clone();
    Keeper::start(
        client,
        member_clients.tunnels.clone(),
        Registration { host, port, user },
        options.certificate_lifetime,
    )
    .await
}

pub(crate) async fn establish(client: &Client, definitions: &Resource, crd: Value) -> Result<(), Error> {
    let key = Key::in_json(&crd);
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

pub(crate) async fn ensure(client: &Client, resource: &Resource, object: Value) -> Result<(), Error> {
    let what = format!("install {} {}", resource.kind, Key::in_json(&object));
    client.ensure(resource, object).await.map_err(doing(what))
}
