//! Removes the objects of a deleted Work from the member, or leaves them there.
//!
//! Convoy deletes in a member only what it put there, and deletes stored data only when the user deletes that claim
//! itself. So before each deletion, this module looks at everything that Kubernetes would delete with the object.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use convoy_api::loose::text;
use convoy_api::{Metadata, RawJson, Receipt, RemovalCause, TemplateId, Work, keys, names};
use convoy_runtime::{Delete, Error, Key, Priority, Resource, Unstructured, release_worker_while};
use convoy_storage::{CLAIM, DEFINITION, NAMESPACE, is_kind, is_stored_data, mark_leftover};
use convoy_storage_client::MemberApi;
use convoy_work::apply::{Manifest, owns};
use k8s_openapi::api::core::v1::Namespace;
use prometheus::IntCounterVec;
use serde_json::json;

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
#[derive(PartialEq, Eq)]
enum Removal {
    Done,
    /// A restraint holds it, or the Work has been queued to be looked at again.
    Waiting,
}

impl Member {
    pub(crate) async fn remove(&self, mut work: Arc<Work>) -> Result<(), Error> {
        if !work.metadata.has_finalizer(keys::WORK_FINALIZER) {
            return Ok(());
        }
        let hub = &self.context.hub;
        release_worker_while(Box::pin(hub.refresh_restraints(&self.cluster))).await?;
        let is_abandoned = hub.clusters.get(&Key::new("", &self.cluster)).is_some_and(|it| it.is_abandoned());
        if hub.is_restored(&work.metadata) || is_abandoned {
            return hub.works.remove_finalizers(&work.metadata, &[keys::WORK_FINALIZER]).await;
        }
        if let restraint @ Some(_) = self.restraint(&work, None) {
            return self.record_restraint(&mut work, restraint).await;
        }
        let (deleted, memory) = (work.clone(), self.apply_state(&work));
        for (ordinal, json) in deleted.spec.workload.manifests.iter().enumerate() {
            let receipt = memory.receipt(&deleted, ordinal);
            if Box::pin(self.remove_object(&mut work, json, receipt.as_ref())).await? == Removal::Waiting {
                return Ok(());
            }
        }
        Box::pin(self.publish_leftovers_if_leaving()).await?;
        hub.works.remove_finalizers(&work.metadata, &[keys::WORK_FINALIZER]).await
    }

    async fn remove_object(
        &self,
        work: &mut Arc<Work>,
        json: &RawJson,
        receipt: Option<&Receipt>,
    ) -> Result<Removal, Error> {
        // What cannot be read, or is not served, has no object.
        let Ok(object) = Manifest::new(work, json).map(|manifest| manifest.reference) else { return Ok(Removal::Done) };
        let Some(slot) = self.objects.slot_at_any_version(&object).await? else { return Ok(Removal::Done) };
        let is = |kind| is_kind(&object.api_version, &object.kind, kind);
        if is(NAMESPACE) && self.other_works_remain_in(&slot.key.name, work) {
            // They belong to a new Namespace of that name, whose Work will take the member's copy over.
            let successor = self.context.hub.namespace(&slot.key).await?.zip(convoy_work::render::origin_of(json));
            let is_succeeded = successor.is_some_and(|(found, origin)| found.meta.uid() != origin.uid);
            return Ok(if is_succeeded { Removal::Done } else { self.wait(work, Priority::Resync, CONTENTS_RECHECK) });
        }
        // Read live: the cache may lack an object whose label was removed, or whose create timed out.
        let live = slot.fetch().await?.filter(|live| owns(&work.metadata, &live.meta, receipt));
        let Some(live) = live else { return Ok(Removal::Done) };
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
            return Ok(self.wait(work, Priority::Resync, if is_in_use { IN_USE_RECHECK } else { CONTENTS_RECHECK }));
        } else if restraint.is_some() {
            return Ok(Removal::Waiting);
        } else if is_preserved {
            return self.leave_behind(&slot, &live).await.map(|()| Removal::Done);
        }
        let waits_for_pods = work.hold_mark().is_some_and(|mark| mark.stop_first) && self.lasting_cluster().is_some();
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
            let result = slot.store.delete(delete(&live.meta)).await;
            self.count(&DELETES, None, &object, &result);
            result?;
            if live.meta.label(keys::LEFTOVER).is_some() {
                self.inventory.wake();
            }
        }
        // The watch tells of its end sooner, if the object still has Convoy's label.
        Ok(if waits_for_pods { self.wait(work, Priority::Fresh, POD_RECHECK) } else { Removal::Done })
    }

    fn wait(&self, work: &Work, priority: Priority, time: Duration) -> Removal {
        self.queues.apply.add_after(Key::of(&work.metadata), priority, time);
        Removal::Waiting
    }

    /// Protects the claims that would go with the object. Gives the reason if the object itself must stay.
    async fn protect(&self, work: &Work, live: &Unstructured) -> Result<Option<String>, Error> {
        let (object, cause) = (live.value(), work.removal_cause());
        let (api_version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
        if is_stored_data(api_version, kind, &object) {
            let reason = "it has stored data, and is no longer placed in the cluster";
            return Ok((cause != Some(RemovalCause::TemplateDeleted)).then(|| reason.to_owned()));
        }
        if !convoy_storage::is_container(api_version, kind) {
            if !work.only_tells_of_endpoints() {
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

    /// Leaves the object in the member as a leftover. It names this Work, so that a later one can take it back.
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

    /// The Works whose objects would go with a CRD, and so first have their own say. If the user deleted the CRD,
    /// their templates are gone too, and only those that are being deleted can be waited for.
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

    /// Deleting a Namespace deletes what is in it, so each Work there first has its own say.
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
        // A Namespace keeps `HOLDS_PRESERVED`: this Work may be seen again, and would then delete it by its receipt.
        convoy_work::render::remove_bookkeeping(&mut object);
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
