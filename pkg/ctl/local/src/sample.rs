//! Applies the sample application to the hub, and reads from each member what became of it.

use convoy_api::Metadata;
use convoy_kubeconfig::{REQUEST_DEADLINE, describe};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::{Api, Client};

use crate::readiness::{Probe, until};
use crate::state::HUB;
use crate::{Directory, Error, Progress, credentials};

const MANIFESTS: &str = include_str!("../../../../samples/hello.yaml");
/// The name of each object in the sample, and the `app` label of its pods.
const NAME: &str = "hello";
const NAMESPACE: &str = "default";

/// What one member runs of the sample.
#[derive(Debug)]
pub struct SampleShare {
    pub member: String,
    pub replicas: i32,
    pub ready: i32,
    pub nodes: Vec<String>,
    pub service_ip: String,
}

/// Returns when the hub shows every replica ready. Members that got none are left out.
pub async fn spread_sample(directory: &Directory, progress: Progress<'_>) -> Result<Vec<SampleShare>, Error> {
    let state = directory.state()?;
    let hub = credentials::client(directory, HUB, REQUEST_DEADLINE).await?;
    progress("Applying the sample application");
    for object in objects()? {
        apply(&hub, &object).await?;
    }
    progress("Waiting for its replicas to be ready");
    until("the sample application", async || rolled_out(&hub).await).await?;

    let mut shares = Vec::new();
    for member in state.members {
        let client = credentials::client(directory, &member.name, REQUEST_DEADLINE).await?;
        let what = format!("the sample application in {}", member.name);
        shares.extend(until(&what, async || share(&client, &member.name).await).await?);
    }
    Ok(shares)
}

fn objects() -> Result<Vec<DynamicObject>, Error> {
    let unreadable = |reason: String| Error::Request { action: "read the sample".to_owned(), reason };
    let documents = convoy_manifest::parse("hello.yaml", MANIFESTS).map_err(|cause| unreadable(cause.to_string()))?;
    let objects = documents.into_iter().map(|document| serde_json::from_value(document.object));
    objects.collect::<Result<_, _>>().map_err(|cause| unreadable(cause.to_string()))
}

async fn apply(hub: &Client, object: &DynamicObject) -> Result<(), Error> {
    let types = object.types.clone().unwrap_or_default();
    let (group, version) = types.api_version.split_once('/').unwrap_or(("", &types.api_version));
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, &types.kind));
    let api = Api::<DynamicObject>::namespaced_with(hub.clone(), NAMESPACE, &resource);
    let applied =
        api.patch(object.metadata.name(), &PatchParams::apply("convoyctl").force(), &Patch::Apply(object)).await;
    applied.map(drop).map_err(Error::request(format!("apply the sample's {}", types.kind)))
}

async fn rolled_out(hub: &Client) -> Probe {
    let api = Api::<Deployment>::namespaced(hub.clone(), NAMESPACE);
    let deployment = api.get(NAME).await.map_err(|cause| describe(&cause))?;
    let (replicas, ready) = counts(&deployment);
    let is_current = deployment.status.and_then(|status| status.observed_generation) >= deployment.metadata.generation;
    if is_current && ready == replicas {
        Ok(())
    } else {
        Err(format!("the hub shows {ready} of {replicas} replicas ready"))
    }
}

async fn share(member: &Client, name: &str) -> Probe<Option<SampleShare>> {
    let failed = |cause| describe(&cause);
    let deployment = Api::<Deployment>::namespaced(member.clone(), NAMESPACE).get_opt(NAME).await.map_err(failed)?;
    let Some(deployment) = deployment else { return Ok(None) };
    let service = Api::<Service>::namespaced(member.clone(), NAMESPACE).get(NAME).await.map_err(failed)?;
    let selector = ListParams::default().labels(&format!("app={NAME}"));
    let pods = Api::<Pod>::namespaced(member.clone(), NAMESPACE).list(&selector).await.map_err(failed)?;
    let mut nodes: Vec<_> = pods.into_iter().filter_map(|pod| pod.spec?.node_name).collect();
    nodes.sort();
    nodes.dedup();
    let (replicas, ready) = counts(&deployment);
    let service_ip = service.spec.and_then(|spec| spec.cluster_ip).unwrap_or_default();
    Ok(Some(SampleShare { member: name.to_owned(), replicas, ready, nodes, service_ip }))
}

/// Replicas wanted, and ready.
fn counts(deployment: &Deployment) -> (i32, i32) {
    let wanted = deployment.spec.as_ref().and_then(|spec| spec.replicas);
    let ready = deployment.status.as_ref().and_then(|status| status.ready_replicas);
    (wanted.unwrap_or_default(), ready.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_has_the_names_that_are_looked_for() {
        let objects = objects().unwrap();
        assert_eq!(objects.len(), 3);
        assert!(
            objects.iter().all(|object| (object.metadata.namespace(), object.metadata.name()) == (NAMESPACE, NAME))
        );
    }
}
