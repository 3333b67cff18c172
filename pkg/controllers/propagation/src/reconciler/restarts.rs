//! Looks in members for a copy that the hub has no Work for, before a workload that must not run twice is started.

use std::sync::Arc;
use std::time::Duration;

use convoy_api::{Cluster, Metadata, TemplateId};
use convoy_planner::Search;
use convoy_runtime::{Error, Key, Resource, release_worker_while};
use futures::{StreamExt, stream};
use serde_json::Value;

use super::BindingReconciler;

/// A member that hangs must not hold a new workload up for long.
const TIMEOUT: Duration = Duration::from_secs(3);
pub(super) const RETRY: Duration = Duration::from_secs(10);
const AT_ONCE: usize = 32;

impl BindingReconciler {
    pub(super) async fn search_for_copies(
        &self,
        id: &TemplateId,
        resource: &Resource,
        clusters: &[&Arc<Cluster>],
    ) -> Search {
        let mut search = Search::default();
        let reads: Vec<_> = clusters.iter().map(|cluster| self.read_copy(cluster, resource, id)).collect();
        let answers: Vec<_> = release_worker_while(stream::iter(reads).buffered(AT_ONCE).collect()).await;
        for (cluster, answer) in clusters.iter().zip(answers) {
            let name = cluster.metadata.name().to_owned();
            match answer {
                Ok(None) => {}
                // The pods of a copy that is being deleted may still run.
                Ok(Some(copy)) if copy["metadata"]["deletionTimestamp"].is_null() => search.found.push((name, copy)),
                Ok(Some(_)) | Err(_) => search.unanswered.push(name),
            }
        }
        search
    }

    /// The member's object of that name, if Convoy put it there.
    async fn read_copy(&self, cluster: &Cluster, resource: &Resource, id: &TemplateId) -> Result<Option<Value>, Error> {
        let read = async {
            let path = resource.path(&Key::new(&id.namespace, &id.name));
            self.member_clients.client(cluster).await?.find::<Value>(&path).await
        };
        let copy = tokio::time::timeout(TIMEOUT, read).await.unwrap_or(Err(Error::Timeout(TIMEOUT)))?;
        Ok(copy.filter(|copy| convoy_storage::is_convoys(&id.kind, copy, cluster.metadata.name())))
    }
}
