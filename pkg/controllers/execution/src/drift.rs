//! Computes how a member's object has drifted, for a Work that reports drift instead of repairing it.

use convoy_runtime::{Error, Unstructured};
use convoy_work::apply::Manifest;

use crate::Member;
use crate::objects::Slot;

impl Member {
    /// Returns the diff. It is empty if only Convoy's own labels and annotations differ.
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
        // A dry run applies the member's defaults and mutating admission, so that their changes are not mistaken for
        // drift.
        let repaired = match self.objects.client.dry_run_replace(slot.store.resource(""), &slot.key, &merged).await {
            Ok(stored) => stored.decode()?,
            Err(error) if matches!(error.code(), Some(400 | 403 | 422)) => merged,
            Err(error) => return Err(error),
        };
        Ok(convoy_work::apply::drift(&self.cluster, &repaired, Some(&present)))
    }
}
