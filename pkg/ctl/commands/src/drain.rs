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
    /// Runs one round of a drain. Returns the state of each workload in the cluster, and starts the evictions that can
    /// start.
    pub async fn drain(
        &self,
        planner: &Planner,
        cluster: &str,
        dry_run: bool,
    ) -> Result<Vec<(TemplateId, Departure)>, Error> {
        let mut snapshot = self.federation(&BTreeSet::from([""])).await?;
        insert(&mut snapshot, self.list(&Resource::of::<Work>(), &names::execution_namespace(cluster), "").await?)?;
        snapshot.ask_hub = Some(self.estimates());
        let found = departures(planner, &snapshot, cluster, Timestamp::now());
        if dry_run {
            return Ok(found);
        }
        let evicted = found.iter().filter_map(|(id, departure)| match departure {
            Departure::Begin { binding, .. } => Some(self.evict(id, binding)),
            Departure::UnderWay(_) | Departure::Stuck(_) => None,
        });
        in_parallel(evicted).try_collect::<()>().await?;
        Ok(found)
    }

    /// Writes a binding's eviction. A conflict is not an error, because the next round reads the binding again.
    async fn evict(&self, id: &TemplateId, binding: &ResourceBinding) -> Result<(), Error> {
        let meta = &binding.metadata;
        let spec = &binding.spec;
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
