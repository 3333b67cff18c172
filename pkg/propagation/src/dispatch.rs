//! Writes and removes the Works of one template.

use std::sync::{Arc, LazyLock};
use std::time::Instant;

use convoy_api::{Metadata, ResourceBinding, TemplateId, Work, keys, names};
use convoy_plan::{Findings, Surroundings, Template, Verdict, WorkPlan};
use convoy_runtime::{Delete, Error, Key, metrics};
use futures::future::join_all;
use prometheus::HistogramVec;

use crate::deliver::new_id;
use crate::scheduler::priority_of;
use crate::{Examined, Propagation};

static SYNC_SECONDS: LazyLock<HistogramVec> = LazyLock::new(|| {
    metrics::histogram("binding_sync_work_duration_seconds", "Time to write a template's Works", &["result"])
});

impl Propagation {
    /// One cluster's failure holds up no other. With no `template`, Works are only removed.
    pub(crate) async fn dispatch(
        &self,
        id: &TemplateId,
        template: Option<&Template>,
        binding: Option<&ResourceBinding>,
        verdict: Option<Verdict>,
        parents: &[Arc<ResourceBinding>],
    ) -> Result<(), Error> {
        let started = Instant::now();
        let kind = template.map(|template| template.reference.kind_name()).unwrap_or_default();
        let plan = self.offload.decide(&kind, || self.plan_works(id, template, binding, parents)).await;
        let WorkPlan { writes, removals, mut failures, fault } = plan;
        let (written, mut result) =
            tokio::join!(join_all(writes.iter().map(|work| self.write_work(id, work))), self.remove_works(&removals));
        for (work, outcome) in writes.iter().zip(written) {
            if let Err(error) = outcome {
                let cluster = names::cluster_of(work.metadata.namespace()).unwrap_or_default();
                failures.extend((!error.is_stale()).then(|| (cluster.to_owned(), error.to_string())));
                result = Err(error);
            }
        }
        if !writes.is_empty() {
            SYNC_SECONDS.with_label_values(&[metrics::outcome(&result)]).observe(started.elapsed().as_secs_f64());
        }
        if let Some(template) = template {
            self.announce_works(template, binding, &writes, &failures);
        }
        if let Some(binding) = binding {
            self.remember(id, binding, Findings { verdict, failures, fault: fault.clone() });
        }
        result.and(fault.map_or(Ok(()), |fault| Err(Error::Blocked(fault))))
    }

    fn plan_works(
        &self,
        id: &TemplateId,
        template: Option<&Template>,
        binding: Option<&ResourceBinding>,
        parents: &[Arc<ResourceBinding>],
    ) -> WorkPlan {
        if binding.is_some() && !self.parts.binding {
            return WorkPlan::default();
        }
        let namespaces = &self.templates.namespaces;
        let namespace =
            namespaces.store.get(&Key::new(&id.namespace, &id.name)).filter(|found| namespaces.id_of(found) == *id);
        let around = Surroundings {
            binding,
            existing: &self.lookup.works.get(id),
            fleet: &self.fleet(),
            overrides: &self.lookup.overrides_for(id),
            parents_run_in: &self.lookup.clusters_with_works_of(parents),
            goes_everywhere: namespace.is_some_and(|namespace| self.goes_everywhere(namespaces, &namespace)),
        };
        self.planner.works(template, &around, new_id)
    }

    async fn write_work(&self, id: &TemplateId, work: &Work) -> Result<(), Error> {
        let (works, key) = (&self.hub.works, Key::of(&work.metadata));
        if work.metadata.uid.is_some() {
            return works.replace(&key, work).await.map(drop);
        }
        let is_anothers = |other: Arc<Work>| {
            convoy_render::template_of(&other).is_none_or(|template| TemplateId::from(&template) != *id)
        };
        if works.get(&key).is_some_and(is_anothers) {
            return Err(Error::Blocked(format!("Work {key} belongs to another object; rename one of the two")));
        }
        works.create(&key, work).await.map(drop)
    }

    pub(crate) async fn remove_works(&self, works: &[Arc<Work>]) -> Result<(), Error> {
        let present = works.iter().filter(|work| !work.metadata.is_terminating());
        join_all(present.map(|work| self.hub.works.delete(Delete::SameObject(&work.metadata))))
            .await
            .into_iter()
            .collect()
    }

    /// The binding waits for its Works in Ready clusters. The others go when their cluster returns.
    pub(crate) async fn finish_deletion(&self, id: &TemplateId, binding: &ResourceBinding) -> Result<(), Error> {
        let plan = self.plan_works(id, None, Some(binding), &[]);
        self.remove_works(&plan.removals).await?;
        let is_awaited = |work: &Arc<Work>| {
            work.metadata.is_terminating()
                && names::cluster_of(work.metadata.namespace()).is_some_and(|name| self.is_ready(name))
        };
        if self.lookup.works.get(id).iter().any(is_awaited) {
            return Ok(());
        }
        let finalizers = [keys::of_binding(&id.namespace).finalizer, keys::DEPENDENCIES_FINALIZER];
        self.hub.bindings.remove_finalizers(&binding.metadata, &finalizers).await
    }

    pub(crate) fn is_ready(&self, cluster: &str) -> bool {
        self.hub.clusters.get(&Key::new("", cluster)).is_some_and(|cluster| cluster.is_ready())
    }

    pub(crate) fn remember(&self, id: &TemplateId, binding: &ResourceBinding, findings: Findings) {
        self.waiting.set(id, matches!(findings.verdict, Some(Verdict::Refused { .. })).then(|| priority_of(binding)));
        let examined = Examined {
            binding_uid: binding.metadata.uid().to_owned(),
            generation: binding.metadata.generation(),
            findings,
            held_since: self.examined.get(id).and_then(|earlier| earlier.held_since),
        };
        self.examined.insert(id.clone(), examined);
        self.status_soon(id.clone());
    }

    pub(crate) fn forget_binding(&self, id: &TemplateId) {
        self.examined.remove(id);
        self.waiting.set(id, None);
        if self.assumptions.end(id, |_| true) {
            self.retry_unplaced();
        }
    }
}
