//! Removes the objects of a deleted Work from the member, or leaves them there.
//!
//! Convoy deletes in a member only what it put there, and deletes stored data only when the user deletes that claim
//! itself. So before each deletion, this module looks at everything that Kubernetes would delete with the object.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use convoy_api::loose::text;
use convoy_api::{Metadata, RawJson, Receipt, RemovalCause, TemplateId, Work, keys, names};
use convoy_runtime::{Action, Delete, Error, Key, Priority, Resource, Unstructured, release_worker_while};
use convoy_storage::{CLAIM, DEFINITION, NAMESPACE, is_kind, is_stored_data, mark_leftover};
use convoy_storage_client::MemberApi;
use convoy_work::apply::{Manifest, owns};
use k8s_openapi::api::core::v1::Namespace;
use prometheus::IntCounterVec;
use serde_json::json;
use tracing::debug;

use crate::Member;
use crate::apply::write_counter;
use crate::objects::Slot;
use crate::restraints::Restraint;

static DELETES: LazyLock<IntCounterVec> = LazyLock::new(|| write_counter("delete_resource_from_cluster", None));

const CONTENTS_RECHECK: Duration = Duration::from_secs(1);
const POD_RECHECK: Duration = Duration::from_secs(5);
const IN_USE_RECHECK: Duration = Duration::from_secs(5);

const DEFINITION_IN_USE: Restraint =
    ("InUse", "objects of its kind are still placed in the cluster, and would go with it");

/// How far the removal of one object has come.
enum Removal {
    Done,
    /// The object cannot be removed yet. The action says when to reconcile the Work again.
    Waiting(Action),
}

impl Member {
    /// Removes the Work's objects in order, and then the Work's finalizer.
    pub(crate) async fn remove(&self, mut work: Arc<Work>) -> Result<Action, Error> {
        if !work.metadata.has_finalizer(keys::WORK_FINALIZER) {
            debug!("nothing to remove: the Work does not have the finalizer");
            return Ok(Action::await_change());
        }
        let hub = &self.context.hub;
        release_worker_while(Box::pin(hub.refresh_restraints(&self.cluster))).await?;
        let is_abandoned = hub.clusters.get(&Key::new("", &self.cluster)).is_some_and(|it| it.is_abandoned());
        let is_restored = hub.is_restored(&work.metadata);
        if is_restored || is_abandoned {
            debug!(
                is_restored,
                is_abandoned, "objects kept: the Work is from another hub, or the cluster is abandoned"
            );
            hub.works.remove_finalizers(&work.metadata, &[keys::WORK_FINALIZER]).await?;
            return Ok(Action::await_change());
        }
        if let restraint @ Some((reason, _)) = self.restraint(&work, None) {
            debug!(reason, "removal of the Work's objects withheld");
            self.record_restraint(&mut work, restraint).await?;
            return Ok(Action::await_change());
        }
        let deleted = work.clone();
        let memory = self.apply_state(&work);
        for (ordinal, json) in deleted.spec.workload.manifests.iter().enumerate() {
            let receipt = memory.receipt(&deleted, ordinal);
            if let Removal::Waiting(action) = Box::pin(self.remove_object(&mut work, json, receipt.as_ref())).await? {
                return Ok(action);
            }
        }
        Box::pin(self.publish_leftovers_if_leaving()).await?;
        debug!("every object is deleted or kept; removing the Work's finalizer");
        hub.works.remove_finalizers(&work.metadata, &[keys::WORK_FINALIZER]).await?;
        Ok(Action::await_change())
    }

    /// Removes the objects that the Work's status lists and its spec no longer has. Returns false if one of them cannot
    /// go yet.
    pub(crate) async fn remove_dropped(&self, work: &Arc<Work>) -> Result<bool, Error> {
        for reported in convoy_work::apply::dropped(work) {
            let it = &reported.identifier;
            let api_version =
                if it.group.is_empty() { it.version.clone() } else { format!("{}/{}", it.group, it.version) };
            let stub = json!({"apiVersion": api_version, "kind": it.kind, "metadata": {"namespace": it.namespace, "name": it.name}});
            let removal =
                self.remove_object(&mut work.clone(), &RawJson::from(&stub), reported.receipt.as_ref()).await?;
            if matches!(removal, Removal::Waiting(_)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn remove_object(
        &self,
        work: &mut Arc<Work>,
        json: &RawJson,
        receipt: Option<&Receipt>,
    ) -> Result<Removal, Error> {
        let Ok(object) = Manifest::new(work, json).map(|manifest| manifest.reference) else {
            debug!("nothing to delete: the manifest cannot be read, so it has no object");
            return Ok(Removal::Done);
        };
        let id = TemplateId::from(&object);
        let Some(slot) = self.objects.slot_at_any_version(&object).await? else {
            debug!(object = %id, "nothing to delete: the member does not serve the kind");
            return Ok(Removal::Done);
        };
        let is = |kind| is_kind(&object.api_version, &object.kind, kind);
        if is(NAMESPACE) && self.other_works_remain_in(&slot.key.name, work) {
            // If the hub has a new Namespace of the same name, the remaining Works belong to that Namespace, and its
            // Work will take over the member's copy.
            let successor = self.context.hub.namespace(&slot.key).await?.zip(convoy_work::render::origin_of(json));
            if successor.is_some_and(|(found, origin)| found.meta.uid() != origin.uid) {
                debug!(object = %id, "kept: the hub has a new Namespace of the same name");
                return Ok(Removal::Done);
            }
            debug!(object = %id, "removal waits: other Works still have objects in the Namespace");
            return Ok(Removal::Waiting(Action::requeue(Priority::Resync, CONTENTS_RECHECK)));
        }
        // Read live: the cache may lack an object whose label was removed, or whose create timed out.
        let Some(live) = slot.fetch().await?.filter(|live| owns(&work.metadata, &live.meta, receipt)) else {
            debug!(object = %id, "nothing to delete: the object is gone, or does not belong to this Work");
            return Ok(Removal::Done);
        };
        let is_preserved = work.spec.preserve_resources_on_deletion == Some(true)
            || is(NAMESPACE) && !self.is_guarded() && live.meta.annotation(keys::HOLDS_PRESERVED).is_some();
        let instances = if is(DEFINITION) && self.is_guarded() && !is_preserved {
            self.works_of_kind(&live, work)
        } else {
            Vec::new()
        };
        let is_in_use =
            instances.iter().any(|other| !other.metadata.is_terminating() || other.withheld_removal().is_some());
        let restraint = self.restraint(work, Some(&live.meta)).or(is_in_use.then_some(DEFINITION_IN_USE));
        self.record_restraint(work, restraint).await?;
        if !instances.is_empty() {
            debug!(object = %id, is_in_use, "removal waits: other Works still have objects of the CRD's kind");
            let delay = if is_in_use { IN_USE_RECHECK } else { CONTENTS_RECHECK };
            return Ok(Removal::Waiting(Action::requeue(Priority::Resync, delay)));
        }
        if let Some((reason, _)) = restraint {
            debug!(object = %id, reason, "removal withheld");
            return Ok(Removal::Waiting(Action::await_change()));
        }
        if is_preserved {
            debug!(object = %id, "kept: the object, or an object in it, is preserved on deletion");
            return self.leave_behind(&slot, &live).await.map(|()| Removal::Done);
        }
        let is_awaited = work.hold_mark().is_some_and(|mark| mark.stop_first)
            || work.metadata.annotation(keys::FOREGROUND).is_some();
        let waits_for_pods = is_awaited && self.cluster_unless_leaving().is_some();
        if !live.meta.is_terminating() {
            if self.is_guarded()
                && let Some(reason) = release_worker_while(Box::pin(self.protect(work, &live))).await?
            {
                return self.keep(work, &slot, &live, &reason).await.map(|()| Removal::Done);
            }
            let delete = match (waits_for_pods, is(CLAIM)) {
                // The claim may have become bound since it was read.
                (_, true) => Delete::Unchanged,
                (true, _) => Delete::InForeground,
                _ => Delete::SameObject,
            };
            debug!(object = %id, waits_for_pods, "deleting the object");
            let result = slot.store.delete(delete(&live.meta)).await;
            self.count(&DELETES, None, &object, &result);
            result?;
            if live.meta.label(keys::LEFTOVER).is_some() {
                self.inventory.wake();
            }
        }
        if waits_for_pods {
            debug!(object = %id, "removal waits: the object and its dependents must be gone first");
            // If the object still has Convoy's label, the watch reports its deletion before this requeue is due.
            return Ok(Removal::Waiting(Action::requeue(Priority::Fresh, POD_RECHECK)));
        }
        debug!(object = %id, "the object is deleted, or is being deleted");
        Ok(Removal::Done)
    }

    /// Protects the claims that Kubernetes would delete together with the object. Returns a reason if the object itself
    /// must stay in the member.
    async fn protect(&self, work: &Work, live: &Unstructured) -> Result<Option<String>, Error> {
        let object = live.value();
        let cause = work.removal_cause();
        let (api_version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
        if is_stored_data(api_version, kind, &object) {
            let reason = "it has stored data, and is no longer placed in the cluster";
            return Ok((cause != Some(RemovalCause::TemplateDeleted)).then(|| reason.to_owned()));
        }
        if !convoy_storage::is_container(api_version, kind) {
            if !work.holds_only_endpoint_slices() {
                self.keep_claims_of(work.metadata.name(), &object, cause).await?;
            }
            return Ok(None);
        }
        let catalog = self.objects.discovery.refresh().await?;
        let member = MemberApi { client: &self.objects.client, catalog: &catalog };
        let (contents, instances) = if is_kind(api_version, kind, NAMESPACE) {
            (member.contents_of_namespace(live.meta.name(), &self.cluster).await?, Vec::new())
        } else {
            member.contents_of_definition(&object, &self.cluster).await?
        };
        if !contents.is_empty() {
            return Ok(Some(format!("deleting it would delete {contents}")));
        }
        for mut instance in instances {
            instance["apiVersion"] = format!("{}/", text(&object["spec"]["group"])).into();
            instance["kind"] = object["spec"]["names"]["kind"].clone();
            let TemplateId { kind, namespace, name, .. } = TemplateId::of(&instance);
            self.keep_claims_of(&names::work(&kind, &namespace, &name), &instance, None).await?;
        }
        Ok(None)
    }

    /// Leaves the object in the member as a leftover. The leftover records this Work's name, so that a later Work of
    /// that name can take it back.
    async fn keep(&self, work: &Work, slot: &Slot, live: &Unstructured, reason: &str) -> Result<(), Error> {
        let mut object = live.to_replace();
        convoy_work::render::remove_bookkeeping(&mut object);
        mark_leftover(&mut object, work.metadata.name(), reason);
        let replaced = slot.store.replace(&slot.key, &object).await;
        self.inventory.note_marked();
        replaced?;
        tracing::info!(cluster = self.cluster, object = %TemplateId::of(&object), reason, "kept as a leftover");
        Ok(())
    }

    /// The Works whose objects Kubernetes would delete together with this CRD. Their own removal, with its safeguards,
    /// must come first. If the user deleted the CRD on the hub, the templates of its kind are gone too, and only the
    /// Works that are already being deleted can be waited for.
    fn works_of_kind(&self, crd: &Unstructured, work: &Work) -> Vec<Arc<Work>> {
        let spec = crd.value()["spec"].take();
        let wanted = (text(&spec["group"]), text(&spec["names"]["kind"]));
        let is_of_kind = |other: &Work| match other.reported() {
            Some(reported) => (&*reported.identifier.group, &*reported.identifier.kind) == wanted,
            None => other
                .spec
                .workload
                .manifests
                .iter()
                .map(RawJson::reference)
                .any(|it| is_kind(&it.api_version, &it.kind, wanted)),
        };
        let mut others = self.context.hub.works_by_cluster.get(&self.cluster);
        others.retain(|other| is_of_kind(other) && !other.is_only_dry_run() && !other.is_hub_only());
        others.retain(|other| work.removal_cause().is_none() || other.metadata.is_terminating());
        others
    }

    /// Deleting a Namespace deletes everything in it. The other Works that have objects there must therefore go through
    /// their own removal, with its safeguards, first.
    fn other_works_remain_in(&self, namespace: &str, work: &Work) -> bool {
        let inside =
            self.context.hub.works_by_destination.get(&[work.metadata.namespace(), namespace].map(str::to_owned));
        inside
            .iter()
            .any(|other| other.metadata.name != work.metadata.name && !other.is_hub_only() && !other.holds_leftover())
    }

    async fn leave_behind(&self, slot: &Slot, live: &Unstructured) -> Result<(), Error> {
        if !slot.key.namespace.is_empty() {
            self.protect_namespace(&slot.key.namespace).await?;
        }
        let mut object = live.to_replace();
        // A Namespace keeps its `HOLDS_PRESERVED` annotation. This Work may be reconciled again, and without the
        // annotation it would recognise the Namespace by its receipt and delete it.
        convoy_work::render::remove_bookkeeping(&mut object);
        slot.store.replace(&slot.key, &object).await.map(drop)
    }

    async fn protect_namespace(&self, name: &str) -> Result<(), Error> {
        let client = &self.objects.client;
        let namespaces = Resource::of::<Namespace>();
        let key = Key::new("", name);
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
