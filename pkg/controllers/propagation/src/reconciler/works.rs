//! Writes and removes the Works of one template.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use convoy_api::{Metadata, TemplateId, Work, keys};
use convoy_planner::{PlannedWorks, ReconcileOutcome, WorkPlan};
use convoy_runtime::{Action, Delete, Error, Key, Priority, ReconcileError, metrics};
use futures::future::{join_all, try_join_all};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use prometheus::HistogramVec;
use serde_json::json;

use super::BindingReconciler;
use super::environment::HubEnvironment;

static SYNC_SECONDS: LazyLock<HistogramVec> = LazyLock::new(|| {
    metrics::histogram("binding_sync_work_duration_seconds", "Time to write a template's Works", &["result"])
});

impl HubEnvironment<'_> {
    /// Writes to all clusters at once, so that a failure for one does not delay the others.
    pub(super) async fn write_works(&mut self, planned: PlannedWorks<'_>) -> Result<(), ReconcileError> {
        let (started, reconciler, id, binding) = (Instant::now(), self.reconciler, self.id, planned.inputs.binding);
        let plan = if binding.is_some() && !reconciler.config.binding { WorkPlan::default() } else { planned.plan };
        let WorkPlan { writes, removals, revivals, mut failures, fault, held, continues } = plan;
        tracing::debug!(
            write = ?writes.iter().map(Work::cluster).collect::<Vec<_>>(),
            remove = ?removals.iter().map(|work| work.cluster()).collect::<Vec<_>>(),
            hold = ?held.iter().map(|copy| (&copy.cluster_name, &copy.message)).collect::<Vec<_>>(),
            "planned the Works"
        );
        let (written, removed, revived) = tokio::join!(
            join_all(writes.iter().map(|work| reconciler.write_work(id, work))),
            reconciler.remove_works(&removals),
            try_join_all(
                revivals.iter().map(|work| reconciler
                    .cache
                    .hub
                    .works
                    .remove_finalizers(&work.metadata, &[keys::WORK_FINALIZER]))
            ),
        );
        let mut result = removed.and(revived.map(drop));
        for (work, write) in writes.iter().zip(written) {
            if let Err(error) = write {
                if !error.is_stale() {
                    failures.insert(work.cluster().to_owned(), error.to_string());
                }
                result = Err(error);
            }
        }
        if !writes.is_empty() {
            SYNC_SECONDS.with_label_values(&[metrics::outcome(&result)]).observe(started.elapsed().as_secs_f64());
        }
        // Convoy's own writes enqueue nothing, so a plan with a next step enqueues the template itself. A dry-run Work
        // is the exception: it has no finalizer and is gone at once, and that watch event does enqueue it.
        if result.is_ok() && (continues || removals.iter().any(|work| !work.is_only_dry_run())) {
            self.requeue(Action::requeue(Priority::Fresh, Duration::ZERO));
        }
        reconciler.events.record_works_event(planned.observed.template, binding, &writes, &failures);
        if let Some(binding) = binding {
            let schedule_result = planned.schedule_result;
            let ignored = self.checks.ignored.iter().map(|(_, refusal)| refusal);
            let refusal = planned.inputs.limits.refused.values().chain(ignored).next().cloned();
            let ordinals_problem = convoy_planner::ordinals_problem(binding, &planned.observed.template.object);
            if let Some(problem) = &ordinals_problem {
                reconciler.events.recorder.warning(&self.regarding(), "OrdinalsRefused", problem);
            }
            let outcome = ReconcileOutcome {
                ordinals_problem,
                lacking_kind: convoy_planner::lacking_kind(&binding.spec, planned.observed.fleet),
                refusal,
                schedule_result,
                failures,
                fault: fault.clone(),
                held,
                has_stalled: false,
            };
            self.requeue(reconciler.record_outcome(id, binding, outcome));
        }
        result?;
        fault.map_or(Ok(()), |fault| Err(ReconcileError::Transient(fault)))
    }
}

impl BindingReconciler {
    pub(super) async fn write_work(&self, id: &TemplateId, work: &Work) -> Result<(), Error> {
        let (works, key) = (&self.cache.hub.works, Key::of(&work.metadata));
        let (old, mut work) = (works.get(&key), work.clone());
        if let Some(old) = old.as_ref().filter(|old| self.must_be_replaced(&old.metadata)) {
            return works.delete(Delete::Unchanged(&old.metadata)).await;
        }
        if old.as_ref().is_some_and(|old| self.awaits_first_report(old)) {
            return Ok(());
        }
        let belongs_to_another = |other: &Arc<Work>| {
            convoy_work::render::template_of(other).is_none_or(|template| TemplateId::from(&template) != *id)
        };
        if work.metadata.uid.is_none() && old.as_ref().is_some_and(belongs_to_another) {
            return Err(Error::Blocked(format!("Work {key} belongs to another object; rename one of the two")));
        }
        self.cache.hub.mark_as_own(&mut work.metadata);
        if old.is_none_or(|old| old.spec != work.spec) {
            self.cache.hub.delivery_latency.start(&work);
        }
        let written = if work.metadata.uid.is_some() {
            // One empty entry turns field tracking off for the Work, which makes it smaller. A create cannot do this.
            work.metadata.managed_fields = Some(vec![ManagedFieldsEntry::default()]);
            works.replace(&key, &work).await
        } else {
            works.create(&key, &work).await
        };
        written.map(drop).inspect_err(|_| self.cache.hub.delivery_latency.call_off(&work))
    }

    pub(super) async fn remove_works(&self, works: &[Arc<Work>]) -> Result<(), Error> {
        let present = works.iter().filter(|work| !work.metadata.is_terminating());
        join_all(present.map(|work| self.remove_work(work))).await.into_iter().collect()
    }

    /// The member's executor decides by what the deleted Work says, so the cause of the removal is stored first.
    async fn remove_work(&self, work: &Work) -> Result<(), Error> {
        let works = &self.cache.hub.works;
        let terms = |work: &Work| {
            let is_awaited = work.metadata.annotation(keys::FOREGROUND).is_some();
            (work.removal_cause(), is_awaited, work.spec.preserve_resources_on_deletion)
        };
        if works.get(&Key::of(&work.metadata)).is_some_and(|stored| terms(&stored) != terms(work)) {
            let marks = [keys::REMOVAL_CAUSE, keys::FOREGROUND].map(|key| (key, work.metadata.annotation(key)));
            let patch = json!({
                "metadata": {"annotations": std::collections::BTreeMap::from(marks)},
                "spec": {"preserveResourcesOnDeletion": work.spec.preserve_resources_on_deletion},
            });
            works.patch(&work.metadata, patch).await?;
        }
        works.delete(Delete::SameObject(&work.metadata)).await
    }
}
