//! Finds out how a member's object has drifted, for a Work that only wants to be told.

use convoy_runtime::{Error, Unstructured};
use convoy_work::apply::Manifest;

use crate::Member;
use crate::objects::Slot;

impl Member {
    /// Empty where only Convoy's own marks differ.
    pub(crate) async fn drift(
        &self,
        manifest: &Manifest<'_>,
        slot: &Slot,
        live: Option<&Unstructured>,
    ) -> Result<String, Error> {
        let Some(present) = live.map(Unstructured::value) else {
            return Ok(convoy_work::apply::drift(&self.cluster, &manifest.desired, None));
        };
        let merged = self.merge(manifest, &present).await?;
        // A rehearsal adds the member's defaults, and what its admission would, so that those are not taken for drift.
        let repaired = match self.objects.client.dry_run_replace(slot.store.resource(""), &slot.key, &merged).await {
            Ok(stored) => stored.decode()?,
            Err(error) if matches!(error.code(), Some(400 | 403 | 422)) => merged,
            Err(error) => return Err(error),
        };
        Ok(convoy_work::apply::drift(&self.cluster, &repaired, Some(&present)))
    }
}
