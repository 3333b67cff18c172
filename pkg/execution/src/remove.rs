//! Removes the objects of a deleted Work from the member, or leaves them there unmarked.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use convoy_api::{Metadata, Work, keys, names};
use convoy_apply::{Manifest, owns};
use convoy_runtime::{Delete, Document, Error, Key, Priority, Resource, aside};
use k8s_openapi::api::core::v1::Namespace;
use prometheus::IntCounterVec;
use serde_json::json;

use crate::Member;
use crate::apply::write_counter;
use crate::objects::Slot;

static DELETES: LazyLock<IntCounterVec> = LazyLock::new(|| write_counter("delete_resource_from_cluster", None));

const NAMESPACE_RECHECK: Duration = Duration::from_secs(1);
const POD_RECHECK: Duration = Duration::from_secs(5);

impl Member {
    pub(crate) async fn remove(&self, mut work: Arc<Work>) -> Result<(), Error> {
        if !work.metadata.has_finalizer(keys::WORK_FINALIZER) {
            return Ok(());
        }
        aside(Box::pin(self.shared.hub.refresh_restraints(&self.cluster))).await?;
        if self.shared.hub.is_restored(&work.metadata) {
            return self.shared.hub.works.remove_finalizers(&work.metadata, &[keys::WORK_FINALIZER]).await;
        }
        if let restraint @ Some(_) = self.restraint(&work, None) {
            return self.record_restraint(&mut work, restraint).await;
        }
        let (deleted, memory) = (work.clone(), self.recall(&work));
        let waits_for_pods = work.hold_mark().is_some_and(|mark| mark.stop_first) && self.lasting_cluster().is_some();
        for (ordinal, json) in deleted.spec.workload.manifests.iter().enumerate() {
            // What cannot be read, or is not served, has no object.
            let Ok(manifest) = Manifest::new(&deleted, json) else { continue };
            let Some(slot) = self.objects.slot_at_any_version(&manifest.reference).await? else { continue };
            let is_namespace = *slot.store.resource("") == Resource::of::<Namespace>();
            if is_namespace && self.other_works_remain_in(&slot.key.name, &work) {
                // They belong to a new Namespace of that name, whose Work will take the member's copy over.
                let successor = self.shared.hub.namespace(&slot.key).await?.zip(convoy_render::origin_of(json));
                if successor.is_some_and(|(found, origin)| found.meta.uid() != origin.uid) {
                    continue;
                }
                self.queues.apply.add_after(Key::of(&work.metadata), Priority::Resync, NAMESPACE_RECHECK);
                return Ok(());
            }
            // Read live: the cache may lack an object whose label was removed, or whose create timed out.
            let Some(live) = slot.fetch().await? else { continue };
            if !owns(&work.metadata, &live.meta, memory.receipt(&work, ordinal).as_ref()) {
                continue;
            }
            let restraint = self.restraint(&work, Some(&live.meta));
            self.record_restraint(&mut work, restraint).await?;
            if restraint.is_some() {
                return Ok(());
            }
            if work.spec.preserve_resources_on_deletion == Some(true)
                || is_namespace && live.meta.annotation(keys::HOLDS_PRESERVED).is_some()
            {
                self.leave_behind(&slot, &live).await?;
                continue;
            }
            if !live.meta.is_terminating() {
                let delete = if waits_for_pods { Delete::InForeground } else { Delete::SameObject };
                let result = slot.store.delete(delete(&live.meta)).await;
                self.count(&DELETES, None, &manifest.reference, &result);
                result?;
            }
            if waits_for_pods {
                // The watch tells of its end sooner, if the object still has Convoy's label.
                self.queues.apply.add_after(Key::of(&work.metadata), Priority::Fresh, POD_RECHECK);
                return Ok(());
            }
        }
        self.shared.hub.works.remove_finalizers(&work.metadata, &[keys::WORK_FINALIZER]).await
    }

    /// Deleting a Namespace deletes what is in it, so each Work there first has its own say.
    fn other_works_remain_in(&self, namespace: &str, work: &Work) -> bool {
        let inside =
            self.shared.hub.works_by_destination.get(&[work.metadata.namespace(), namespace].map(str::to_owned));
        inside.iter().any(|other| other.metadata.name != work.metadata.name && !other.is_record())
    }

    async fn leave_behind(&self, slot: &Slot, live: &Document) -> Result<(), Error> {
        if !slot.key.namespace.is_empty() {
            self.protect_namespace(&slot.key.namespace).await?;
        }
        let mut object = live.to_replace();
        // A Namespace keeps `HOLDS_PRESERVED`: this Work may be seen again, and would then delete it by its receipt.
        convoy_render::remove_bookkeeping(&mut object);
        slot.store.replace(&slot.key, &object).await.map(drop)
    }

    async fn protect_namespace(&self, name: &str) -> Result<(), Error> {
        let (client, namespaces, key) = (&self.objects.client, Resource::of::<Namespace>(), Key::new("", name));
        let is_at_risk = client.get(&namespaces, &key).await?.is_some_and(|namespace| {
            namespace.meta.annotation(keys::WORK_NAMESPACE).and_then(names::cluster_of) == Some(&self.cluster)
                && namespace.meta.annotation(keys::HOLDS_PRESERVED).is_none()
        });
        if is_at_risk {
            client
                .patch(&namespaces, &key, "", &json!({"metadata": {"annotations": {keys::HOLDS_PRESERVED: "true"}}}))
                .await?;
        }
        Ok(())
    }
}
