//! Brings the status of Works back to their binding and their template.

use std::sync::Arc;
use std::time::Duration;

use convoy_api::{AggregatedStatusItem, Health, Metadata, ResourceBinding, TemplateId};
use convoy_planner::binding_status;
use convoy_runtime::{Action, BlockingPool, Error, Key, Priority, Recorder, Regarding};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cache::{Cache, Kind};
use crate::outcomes::Outcomes;
use crate::scheduler::Scheduler;

/// How long a status waits for the rest of its members, so that it is written once.
const PATIENCE: Duration = Duration::from_secs(3);
/// While the hub's API server is saturated, members' reports wait too, and a partial status only adds to the load.
const PATIENCE_IN_A_BURST: Duration = Duration::from_mins(2);

pub(crate) struct StatusAggregator {
    pub is_enabled: bool,
    pub cache: Arc<Cache>,
    pub outcomes: Arc<Outcomes>,
    pub scheduler: Arc<Scheduler>,
    pub recorder: Recorder,
    pub blocking_pool: Arc<BlockingPool>,
}

impl StatusAggregator {
    pub async fn reconcile(self: Arc<Self>, id: TemplateId) -> Result<Action, Error> {
        let binding =
            self.cache.binding_of(&id).filter(|binding| self.is_enabled && !binding.metadata.is_terminating());
        let Some(binding) = binding else { return Ok(Action::await_change()) };
        let Some(outcome) = self.outcomes.current(&id, &binding) else {
            tracing::debug!("waits for the reconcile of the binding's new generation, which enqueues its status");
            return Ok(Action::await_change());
        };
        let works = self.cache.indexes.works.get(&id);
        let delivery = binding_status(&binding, &works, &outcome, |name| self.cache.is_ready(name), Timestamp::now());
        let patience = if self.cache.hub.client.is_busy() { PATIENCE_IN_A_BURST } else { PATIENCE };
        if self.outcomes.track_awaited_report(&id, delivery.awaits_report).is_some_and(|waited| waited < patience) {
            tracing::debug!("waits for the other members to report");
            return Ok(Action::requeue(Priority::Status, PATIENCE));
        }
        let is_up = |report: &AggregatedStatusItem| report.applied && report.health == Health::Healthy;
        self.scheduler.end_assumptions(&id, |name| {
            delivery.reports.iter().any(|report| report.cluster_name == name && is_up(report))
        });
        let template = self.aggregate(&binding, &delivery.reports).await;
        let status = delivery.finish(template.as_ref().err().map(ToString::to_string), Timestamp::now());
        let event_targets = [self.cache.regarding(&binding), Regarding(binding.spec.resource.clone())];
        if binding.status.as_ref() != Some(&status) {
            self.cache.hub.bindings.set_status(&binding.metadata, &status).await?;
            for regarding in &event_targets {
                self.recorder.verbose(regarding, "AggregateStatusSucceed", "Gathered the status from the clusters");
            }
        }
        let written = match template {
            Ok(Some((kind, object))) => write_template_status(&kind, &Key::new(&id.namespace, &id.name), object).await,
            nothing_to_write => nothing_to_write.map(drop),
        };
        if let Err(error) = &written
            && !error.is_stale()
        {
            for regarding in &event_targets {
                self.recorder.warning(regarding, "AggregateStatusFailed", error.to_string());
            }
        }
        written.map(Action::from)
    }

    /// The template with its new status, if that differs.
    async fn aggregate(
        &self,
        binding: &ResourceBinding,
        reports: &[AggregatedStatusItem],
    ) -> Result<Option<(Arc<Kind>, Value)>, Error> {
        let (wanted, interpreter) = (&binding.spec.resource, &self.cache.planner.interpreter);
        let kind = self.cache.templates.loaded(&wanted.gvk());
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
        let rollout = self.cache.rollouts.of(&TemplateId::from(wanted));
        if let Some((status, rollout)) = status.as_mut().zip(rollout.as_ref().and_then(|it| it.status.as_ref())) {
            convoy_interpreter::reflect_rollout_in_status(&object, status, rollout);
        }
        let Some(status) = status.filter(|status| status != object.get("status").unwrap_or(&json!({}))) else {
            return Ok(None);
        };
        if !self.cache.templates.discovery.catalog().has_status(&kind.name) {
            return Err(Error::Blocked(format!(
                "{} has no status subresource to write to; add one to its CRD",
                kind.name
            )));
        }
        object["status"] = status;
        Ok(Some((kind, object)))
    }
}

/// Kubernetes 1.30 refuses a finished Job that has the condition `SuccessCriteriaMet`, and later versions refuse one that
/// lacks it. So the write is tried with the condition first, and then without.
async fn write_template_status(kind: &Kind, key: &Key, mut object: Value) -> Result<(), Error> {
    match kind.store.replace_with_status(key, &object).await {
        Err(error) if error.code() == Some(422) && error.to_string().contains("SuccessCriteriaMet") => {
            if let Some(Value::Array(conditions)) = object.pointer_mut("/status/conditions") {
                conditions.retain(|condition| condition["type"] != "SuccessCriteriaMet");
            }
            kind.store.replace_with_status(key, &object).await.map(drop)
        }
        written => written.map(drop),
    }
}
