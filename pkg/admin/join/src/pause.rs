//! Pauses and resumes the writes to members, and releases the brake on mass removal.

use convoy_api::{Metadata, Work, keys};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::Config;
use serde_json::{Value, json};

use crate::Error;
use crate::server::Server;

/// A request to pause or resume the named clusters, or the whole federation if none is named. With `dry_run`, the hub
/// validates the change but does not store it.
pub struct Pause {
    pub clusters: Vec<String>,
    pub dry_run: bool,
}

/// How things stood before a resume.
#[derive(Default)]
pub struct Resumed {
    /// Why the brake had engaged.
    pub brake: Option<String>,
    pub waiting_removals: usize,
    /// The clusters that were paused individually and that this request did not name, so they stay paused.
    pub still_paused: Vec<String>,
    /// The whole federation stays paused, as only some clusters were named.
    pub is_all_paused: bool,
}

impl Pause {
    /// The hub ends the pause by itself at `until`.
    pub async fn pause(&self, hub: Config, until: Option<Timestamp>, reason: Option<&str>) -> Result<(), Error> {
        let marks = json!({keys::PAUSED: "true", keys::PAUSED_UNTIL: until, keys::PAUSE_REASON: reason});
        self.set(&Server::new("hub", hub)?, marks).await.map(drop)
    }

    pub async fn resume(&self, hub: Config) -> Result<Resumed, Error> {
        let hub = Server::new("hub", hub)?;
        let system =
            hub.object::<Namespace>("", keys::SYSTEM_NAMESPACE).get().await?.map(|it| it.metadata).unwrap_or_default();
        let mut resumed = Resumed::default();
        if self.clusters.is_empty() {
            resumed.brake = system.annotation(keys::BRAKE).map(str::to_owned);
        } else {
            resumed.is_all_paused = system.annotation(keys::PAUSED).is_some();
        }
        if resumed.brake.is_some() {
            let works = hub.list::<Work>("").await?;
            resumed.waiting_removals = works.iter().filter(|work| work.metadata.is_terminating()).count();
        }
        let mut marks = json!({keys::PAUSED: null, keys::PAUSED_UNTIL: null, keys::PAUSE_REASON: null});
        if self.clusters.is_empty() {
            marks[keys::BRAKE] = Value::Null;
        }
        resumed.still_paused = self.set(&hub, marks).await?;
        Ok(resumed)
    }

    /// Patches these annotations. Returns the other clusters that are paused individually.
    async fn set(&self, hub: &Server, marks: Value) -> Result<Vec<String>, Error> {
        let joined = hub.stored_clusters().await?;
        if let Some(unknown) = self.clusters.iter().find(|name| joined.iter().all(|(it, _)| it.name != **name)) {
            return Err(Error::NotJoined(unknown.clone()));
        }
        let patch = json!({"metadata": {"annotations": marks}});
        for (cluster, _) in joined.iter().filter(|(it, _)| self.clusters.contains(&it.name)) {
            cluster.try_patch(&patch, self.dry_run).await?;
        }
        if self.clusters.is_empty() {
            hub.object::<Namespace>("", keys::SYSTEM_NAMESPACE).try_patch(&patch, self.dry_run).await?;
        }
        let paused = joined.iter().map(|(_, it)| &it.metadata).filter(|meta| meta.annotation(keys::PAUSED).is_some());
        Ok(paused.map(|meta| meta.name().to_owned()).filter(|name| !self.clusters.contains(name)).collect())
    }
}
