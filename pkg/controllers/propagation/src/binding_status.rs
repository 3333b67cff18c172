//! Brings the status of Works back to their binding and their template.

use std::sync::Arc;
use std::time::{Duration, Instant};

use convoy_api::{AggregatedStatusItem, Health, Metadata, ResourceBinding, TemplateId};
use convoy_planner::binding_status;
use convoy_runtime::{Error, Key, Priority, Regarding};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::Propagation;
use crate::templates::Kind;

/// How long a status waits for the rest of its members, so that it is written once.
const PATIENCE: Duration = Duration::from_secs(3);
/// While the hub's API server is saturated, members' reports wait too, and a partial status only adds to the load.
const PATIENCE_IN_A_BURST: Duration = Duration::from_mins(2);

impl Propagation {
    pub(crate) async fn aggregate_status(self: Arc<Self>, id: TemplateId) -> Result<(), Error> {
        let Some(binding) = self.binding_of(&id).filter(|binding| !binding.metadata.is_terminating()) else {
            return Ok(());
        };
        let Some(examined) = self.last_reconciles.get(&id).map(|examined| examined.clone()) else { return Ok(()) };
        // A newer binding is on its way through delivery, which then comes back here.
        let is_current = (examined.binding_uid.as_str(), examined.generation)
            == (binding.metadata.uid(), binding.metadata.generation());
        if !is_current || !self.config.binding_status {
            return Ok(());
        }
        let works = self.lookup.works.get(&id);
        let delivery =
            binding_status(&binding, &works, &examined.findings, |name| self.is_ready(name), Timestamp::now());
        if self.holds_back(&id, delivery.awaits_report) {
            self.statuses.add_after(id, Priority::Status, PATIENCE);
            return Ok(());
        }
        let is_up = |report: &AggregatedStatusItem| report.applied && report.health == Health::Healthy;
        if self
            .assumptions
            .end(&id, |name| delivery.reports.iter().any(|report| report.cluster_name == name && is_up(report)))
        {
            self.retry_unplaced();
        }
        let template = self.aggregate(&binding, &delivery.reports).await;
        let status = delivery.finish(template.as_ref().err().map(ToString::to_string), Timestamp::now());
        let event_targets = [self.regarding(&binding), Regarding(binding.spec.resource.clone())];
        if binding.status.as_ref() != Some(&status) {
            self.hub.bindings.set_status(&binding.metadata, &status).await?;
            for regarding in &event_targets {
                self.recorder.verbose(regarding, "AggregateStatusSucceed", "Gathered the status from the clusters");
            }
        }
        let written = async {
            let Some((kind, mut object)) = template? else { return Ok(()) };
            let key = Key::new(&id.namespace, &id.name);
            match kind.store.replace_with_status(&key, &object).await {
                // Kubernetes 1.30 refuses a finished Job with this condition, and later versions one without it.
                Err(error) if error.code() == Some(422) && error.to_string().contains("SuccessCriteriaMet") => {
                    if let Some(Value::Array(conditions)) = object.pointer_mut("/status/conditions") {
                        conditions.retain(|condition| condition["type"] != "SuccessCriteriaMet");
                    }
                    kind.store.replace_with_status(&key, &object).await.map(drop)
                }
                written => written.map(drop),
            }
        };
        written.await.inspect_err(|error| {
            for regarding in event_targets.iter().filter(|_| !error.is_stale()) {
                self.recorder.warning(regarding, "AggregateStatusFailed", error.to_string());
            }
        })
    }

    fn holds_back(&self, id: &TemplateId, awaits_report: bool) -> bool {
        let Some(mut examined) = self.last_reconciles.get_mut(id) else { return false };
        examined.held_since = awaits_report.then(|| examined.held_since.unwrap_or_else(Instant::now));
        let patience = if self.hub.client.is_busy() { PATIENCE_IN_A_BURST } else { PATIENCE };
        examined.held_since.is_some_and(|since| since.elapsed() < patience)
    }

    /// The template with its new status, if that differs.
    async fn aggregate(
        &self,
        binding: &ResourceBinding,
        reports: &[AggregatedStatusItem],
    ) -> Result<Option<(Arc<Kind>, Value)>, Error> {
        let (wanted, interpreter) = (&binding.spec.resource, &self.planner.interpreter);
        let kind = self.templates.loaded(&wanted.gvk());
        let Some(kind) = kind.filter(|_| interpreter.has_status_rule(&wanted.api_version, &wanted.kind)) else {
            return Ok(None);
        };
        let template = kind.store.get(&Key::new(&wanted.namespace, &wanted.name));
        let Some(mut object) = template.filter(|found| found.meta.uid() == wanted.uid).map(|found| found.to_replace())
        else {
            return Ok(None);
        };
        let status = self
            .blocking_pool
            .run(&kind.name, || interpreter.aggregate_status(&object, reports, Timestamp::now()))
            .await;
        let mut status = status.map_err(Error::blocked)?;
        let rollout = self.rollouts.of(&TemplateId::from(wanted));
        if let Some((status, rollout)) = status.as_mut().zip(rollout.as_ref().and_then(|it| it.status.as_ref())) {
            convoy_interpreter::reflect_rollout_in_status(&object, status, rollout);
        }
        let Some(status) = status.filter(|status| status != object.get("status").unwrap_or(&json!({}))) else {
            return Ok(None);
        };
        if !self.templates.discovery.catalog().has_status(&kind.name) {
            return Err(Error::Blocked(format!(
                "{} has no status subresource to write to; add one to its CRD",
                kind.name
            )));
        }
        object["status"] = status;
        Ok(Some((kind, object)))
    }
}
