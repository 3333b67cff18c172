//! Brings the status of Works back to their binding and their template.

use std::sync::Arc;
use std::time::Duration;

use convoy_api::loose::{items, text};
use convoy_api::{AggregatedStatusItem, Conditions, Metadata, ResourceBinding, SCHEDULED, TemplateId, Work};
use convoy_features::Gate;
use convoy_planner::{ScheduleResult, binding_status, count_as_one_copy, discount_added_replicas, mirrored_status};
use convoy_runtime::{Action, BlockingPool, Error, Key, Priority, Recorder, Regarding};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::helm;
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
        self.scheduler.note_reports(&id, &binding, &works);
        let template = self.aggregate(&binding, &delivery.reports, &works, outcome.schedule_result.as_ref()).await;
        let fault = template.as_ref().err().filter(|error| matches!(error, Error::Blocked(_)));
        let status = delivery.finish(fault.map(ToString::to_string), Timestamp::now());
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
        works: &[Arc<Work>],
        schedule_result: Option<&ScheduleResult>,
    ) -> Result<Option<(Arc<Kind>, Value)>, Error> {
        let (wanted, interpreter) = (&binding.spec.resource, &self.cache.planner.interpreter);
        let kind = self.cache.templates.loaded(&wanted.gvk());
        let is_mirrored = interpreter.mirrors_status(&wanted.api_version, &wanted.kind)
            && self.cache.templates.discovery.catalog().has_status(&wanted.gvk());
        let Some(kind) = kind.filter(|_| is_mirrored || interpreter.has_status_rule(&wanted.api_version, &wanted.kind))
        else {
            return Ok(None);
        };
        let template = kind.store.get(&Key::new(&wanted.namespace, &wanted.name));
        let Some(mut object) = template.filter(|found| found.meta.uid() == wanted.uid).map(|found| found.to_replace())
        else {
            return Ok(None);
        };
        let is_relative = self.cache.planner.gates.is_on(Gate::TemplateRelativeStatus)
            && !interpreter.has_own_aggregation(&wanted.api_version, &wanted.kind);
        let mut reports = reports.to_vec();
        if is_relative {
            discount_added_replicas(&mut reports, works);
        }
        let reports = &reports[..];
        let status = self
            .blocking_pool
            .run(&kind.name, || interpreter.aggregate_status(&object, reports, Timestamp::now()))
            .await;
        let mut status = status.map_err(Error::blocked)?;
        if let Some(why) = why_unplaced(binding, works, schedule_result) {
            status = convoy_interpreter::status_while_waiting(&object, why, Timestamp::now()).or(status);
        }
        if is_mirrored {
            status = Box::pin(self.mirror(&kind, &object, reports, works)).await?.or(status);
        }
        let are_whole_copies = reports.len() > 1 && !(binding.spec.is_divided() && binding.spec.is_counted());
        if let Some(status) = status.as_mut().filter(|_| is_relative && are_whole_copies && binding.spec.is_workload())
        {
            count_as_one_copy(status, &object, reports);
        }
        let (id, generation) = (TemplateId::from(wanted), object["metadata"]["generation"].as_i64().unwrap_or(0));
        let (own, of_release) = (self.cache.rollouts.of(&id), self.cache.releases.status_for(&id, generation));
        let rollout = own.as_ref().and_then(|it| it.status.as_ref()).or(of_release.as_ref());
        if let Some((status, rollout)) = status.as_mut().zip(rollout) {
            convoy_interpreter::reflect_rollout_in_status(&object, status, rollout);
        }
        if let Some(status) = status.as_ref().filter(|_| is_relative && helm::is_released_deployment(&object))
            && let Err(error) = Box::pin(helm::keep_replica_set(&self.cache.hub.client, &object, status)).await
        {
            if error.code() != Some(403) {
                return Err(error);
            }
            // A quota or an admission rule that refuses the ReplicaSet must not keep the Deployment's status back.
            self.recorder.warning(&Regarding(wanted.clone()), "ReplicaSetRefused", error.to_string());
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

    /// The status of a custom object that is in one member. In several, it is only what its `scale` subresource counts, so
    /// that no member's earlier status remains. Returns `None` to leave a status that a controller on the hub writes.
    async fn mirror(
        &self,
        kind: &Kind,
        object: &Value,
        reports: &[AggregatedStatusItem],
        works: &[Arc<Work>],
    ) -> Result<Option<Value>, Error> {
        let generation = object["metadata"]["generation"].as_i64().unwrap_or(1);
        let only = if reports.len() == 1 { mirrored_status(works, generation) } else { None };
        let bare = json!({"apiVersion": object["apiVersion"], "kind": object["kind"]});
        let counted = self.cache.planner.interpreter.aggregate_status(&bare, reports, Timestamp::now());
        let wanted = only.or(counted.map_err(Error::blocked)?).unwrap_or_default();
        if wanted == object["status"] {
            return Ok(Some(wanted).filter(Value::is_object));
        }
        // The cache keeps no managers of a status.
        let live = self.cache.hub.client.get(kind.store.resource(""), &Key::in_json(object)).await?;
        let live: Value = live.map(|live| live.decode()).transpose()?.unwrap_or_default();
        let writers = items(&live["metadata"]["managedFields"]).iter().filter(|entry| entry["subresource"] == "status");
        let are_hubs: Vec<_> = writers.map(|entry| convoy_api::is_hubs_manager(text(&entry["manager"]))).collect();
        let may_write = !are_hubs.contains(&false) && (wanted.is_object() || !are_hubs.is_empty());
        Ok(may_write.then_some(wanted))
    }
}

/// Why the template runs nowhere. After a start, and until the job queue has decided again, that is what the binding says.
fn why_unplaced<'a>(
    binding: &'a ResourceBinding,
    works: &[Arc<Work>],
    result: Option<&'a ScheduleResult>,
) -> Option<&'a str> {
    let is_unplaced = binding.spec.clusters.is_empty() && works.iter().all(|work| work.metadata.is_terminating());
    match result {
        _ if !is_unplaced => None,
        Some(ScheduleResult::Unschedulable { message, .. }) => Some(message),
        Some(ScheduleResult::Scheduled { .. }) => None,
        None => binding.status.as_ref()?.conditions.find(SCHEDULED).filter(|it| !it.is_true()).map(|it| &*it.message),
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
