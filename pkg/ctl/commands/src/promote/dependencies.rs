//! Finds in a member what an object depends on, with the hub's own interpreter, scripts and webhooks.

use std::sync::Arc;
use std::time::Duration;

use crate::get::{ClusterClient, Kinds};
use convoy_api::{DependentObjectReference, ResourceInterpreterCustomization, ResourceInterpreterWebhookConfiguration};
use convoy_interpreter::Interpreter;
use convoy_interpreter_client::Customizations;
use convoy_runtime::{Client, ClientOptions, Key, Resource};
use serde_json::Value;

use crate::promote::Error;

/// Bounds the loading of interpreter customizations, which reads every CRD and would otherwise retry forever.
const LOADING_DEADLINE: Duration = Duration::from_mins(1);
/// Each cluster publishes its own authority under this name, and every pod mounts it.
const CLUSTER_AUTHORITY: (&str, &str) = ("ConfigMap", "kube-root-ca.crt");

/// Returns the member's live objects that the template depends on.
pub(crate) async fn find(
    (hub, config): (&ClusterClient, &kube::Config),
    (member, kinds): (&ClusterClient, &Kinds),
    template: &Value,
    warnings: &mut Vec<String>,
) -> Result<Vec<Value>, Error> {
    let dependencies = if may_read_customizations(hub).await? {
        let config = config.clone();
        let template = template.clone();
        tokio::task::spawn_blocking(move || as_the_hub_does(&config, &template)).await.map_err(unreadable)??
    } else {
        warnings.push(
            "you may not list the hub's CRDs and interpreter configuration, so only built-in rules find dependencies"
                .into(),
        );
        Interpreter::default().dependencies(template)?
    };
    let mut found = Vec::new();
    for DependentObjectReference { api_version, kind, namespace, name, label_selector } in &dependencies {
        let failed = member.failed(format!("read {kind} {name}"));
        let objects: Vec<_> = match (kinds.exactly(api_version, kind), label_selector) {
            _ if (kind.as_str(), name.as_str()) == CLUSTER_AUTHORITY => continue,
            (None, _) => Vec::new(),
            (Some(resource), Some(selector)) if name.is_empty() => {
                let labels = |it: &Value| serde_json::from_value(it["metadata"]["labels"].clone()).unwrap_or_default();
                let all = member.list(resource, namespace).await.map_err(failed)?;
                all.into_iter().filter(|it| convoy_selector::matches_labels(selector, &labels(it))).collect()
            }
            (Some(resource), _) => {
                member.get(resource, &Key::new(namespace, name)).await.map_err(failed)?.into_iter().collect()
            }
        };
        if objects.is_empty() && !name.is_empty() {
            warnings.push(format!("{member} lacks the dependency {kind} {namespace}/{name}, so that is left out"));
        }
        for object in objects {
            if !found.contains(&object) {
                found.push(object);
            }
        }
    }
    Ok(found)
}

async fn may_read_customizations(hub: &ClusterClient) -> Result<bool, Error> {
    let definitions = Resource {
        api_version: "apiextensions.k8s.io/v1".into(),
        kind: "CustomResourceDefinition".into(),
        plural: "customresourcedefinitions".into(),
        namespaced: false,
    };
    for resource in [
        definitions,
        Resource::of::<ResourceInterpreterCustomization>(),
        Resource::of::<ResourceInterpreterWebhookConfiguration>(),
    ] {
        if !hub.may_list(&resource).await.map_err(hub.failed(format!("list {}", resource.plural)))? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Asks the hub's interpreter for a template's dependencies. This starts a Tokio runtime of its own, because scripts
/// and webhooks block one of the runtime's threads.
fn as_the_hub_does(config: &kube::Config, template: &Value) -> Result<Vec<DependentObjectReference>, Error> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().map_err(unreadable)?;
    runtime.block_on(async {
        let client = Client::new(config, &ClientOptions::default()).map_err(unreadable)?;
        let interpreter = Arc::<Interpreter>::default();
        let customizations = Customizations::start(&client, interpreter.clone(), |_| {});
        tokio::time::timeout(LOADING_DEADLINE, customizations.wait_for_sync()).await.map_err(unreadable)?;
        Ok(tokio::task::block_in_place(|| interpreter.dependencies(template))?)
    })
}

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::Customizations(error.to_string())
}
