//! `convoyctl release`: asks the hub to let go of the copies that a move holds in its old clusters.

use convoy_api::{ResourceBinding, TemplateId};
use convoy_preview::Release;
use convoy_runtime::Key;
use serde_json::json;

use crate::hub::{bindings_in, failed};
use crate::{Error, Hub};

impl Hub {
    /// Gives the copies that the binding's status shows as held.
    pub async fn prepare_release(&self, id: &TemplateId) -> Result<Release, Error> {
        Ok(Release::of(&self.binding_of(id).await?))
    }

    async fn binding_of(&self, id: &TemplateId) -> Result<ResourceBinding, Error> {
        let binding = self.companion(&bindings_in(&id.namespace), id).await?;
        binding.ok_or_else(|| Error::NotFound(format!("a binding of {id}")))
    }

    /// The request covers the copies of `release`, and none that is held later.
    pub async fn release(&self, id: &TemplateId, release: &Release) -> Result<(), Error> {
        let key = Key::of(&self.binding_of(id).await?.metadata);
        let patch = json!({"metadata": {"annotations": release.annotations()}});
        let patched = self.client.patch(&bindings_in(&id.namespace), &key, "", &patch).await;
        patched.map(drop).map_err(failed(format!("release {id}")))
    }
}
