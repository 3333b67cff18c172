//! What a user can ask of a move: to let its held copies go, and to leave a cluster.

use std::collections::BTreeSet;

use convoy_api::{ClusterResourceBinding, HeldCopy, Metadata, ResourceBinding, TemplateId, Work, keys, names};
use convoy_plan::Planner;
use convoy_preview::{Departure, departures};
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
    /// Gives the copies that the binding's status showed as held. The request covers those, and none held later.
    pub async fn release(&self, id: &TemplateId, dry_run: bool) -> Result<Vec<HeldCopy>, Error> {
        let (resource, key) =
            (bindings_in(&id.namespace), Key::new(&id.namespace, &names::binding(&id.kind, &id.name)));
        let binding: Option<ResourceBinding> = self.companion(&resource, id).await?;
        let binding = binding.filter(|binding| TemplateId::from(&binding.spec.resource) == *id);
        let held = binding
            .ok_or_else(|| Error::NotFound(format!("a binding of {id}")))?
            .status
            .unwrap_or_default()
            .held_copies;
        if let Some(latest) = held.iter().map(|copy| copy.since).max().filter(|_| !dry_run) {
            let patch = json!({"metadata": {"annotations": {keys::RELEASED_UP_TO: latest}}});
            self.client.patch(&resource, &key, "", &patch).await.map_err(failed(format!("release {id}")))?;
        }
        Ok(held)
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
            Departure::Begin(binding) => Some(self.evict(id, binding)),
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
