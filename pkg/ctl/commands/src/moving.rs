//! `convoyctl move`: gives one cluster's share of a workload to another cluster.

use std::collections::BTreeSet;

use convoy_api::{Metadata, TemplateId, keys};
use convoy_planner::Planner;
use convoy_runtime::Key;
use jiff::Timestamp;
use serde_json::json;

use crate::hub::{bindings_in, failed};
use crate::{Error, Hub};

impl Hub {
    /// `clusters` are the old one and the new one. The hub then moves the workload as it would after a policy edit.
    pub async fn move_share(
        &self,
        planner: &Planner,
        id: &TemplateId,
        clusters: [&str; 2],
        dry_run: bool,
    ) -> Result<(), Error> {
        let mut snapshot = self.federation(&BTreeSet::from([id.namespace.as_str()])).await?;
        self.read_works(std::slice::from_ref(id), &mut snapshot).await?;
        snapshot.ask_hub = Some(self.estimates());
        let moved = convoy_preview::moved(planner, &snapshot, id, clusters, Timestamp::now());
        let binding = moved.map_err(|why| Error::Unmovable { object: id.to_string(), why })?;
        if dry_run {
            return Ok(());
        }
        // The status changes often during a move, so the write is guarded by the clusters that it replaces.
        let stored = snapshot.bindings().get(id).map(|stored| &stored.spec.clusters).filter(|it| !it.is_empty());
        let history = binding.metadata.annotation(keys::HISTORY);
        let patch = json!([
            {"op": "test", "path": "/spec/clusters", "value": stored},
            {"op": "add", "path": "/spec/clusters", "value": binding.spec.clusters},
            {"op": "add", "path": format!("/metadata/annotations/{}", keys::HISTORY.replace('/', "~1")), "value": history},
        ]);
        let patched = self.client.json_patch(&bindings_in(&id.namespace), &Key::of(&binding.metadata), &patch).await;
        patched.map(drop).map_err(failed(format!("move {id}")))
    }
}
