//! Asks the member whether it would accept a workload, before the workload's old copy is stopped.

use std::time::Duration;

use convoy_api::{Metadata, Work};
use convoy_runtime::{Error, Key, Priority};
use convoy_work::apply::{Manifest, Outcome};

use crate::Member;
use crate::apply::view;

/// A refused dry run is repeated this often, because no watch reports that a quota has capacity again, or that a
/// namespace or a CRD has been created.
const RETRY: Duration = Duration::from_secs(3);

impl Member {
    /// `None` if the Work asks for no dry run.
    pub(crate) async fn answer_dry_run(&self, work: &Work, outcomes: &[Outcome]) -> Option<Result<(), String>> {
        let replicas = work.spec.dry_run?.replicas;
        let answer = self.dry_run(work, replicas, outcomes.first()).await;
        tracing::debug!(is_accepted = answer.is_ok(), "made the Work's dry run");
        if answer.is_err() {
            self.queues.apply.add_after(Key::of(&work.metadata), Priority::Resync, RETRY);
        }
        Some(answer.map_err(|error| error.to_string()))
    }

    async fn dry_run(&self, work: &Work, replicas: Option<i32>, outcome: Option<&Outcome>) -> Result<(), Error> {
        let Some(json) = work.spec.workload.manifests.first() else { return Ok(()) };
        let receipt = outcome.and_then(|outcome| outcome.receipt.as_ref());
        let mut manifest = Manifest::new(work, json).map_err(Error::blocked)?.after(receipt);
        let kind = manifest.reference.gvk();
        if let Some(replicas) = replicas {
            let revise = || self.context.interpreter.revise_replicas(&mut manifest.desired, replicas);
            self.context.blocking_pool.run(&kind, revise).await.map_err(Error::blocked)?;
        }
        let slot = self.objects.slot(&manifest.reference).await?;
        let slot = slot.ok_or_else(|| Error::blocked(format!("the cluster does not serve {kind}")))?;
        let live = slot.fetch().await?;
        let work_exists = |name: &str| self.context.hub.works.get(&Key::new(work.metadata.namespace(), name)).is_some();
        manifest.step(live.as_ref().map(view), receipt, work_exists).map_err(Error::blocked)?;
        let client = &self.objects.client;
        let resource = slot.store.resource("");
        match live {
            None => client.dry_run_create(resource, &slot.key, &manifest.desired).await.map(drop),
            Some(live) => client
                .dry_run_replace(resource, &slot.key, &self.merge(&manifest, &live.value()).await?)
                .await
                .map(drop),
        }
    }
}
