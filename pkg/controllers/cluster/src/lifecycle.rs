//! Gives each Cluster its finalizer and its execution namespace, and removes both when the Cluster is deleted.

use std::sync::Arc;
use std::time::Duration;

use convoy_api::{Cluster, Metadata, SyncMode, keys, names};
use convoy_runtime::{Action, Delete, Error, Key, Priority, Regarding, Resource};
use serde_json::json;

use crate::Members;

const REMOVAL_RECHECK: Duration = Duration::from_millis(500);

impl Members {
    pub(crate) async fn sync_lifecycle(&self, cluster: Arc<Cluster>) -> Result<Action, Error> {
        let hub = &self.context.hub;
        let recorder = &self.context.recorder;
        let space = Key::new("", &names::execution_namespace(cluster.metadata.name()));
        if cluster.metadata.is_terminating() {
            return self.remove(&cluster, &space).await;
        }
        let regarding = Regarding::new(&Resource::of::<Cluster>(), &cluster.metadata);
        let mut meta = cluster.metadata.clone();
        meta.set_finalizer(keys::CLUSTER_FINALIZER, true);
        if meta != cluster.metadata {
            hub.clusters.patch(&meta, json!({"metadata": {"finalizers": meta.finalizers}})).await?;
        }
        if hub.namespaces.get(&space).is_none() {
            let namespace = json!({"metadata": {"name": space.name, "labels": {keys::SYSTEM: "true"}}});
            if let Err(error) = hub.namespaces.create(&space, &namespace).await {
                if !error.is_stale() {
                    recorder.warning(&regarding, "CreateExecutionSpaceFailed", error.to_string());
                }
                return Err(error);
            }
            recorder.verbose(&regarding, "CreateExecutionSpaceSucceed", format!("Created namespace {space}"));
        }
        Ok(Action::await_change())
    }

    async fn remove(&self, cluster: &Cluster, space: &Key) -> Result<Action, Error> {
        let hub = &self.context.hub;
        let name = cluster.metadata.name().to_owned();
        if !cluster.metadata.has_finalizer(keys::CLUSTER_FINALIZER) {
            return Ok(Action::await_change());
        }
        if !cluster.is_leaving() {
            self.clear_for_departure(cluster).await?;
            return Ok(Action::await_change());
        }
        if !cluster.is_ready() || cluster.is_abandoned() {
            // No executor will remove the objects from this member, so the Works are released and the objects stay.
            let works = hub.works_by_cluster.get(&name);
            for work in works.iter().filter(|work| work.metadata.is_terminating()) {
                hub.works.remove_finalizers(&work.metadata, &[keys::WORK_FINALIZER]).await?;
            }
        }
        // An agent's RBAC permissions are in the execution namespace, and the agent needs them to finalize its Works. A
        // pull member's Works are therefore deleted before the namespace is.
        let pulled =
            if cluster.spec.sync_mode == SyncMode::Pull { hub.works_by_cluster.get(&name) } else { Vec::new() };
        for work in pulled.iter().filter(|work| !work.metadata.is_terminating()) {
            hub.works.delete(Delete::SameObject(&work.metadata)).await?;
        }
        match hub.namespaces.get(space) {
            _ if !pulled.is_empty() => {}
            Some(namespace) if !namespace.meta.is_terminating() => {
                hub.namespaces.delete(Delete::SameObject(&namespace.meta)).await?;
            }
            None if !hub.bindings_by_cluster.contains(&name) => {
                hub.clusters.remove_finalizers(&cluster.metadata, &[keys::CLUSTER_FINALIZER]).await?;
                let regarding = Regarding::new(&Resource::of::<Cluster>(), &cluster.metadata);
                self.context.recorder.verbose(
                    &regarding,
                    "RemoveExecutionSpaceSucceed",
                    format!("Removed namespace {space}"),
                );
                return Ok(Action::await_change());
            }
            _ => {}
        }
        Ok(Action::requeue(Priority::Fresh, REMOVAL_RECHECK))
    }
}
