//! The two steps that Kubernetes leaves to the owner of a StatefulSet: replacing it to change its claim templates, and
//! deleting a pod of a revision that failed.

use convoy_api::loose::text;
use convoy_api::{Metadata, ObjectMeta, Work};
use convoy_runtime::{Delete, Error, Resource, Unstructured};
use convoy_work::apply::{Manifest, is_stuck};
use k8s_openapi::api::core::v1::Pod;
use serde_json::Value;

use crate::Member;
use crate::objects::Slot;

impl Member {
    /// Deletes the StatefulSet without its pods and claims, if the member would accept the manifest as a new object. The
    /// deletion enqueues the Work, which then creates that object.
    pub(crate) async fn make_way(
        &self,
        manifest: &Manifest<'_>,
        slot: &Slot,
        live: &Unstructured,
    ) -> Result<(), Error> {
        // The API server looks at whether the name is taken last, after validation and admission.
        match self.objects.client.dry_run_create(slot.store.resource(""), &slot.key, &manifest.desired).await {
            Err(error) if !error.is_conflict() => return Err(error),
            _ => slot.store.delete(Delete::Orphaning(&live.meta)).await?,
        }
        tracing::info!(cluster = self.cluster, object = %slot.key, "orphaned a StatefulSet, as was done to its template");
        Err(Error::blocked("it is being replaced without its pods, as its template was"))
    }

    pub(crate) async fn delete_stuck_pods(&self, work: &Work, set: &Value) -> Result<(), Error> {
        if work.is_suspended() || self.is_paused() {
            return Ok(());
        }
        let (pods, client) = (Resource::of::<Pod>(), &self.objects.client);
        let labels = set["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
        let selector = labels.map(|(key, value)| format!("{key}={}", text(value))).collect::<Vec<_>>().join(",");
        for pod in client.list(&pods.collection(text(&set["metadata"]["namespace"])), &selector).await? {
            if is_stuck(work, set, &pod) {
                let meta: ObjectMeta = serde_json::from_value(pod["metadata"].clone())?;
                client.delete(&pods, Delete::Unchanged(&meta)).await?;
                let message = format!(
                    "Deleted pod {} in cluster {}: it is not ready, and its revision was given up",
                    meta.name(),
                    self.cluster
                );
                for regarding in self.event_targets(work) {
                    self.context.recorder.normal(&regarding, "StuckPodDeleted", &message);
                }
            }
        }
        Ok(())
    }
}
