//! Reads the job queue from the hub's bindings.

use std::collections::BTreeSet;
use std::sync::Arc;

use convoy_api::{Metadata, ResourceBinding, TemplateId, Tenant};
use convoy_job_queue::Overview;
use convoy_preview::{Diagnosis, Finding, Stage};
use convoy_runtime::Resource;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Hub};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct QueueView {
    #[serde(flatten)]
    pub overview: Overview,
    /// The places count the jobs of every namespace. They count only one's if the user may not read the others.
    pub is_fleet_wide: bool,
}

/// An object that cannot be read is in no queue.
fn readable<T: DeserializeOwned>(objects: Vec<Value>) -> Vec<Arc<T>> {
    objects.into_iter().filter_map(|object| serde_json::from_value(object).ok()).collect()
}

impl Hub {
    /// Has the jobs of every namespace, unless the user may read only those of `namespace`.
    pub async fn queue(&self, namespace: &str) -> Result<QueueView, Error> {
        let (bindings, is_fleet_wide) = match self.list(&Resource::of::<ResourceBinding>(), "", "").await {
            Err(Error::Request { cause, .. }) if cause.code() == Some(403) => {
                (self.list(&Resource::of::<ResourceBinding>(), namespace, "").await?, false)
            }
            all => (all?, true),
        };
        let namespaces = BTreeSet::from([namespace]);
        let clusters = self.list_visible(&Resource::clusters(), &namespaces).await?;
        let tenants = match self.list_visible(&Resource::of::<Tenant>(), &namespaces).await {
            Err(Error::Request { cause, .. }) if cause.code() == Some(403) => Vec::new(),
            tenants => tenants?,
        };
        let overview = Overview::of(&readable(bindings), &readable(clusters), &readable(tenants));
        Ok(QueueView { overview, is_fleet_wide })
    }

    /// Adds the place of a job that waits, and the devices that it asks for in each of its clusters.
    pub(crate) async fn examine_queue(
        &self,
        binding: &ResourceBinding,
        diagnosis: &mut Diagnosis,
    ) -> Result<(), Error> {
        if binding.spec.queue.is_none() || !binding.spec.clusters.is_empty() {
            return Ok(());
        }
        let QueueView { overview, is_fleet_wide } = self.queue(binding.metadata.namespace()).await?;
        let id = TemplateId::from(&binding.spec.resource);
        let Some((place, row)) = overview.jobs.iter().find(|row| row.id == id).and_then(|row| Some((row.place?, row)))
        else {
            return Ok(());
        };
        let waiting = overview.jobs.iter().filter(|row| row.place.is_some()).count();
        let among = if is_fleet_wide { "in the job queue" } else { "among the namespace's jobs in the queue" };
        let mut notes = vec![format!("it is number {place} of {waiting} {among}, with priority {}", row.priority)];
        let may_use = |cluster: &str| diagnosis.clusters.iter().any(|it| it.cluster == cluster && it.refused.is_none());
        for it in overview.devices.iter().filter(|it| may_use(&it.cluster)) {
            let needed = row.requests.get(&it.resource);
            notes.extend(needed.map(|needed| {
                format!("it needs {needed} {}; {} has {} used and {} free", it.resource, it.cluster, it.used, it.free)
            }));
        }
        let after = diagnosis.findings.iter().rposition(|it| it.stage == Stage::Placement).map_or(0, |last| last + 1);
        let findings = notes.into_iter().map(|message| Finding::note(message).at(Stage::Placement));
        diagnosis.findings.splice(after..after, findings);
        Ok(())
    }
}
