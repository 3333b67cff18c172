//! Writes a Work's status: the outcome of applying it and the member's status, together.

use std::sync::Arc;

use convoy_api::{APPLIED, Conditions, DISPATCHING, Metadata, TemplateReference, Work, WorkStatus, keys};
use convoy_apply::{Manifest, Outcome, work_status};
use convoy_runtime::{Error, Key};
use jiff::Timestamp;
use serde_json::Value;

use crate::Member;

impl Member {
    pub(crate) async fn report(self: Arc<Self>, key: Key) -> Result<(), Error> {
        let Some(work) = self.shared.hub.works.get(&key) else { return Ok(()) };
        let memory = self.recall(&work);
        // A generation that is not applied yet is reported after it has been.
        if !self.shared.reports_status
            || work.metadata.is_terminating()
            || memory.generation != work.metadata.generation()
        {
            return Ok(());
        }
        let needs_confirming = !work.spec.confirm.is_empty() && work.current_condition(DISPATCHING).is_none();
        let (mut manifests, mut template) = (Vec::new(), TemplateReference::default());
        for (json, outcome) in work.spec.workload.manifests.iter().zip(memory.outcomes) {
            let mut live = None;
            if let Ok(manifest) = Manifest::new(&work, json) {
                if needs_confirming && !self.is_cache_current(&manifest).await? {
                    self.queues.report_soon(key);
                    return Ok(());
                }
                live = self.own_object(&manifest, &outcome).await?;
                template = manifest.reference;
            }
            manifests.push((outcome, live));
        }
        let (offload, mut kinds) =
            (&self.shared.offload, work.spec.workload.manifests.iter().map(|json| json.reference().kind_name()));
        let slowest = kinds.find(|kind| offload.may_block(kind)).unwrap_or_default();
        let (status, faults) = offload
            .decide(&slowest, || work_status(&work, &manifests, &self.shared.interpreter, Timestamp::now()))
            .await;
        if work.status.as_ref() != Some(&status) {
            self.shared.hub.works.set_status(&work.metadata, &status).await?;
            self.announce_status(&work, &template, &status, &faults);
        }
        faults.into_iter().next().map_or(Ok(()), |(_, fault)| Err(Error::Blocked(fault)))
    }

    /// Asks the member. Behind a hung watch, the cache would go on vouching for pods that have died.
    async fn is_cache_current(&self, manifest: &Manifest<'_>) -> Result<bool, Error> {
        let Some(slot) = self.objects.known_slot(&manifest.reference).await else { return Ok(true) };
        let live = slot.store.fetch(&slot.key).await?.filter(|live| live.meta.label(keys::MANAGED) == Some("true"));
        Ok(match (live, slot.store.get(&slot.key)) {
            (Some(live), Some(cached)) => cached.meta.version() >= live.meta.version(),
            (live, cached) => live.is_none() && cached.is_none() || !slot.store.is_loaded(),
        })
    }

    async fn own_object(&self, manifest: &Manifest<'_>, outcome: &Outcome) -> Result<Option<Value>, Error> {
        let Some(slot) = self.objects.known_slot(&manifest.reference).await else { return Ok(None) };
        let live = slot.read().await?.filter(|live| manifest.owns(&live.meta, outcome.receipt.as_ref()));
        Ok(live.map(|live| live.value()))
    }

    fn announce_status(
        &self,
        work: &Work,
        template: &TemplateReference,
        status: &WorkStatus,
        faults: &[(&'static str, String)],
    ) {
        let (recorder, audience): (_, Vec<_>) = (&self.shared.recorder, self.audience(work, template).collect());
        let earlier = |kind| work.status.as_ref().and_then(|status| status.conditions.find(kind));
        if let Some(failure) =
            status.conditions.find(APPLIED).filter(|now| !now.holds() && earlier(APPLIED) != Some(now))
        {
            for regarding in &audience {
                recorder.failed(regarding, "SyncFailed", format!("Cluster {}: {}", self.cluster, failure.message));
            }
        }
        if let Some(now) = status.conditions.find(DISPATCHING) {
            match earlier(DISPATCHING) {
                None if now.holds() => recorder.routine(&audience[0], "WorkDispatching", &now.message),
                Some(before) if before.holds() == now.holds() => {}
                _ => recorder.changed(&audience[0], "WorkDispatching", &now.message),
            }
        }
        for (reason, message) in faults {
            recorder.failed(&audience[0], reason, message);
        }
        if faults.is_empty() && !status.manifest_statuses.is_empty() {
            recorder.routine(&audience[0], "ReflectStatusSucceed", "Collected the status from the cluster");
            recorder.routine(&audience[0], "InterpretHealthSucceed", "Judged the health of the object in the cluster");
        }
    }
}
