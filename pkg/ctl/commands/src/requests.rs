//! What a user can ask of a move: to let its held copies go, and to leave a cluster.

use std::collections::BTreeSet;

use convoy_api::{ClusterResourceBinding, Metadata, ResourceBinding, TemplateId, Work, names};
use convoy_planner::Planner;
use convoy_preview::{Departure, Release, departures};
use convoy_runtime::{Key, Resource};
use futures::TryStreamExt;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::hub::{failed, in_parallel, insert};
use crate::{Error, Hub};

pub(crate) fn bindings_in(namespace: &str) -> Resource {
    if namespace.is_empty() { Resource::of::<ClusterResourceBinding>() } else { Resource::of::<ResourceBinding>() }
}

impl Hub {
    /// Gives the copies that the binding's status shows as held.
    pub async fn prepare_release(&self, id: &TemplateId) -> Result<Release, Error> {
        let binding: Option<ResourceBinding> = self.companion(&bindings_in(&id.namespace), id).await?;
        let binding = binding.filter(|binding| TemplateId::from(&binding.spec.resource) == *id);
        Ok(Release::of(&binding.ok_or_else(|| Error::NotFound(format!("a binding of {id}")))?))
    }

    /// The request covers the copies of `release`, and none that is held later.
    pub async fn release(&self, id: &TemplateId, release: &Release) -> Result<(), Error> {
        let key = Key::new(&id.namespace, &names::binding(&id.kind, &id.name));
        let patch = json!({"metadata": {"annotations": release.annotations()}});
        let patched = self.client.patch(&bindings_in(&id.namespace), &key, "", &patch).await;
        patched.map(drop).map_err(failed(format!("release {id}")))
    }

    /// One round of a drain: says how everything in the cluster stands, and begins the departures that can begin.
    pub async fn drain(
        &self,
        planner: &Planner,
        cluster: &str,
        dry_run: bool,
    ) -> Result<Vec<(TemplateId, Departure)>, Error> {
        let mut world = self.federation(&BTreeSet::from([""])).await?;
        insert(&mut world, self.list(&Resource::of::<Work>(), &names::execution_namespace(cluster), "").await?)?;
        let found = departures(planner, &world, cluster, Timestamp::now());
        let evicted = found.iter().filter(|_| !dry_run).filter_map(|(id, departure)| match departure {
            Departure::Begin { binding, .. } => Some(self.evict(id, binding)),
            Departure::UnderWay(_) | Departure::Stuck(_) => None,
        });
        in_parallel(evicted).try_collect::<()>().await?;
        Ok(found)
    }

    /// A binding that has changed meanwhile is looked at again in the next round.
    async fn evict(&self, id: &TemplateId, binding: &ResourceBinding) -> Result<(), Error> {
        let (meta, spec) = (&binding.metadata, &binding.spec);
        let patch: Value = json!({
            "metadata": {"resourceVersion": meta.resource_version},
            "spec": {"clusters": spec.clusters, "gracefulEvictionTasks": spec.graceful_eviction_tasks},
        });
        match self.client.patch(&bindings_in(meta.namespace()), &Key::of(meta), "", &patch).await {
            Err(error) if !error.is_conflict() && !error.is_not_found() => Err(failed(format!("evict {id}"))(error)),
            _ => Ok(()),
        }
    }
}
