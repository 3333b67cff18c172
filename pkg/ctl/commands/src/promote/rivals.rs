//! The policies already on the hub that would move or change a promoted object.

use std::sync::Arc;

use crate::get::ClusterClient;
use convoy_api::{
    Cluster, ClusterOverridePolicy, ClusterPropagationPolicy, Metadata, ObjectMeta, OverridePolicy, PropagationPolicy,
    TemplateId, keys,
};
use convoy_policy::{Candidate, choose_policy, selection};
use convoy_runtime::{Key, Resource};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::promote::Error;

/// Lists the policies that apply to a namespace. A kind that the caller may not list is skipped.
async fn read<T: DeserializeOwned>(
    hub: &ClusterClient,
    resources: [Resource; 2],
    namespace: &str,
) -> Result<Vec<Arc<T>>, Error> {
    let mut all = Vec::new();
    for resource in resources.iter().filter(|resource| !resource.namespaced || !namespace.is_empty()) {
        match hub.list(resource, namespace).await {
            Err(error) if error.code() == Some(403) => {}
            listed => all.extend(listed.map_err(hub.failed(format!("list {}", resource.plural)))?),
        }
    }
    Ok(all.into_iter().filter_map(|object| serde_json::from_value(object).ok()).collect())
}

/// Fails unless the generated policy would win the template.
pub(crate) async fn ensure_claim(hub: &ClusterClient, template: &Value, generated: &Value) -> Result<(), Error> {
    let id = TemplateId::of(template);
    let meta: ObjectMeta = serde_json::from_value(template["metadata"].clone()).unwrap_or_default();
    let mut policies =
        read(hub, [Resource::of::<PropagationPolicy>(), Resource::of::<ClusterPropagationPolicy>()], &id.namespace)
            .await?;
    policies.extend(serde_json::from_value::<Arc<PropagationPolicy>>(generated.clone()));
    let candidate = |policy: Arc<PropagationPolicy>| {
        Some(Candidate {
            selection: selection(&policy, &id, &meta, template["apiVersion"].as_str()?, |_, _| true)?,
            policy,
        })
    };
    let candidates: Vec<_> = policies.into_iter().filter_map(candidate).collect();
    match choose_policy(&candidates, None, false).map(|winner| &winner.policy.metadata) {
        Some(winner) if generated["metadata"]["name"] != winner.name() => {
            let policy = format!("{} {}", keys::of_policy(winner.namespace()).kind, Key::of(winner));
            Err(Error::Outranked { policy, object: id.to_string() })
        }
        _ => Ok(()),
    }
}

/// Returns a warning for each template that an override policy would change in the member. All the templates must be in
/// one namespace.
pub(crate) async fn overridden(hub: &ClusterClient, cluster: &str, templates: &[Value]) -> Result<Vec<String>, Error> {
    let namespace = templates.last().map(TemplateId::of).unwrap_or_default().namespace;
    let policies =
        read(hub, [Resource::of::<OverridePolicy>(), Resource::of::<ClusterOverridePolicy>()], &namespace).await?;
    // If the caller may not read the Cluster, only the override rules that select it by name can be evaluated.
    let stored = hub.get(&Resource::of::<Cluster>(), &Key::new("", cluster)).await.ok().flatten();
    let stored = stored.and_then(|cluster| serde_json::from_value(cluster).ok());
    let target = stored.unwrap_or_else(|| Cluster { metadata: convoy_api::named("", cluster), ..Cluster::default() });
    let is_changed = |template: &&Value| {
        let mut manifest = (*template).clone();
        let replicas = || template["spec"]["replicas"].as_i64()?.try_into().ok();
        convoy_policy::overrides::apply(&mut manifest, &policies, &target, &replicas).is_err() || manifest != **template
    };
    let warning = |template| {
        format!("an override policy changes {} in cluster {cluster}, which may restart pods", TemplateId::of(template))
    };
    Ok(templates.iter().filter(is_changed).map(warning).collect())
}
