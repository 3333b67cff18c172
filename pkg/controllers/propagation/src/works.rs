//! Writes and removes the Works of one template.

use std::sync::{Arc, LazyLock};
use std::time::Instant;

use convoy_api::{Metadata, ResourceBinding, TemplateId, Work, keys};
use convoy_planner::{
    ObservedState, PinnedRevisions, ReconcileOutcome, Recovery, ScheduleResult, Search, Template, WorkInputs, WorkPlan,
};
use convoy_runtime::{Delete, Error, Key, Priority, metrics};
use futures::future::{join_all, try_join_all};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use prometheus::HistogramVec;
use serde_json::json;

use crate::moves::count_moves;
use crate::reconcile::new_id;
use crate::scheduler::priority_of;
use crate::{LastReconcile, Propagation};

static SYNC_SECONDS: LazyLock<HistogramVec> = LazyLock::new(|| {
    metrics::histogram("binding_sync_work_duration_seconds", "Time to write a template's Works", &["result"])
});

/// What one pass has settled by the time it reaches the Works.
pub(crate) struct Pass<'a> {
    pub template: &'a Template,
    pub binding: Option<&'a ResourceBinding>,
    pub verdict: Option<ScheduleResult>,
    pub parents: &'a [Arc<ResourceBinding>],
    pub is_blocked: bool,
    /// The template had a policy's marks and no binding, as one from an export has.
    pub was_claimed: bool,
}

impl Pass<'_> {
    pub fn is_refused(&self) -> bool {
        self.verdict.as_ref().is_some_and(ScheduleResult::is_refusal)
    }
}

impl Propagation {
    /// The Works are synced even if the rollout cannot be stored, so that scaling and failover go on.
    pub(crate) async fn sync_rollout_and_works(&self, id: &TemplateId, mut pass: Pass<'_>) -> Result<(), Error> {
        let staged = match pass.binding.filter(|_| !pass.is_blocked && self.config.binding) {
            Some(binding) => self.stage(id, &pass, binding).await,
            None => Ok(()),
        };
        pass.is_blocked |= staged.is_err() && self.lacks_rollout(id) && self.lookup.works.contains(id);
        let pins = self.pins(id, pass.template, pass.parents).await?;
        self.sync_works(id, pass, &pins).await.and(staged)
    }

    /// Writes to all clusters at once, so that a failure for one does not delay the others.
    async fn sync_works(&self, id: &TemplateId, pass: Pass<'_>, pins: &PinnedRevisions) -> Result<(), Error> {
        let started = Instant::now();
        // The search and the plan must see the same Works, or a restart could be allowed with no search made for it.
        let works = self.lookup.works.get(id);
        let search = self.search_for_copies(id, &pass, &works).await;
        let plan = || self.plan_works(id, &pass, pins, &works, &search);
        let plan = self.blocking_pool.run(&pass.template.reference.gvk(), plan).await;
        let WorkPlan { writes, removals, revivals, mut failures, fault, held, continues } = plan;
        tracing::debug!(
            write = ?writes.iter().map(Work::cluster).collect::<Vec<_>>(),
            remove = ?removals.iter().map(|work| work.cluster()).collect::<Vec<_>>(),
            hold = ?held.iter().map(|copy| (&copy.cluster_name, &copy.message)).collect::<Vec<_>>(),
            "planned the Works"
        );
        let (written, removed, revived) = tokio::join!(
            join_all(writes.iter().map(|work| self.write_work(id, work))),
            self.remove_works(&removals),
            try_join_all(
                revivals.iter().map(|work| self.hub.works.remove_finalizers(&work.metadata, &[keys::WORK_FINALIZER]))
            ),
        );
        let mut result = removed.and(revived.map(drop));
        for (work, outcome) in writes.iter().zip(written) {
            if let Err(error) = outcome {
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
            self.queue.add(id.clone(), Priority::Fresh);
        }
        self.record_works_event(pass.template, pass.binding, &writes, &failures);
        if let Some(binding) = pass.binding {
            let findings =
                ReconcileOutcome { verdict: pass.verdict, failures, fault: fault.clone(), held, has_stalled: false };
            self.remember(id, binding, findings);
        }
        result.and(fault.map_or(Ok(()), |fault| Err(Error::Blocked(fault))))
    }

    fn plan_works(
        &self,
        id: &TemplateId,
        pass: &Pass<'_>,
        pins: &PinnedRevisions,
        works: &[Arc<Work>],
        search: &Search,
    ) -> WorkPlan {
        if pass.binding.is_some() && !self.config.binding {
            return WorkPlan::default();
        }
        let mut needed_in = self.lookup.clusters_with_works_of(pass.parents);
        needed_in.extend(pass.binding.into_iter().flat_map(|binding| self.accompanied_in(id, binding, works)));
        let at = ObservedState {
            is_refused: pass.is_refused(),
            template: pass.template,
            works,
            fleet: &self.fleet(),
            now: Timestamp::now(),
        };
        let around = WorkInputs {
            binding: pass.binding,
            overrides: &self.lookup.overrides_for(id),
            needed_in: &needed_in,
            goes_everywhere: self.is_copied_everywhere(id),
            is_blocked: pass.is_blocked,
            pins,
        };
        match self.planner.recover(&at, &around, search, new_id) {
            Recovery::First(plan) => plan,
            Recovery::Waiting(held) => {
                let mut plan = self.planner.works(&at, &around, new_id);
                plan.held.retain(|copy| held.iter().all(|waiting| waiting.cluster_name != copy.cluster_name));
                plan.held.extend(held);
                plan
            }
        }
    }

    pub(crate) fn is_copied_everywhere(&self, id: &TemplateId) -> bool {
        let namespaces = &self.templates.namespaces;
        let namespace = namespaces.store.get(&Key::new(&id.namespace, &id.name));
        namespace.is_some_and(|found| namespaces.id_of(&found) == *id && self.goes_everywhere(namespaces, &found))
    }

    async fn write_work(&self, id: &TemplateId, work: &Work) -> Result<(), Error> {
        let (works, key) = (&self.hub.works, Key::of(&work.metadata));
        let (old, mut work) = (works.get(&key), work.clone());
        if let Some(old) = old.as_ref().filter(|old| self.must_be_replaced(&old.metadata)) {
            return works.delete(Delete::Unchanged(&old.metadata)).await;
        }
        if old.as_ref().is_some_and(|old| self.awaits_first_report(old)) {
            return Ok(());
        }
        let is_anothers = |other: &Arc<Work>| {
            convoy_work::render::template_of(other).is_none_or(|template| TemplateId::from(&template) != *id)
        };
        if work.metadata.uid.is_none() && old.as_ref().is_some_and(is_anothers) {
            return Err(Error::Blocked(format!("Work {key} belongs to another object; rename one of the two")));
        }
        self.hub.mark_as_own(&mut work.metadata);
        if old.is_none_or(|old| old.spec != work.spec) {
            self.hub.delivery_latency.start(&work);
        }
        let written = if work.metadata.uid.is_some() {
            // One empty entry ends field tracking for the Work, which no create can avoid.
            work.metadata.managed_fields = Some(vec![ManagedFieldsEntry::default()]);
            works.replace(&key, &work).await
        } else {
            works.create(&key, &work).await
        };
        written.map(drop).inspect_err(|_| self.hub.delivery_latency.call_off(&work))
    }

    pub(crate) async fn remove_works(&self, works: &[Arc<Work>]) -> Result<(), Error> {
        let present = works.iter().filter(|work| !work.metadata.is_terminating());
        join_all(present.map(|work| self.remove_work(work))).await.into_iter().collect()
    }

    /// The member's executor decides by what the deleted Work says, so the cause of the removal is stored first.
    async fn remove_work(&self, work: &Work) -> Result<(), Error> {
        let works = &self.hub.works;
        let terms = |work: &Work| (work.removal_cause(), work.spec.preserve_resources_on_deletion);
        if works.get(&Key::of(&work.metadata)).is_some_and(|stored| terms(&stored) != terms(work)) {
            let patch = json!({
                "metadata": {"annotations": {keys::REMOVAL_CAUSE: work.metadata.annotation(keys::REMOVAL_CAUSE)}},
                "spec": {"preserveResourcesOnDeletion": work.spec.preserve_resources_on_deletion},
            });
            works.patch(&work.metadata, patch).await?;
        }
        works.delete(Delete::SameObject(&work.metadata)).await
    }

    pub(crate) fn is_ready(&self, cluster: &str) -> bool {
        self.hub.clusters.get(&Key::new("", cluster)).is_some_and(|cluster| cluster.is_ready())
    }

    pub(crate) fn remember(&self, id: &TemplateId, binding: &ResourceBinding, mut findings: ReconcileOutcome) {
        findings.has_stalled = self.has_stalled(id, &findings.held);
        self.record_stall_event(binding, &findings);
        count_moves(self.last_reconciles.get(id).as_deref().map(|earlier| &earlier.findings), Some(&findings));
        self.waiting
            .set(id, findings.verdict.as_ref().is_some_and(ScheduleResult::is_refusal).then(|| priority_of(binding)));
        let examined = LastReconcile {
            binding_uid: binding.metadata.uid().to_owned(),
            generation: binding.metadata.generation(),
            findings,
            held_since: self.last_reconciles.get(id).and_then(|earlier| earlier.held_since),
        };
        self.last_reconciles.insert(id.clone(), examined);
        self.enqueue_status(id.clone());
    }

    pub(crate) fn forget_binding(&self, id: &TemplateId) {
        if let Some((_, earlier)) = self.last_reconciles.remove(id) {
            count_moves(Some(&earlier.findings), None);
            self.eviction_limiter.leave(id);
        }
        self.waiting.set(id, None);
        if self.assumptions.end(id, |_| true) {
            self.retry_unplaced();
        }
    }
}
