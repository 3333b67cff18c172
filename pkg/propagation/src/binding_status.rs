//! Brings the status of Works back to their binding and their template.

use std::sync::Arc;
use std::time::{Duration, Instant};

use convoy_api::{ClusterReport, Metadata, ResourceBinding, TemplateId};
use convoy_plan::binding_status;
use convoy_runtime::{Error, Key, Priority, Regarding};
use jiff::Timestamp;
use serde_json::json;

use crate::Propagation;

/// How long a status waits for the rest of its members, so that it is written once.
const PATIENCE: Duration = Duration::from_secs(3);
/// While the hub's API server is saturated, members' reports wait too, and a partial status only adds to the load.
const PATIENCE_IN_A_BURST: Duration = Duration::from_mins(2);

impl Propagation {
    pub(crate) async fn bring_status_back(self: Arc<Self>, id: TemplateId) -> Result<(), Error> {
        let Some(binding) = self.binding_of(&id).filter(|binding| !binding.metadata.is_terminating()) else {
            return Ok(());
        };
        let Some(examined) = self.examined.get(&id).map(|examined| examined.clone()) else { return Ok(()) };
        // A newer binding is on its way through delivery, which then comes back here.
        let is_current = (examined.binding_uid.as_str(), examined.generation)
            == (binding.metadata.uid(), binding.metadata.generation());
        if !is_current || !self.parts.binding_status {
            return Ok(());
        }
        let works = self.lookup.works.get(&id);
        let delivery =
            binding_status(&binding, &works, &examined.findings, |name| self.is_ready(name), Timestamp::now());
        if self.holds_back(&id, delivery.awaits_report) {
            self.statuses.add_after(id, Priority::Status, PATIENCE);
            return Ok(());
        }
        if binding.status.as_ref() != Some(&delivery.status) {
            self.hub.bindings.set_status(&binding.metadata, &delivery.status).await?;
            for regarding in [self.regarding(&binding), Regarding(binding.spec.resource.clone())] {
                self.recorder.routine(&regarding, "AggregateStatusSucceed", "Gathered the status from the clusters");
            }
        }
        self.update_template(&id, &binding, &delivery.reports).await.inspect_err(|error| {
            if !error.is_stale() {
                self.recorder.failed(
                    &Regarding(binding.spec.resource.clone()),
                    "AggregateStatusFailed",
                    error.to_string(),
                );
            }
        })
    }

    fn holds_back(&self, id: &TemplateId, awaits_report: bool) -> bool {
        let Some(mut examined) = self.examined.get_mut(id) else { return false };
        examined.held_since = awaits_report.then(|| examined.held_since.unwrap_or_else(Instant::now));
        let patience = if self.hub.client.is_busy() { PATIENCE_IN_A_BURST } else { PATIENCE };
        examined.held_since.is_some_and(|since| since.elapsed() < patience)
    }

    async fn update_template(
        &self,
        id: &TemplateId,
        binding: &ResourceBinding,
        reports: &[ClusterReport],
    ) -> Result<(), Error> {
        let (kind, interpreter) = (binding.spec.resource.kind_name(), &self.planner.interpreter);
        if !interpreter.has_status_rule(&kind.api_version, &kind.kind) {
            return Ok(());
        }
        let (Some(kind), key) = (self.templates.loaded(&kind), Key::new(&id.namespace, &id.name)) else {
            return Ok(());
        };
        let Some(template) = kind.store.get(&key).filter(|template| template.meta.uid() == binding.spec.resource.uid)
        else {
            return Ok(());
        };
        let mut object = template.value();
        let status = interpreter
            .aggregate_status(&object, reports, Timestamp::now())
            .map_err(|error| Error::Blocked(error.to_string()))?;
        let Some(status) = status.filter(|status| status != object.get("status").unwrap_or(&json!({}))) else {
            return Ok(());
        };
        object["status"] = status;
        if let Some(metadata) = object["metadata"].as_object_mut() {
            // The cached list is partial. With none, the server keeps its own.
            metadata.remove("managedFields");
        }
        if self.templates.discovery.catalog().has_status(&kind.name) {
            kind.store.replace_with_status(&key, &object).await.map(drop)
        } else {
            Err(Error::Blocked(format!("{} has no status subresource to write to; add one to its CRD", kind.name)))
        }
    }
}
