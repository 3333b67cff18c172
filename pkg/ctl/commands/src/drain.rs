//! `convoyctl drain`: evicts a cluster from the bindings that are scheduled to it.

use std::collections::BTreeSet;

use convoy_api::{Metadata, ResourceBinding, TemplateId, Work, names};
use convoy_planner::Planner;
use convoy_preview::{Departure, departures};
use convoy_runtime::{Key, Resource};
use futures::TryStreamExt;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::hub::{bindings_in, failed, in_parallel, insert};
use crate::{Error, Hub};

impl Hub {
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
