//! Looks in members for a copy that the hub has no Work for, before a workload that must not run twice is started.

use std::sync::Arc;
use std::time::Duration;

use convoy_api::{Cluster, Metadata, TemplateId, Work};
use convoy_planner::{ObservedState, Search};
use convoy_runtime::{Error, Key, Priority, Resource, release_worker_while};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::Value;

use crate::Propagation;
use crate::works::Pass;

/// A member that hangs must not hold a new workload up for long.
const TIMEOUT: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_secs(10);
const AT_ONCE: usize = 32;

impl Propagation {
    pub(crate) async fn search_for_copies(&self, id: &TemplateId, pass: &Pass<'_>, works: &[Arc<Work>]) -> Search {
        let (mut search, fleet) = (Search::default(), self.fleet());
        let Some(binding) = pass.binding.filter(|_| self.config.binding) else { return search };
        let at =
            ObservedState { template: pass.template, works, fleet: &fleet, is_refused: false, now: Timestamp::now() };
        let clusters = self.planner.clusters_to_search(binding, &at, pass.was_claimed);
        if clusters.is_empty() {
            return search;
        }
        let catalog = self.templates.discovery.catalog();
        let resource = catalog.resource(&pass.template.reference.gvk());
        let reads: Vec<_> = clusters.iter().map(|cluster| self.read_copy(cluster, resource, id)).collect();
        let answers: Vec<_> = release_worker_while(stream::iter(reads).buffered(AT_ONCE).collect()).await;
        for (cluster, answer) in clusters.into_iter().zip(answers) {
            let name = cluster.metadata.name().to_owned();
            match answer {
                Ok(None) => {}
                // The pods of a copy that is being deleted may still run.
                Ok(Some(copy)) if copy["metadata"]["deletionTimestamp"].is_null() => search.found.push((name, copy)),
                Ok(Some(_)) | Err(_) => search.unanswered.push(name),
            }
        }
        if !search.unanswered.is_empty() && !works.is_empty() {
            self.queue.add_after(id.clone(), Priority::Resync, RETRY);
        }
        search
    }

    /// The member's object of that name, if Convoy put it there.
    async fn read_copy(
        &self,
        cluster: &Cluster,
        resource: Option<&Resource>,
        id: &TemplateId,
    ) -> Result<Option<Value>, Error> {
        let resource = resource.ok_or_else(|| Error::blocked("the hub no longer serves the kind"))?;
        let read = async {
            let path = resource.path(&Key::new(&id.namespace, &id.name));
            self.reach.client(cluster).await?.find::<Value>(&path).await
        };
        let copy = tokio::time::timeout(TIMEOUT, read).await.unwrap_or(Err(Error::Timeout(TIMEOUT)))?;
        Ok(copy.filter(|copy| convoy_storage::is_convoys(&id.kind, copy, cluster.metadata.name())))
    }
}
