//! Reconciles one template. It writes the claim here, then the binding in [`crate::bindings`], then the rollout and the
//! Works in [`crate::works`].
//!
//! The process may die between any two writes. Each step is planned from stored objects, so the next reconcile resumes
//! where this one stopped.

use std::sync::Arc;
use std::time::Instant;

use convoy_api::{Labels, Metadata, ObjectMeta, ResourceBinding, TemplateId};
use convoy_planner::{Claimed, ReconcileOutcome, Template, abandoned_works};
use convoy_policy::{Claim, controller_of};
use convoy_runtime::{Error, Key, ReconcileError, Regarding, Unstructured};
use serde_json::{Value, json};

use crate::bindings::Stored;
use crate::lookup::binding_key;
use crate::templates::Kind;
use crate::works::Pass;
use crate::{Propagation, metrics};

pub(crate) fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

impl Propagation {
    pub(crate) async fn reconcile(self: Arc<Self>, id: TemplateId) -> Result<(), ReconcileError> {
        let result = self.reconcile_template(id.clone()).await;
        self.waiting.has_tried(&id);
        // A failed prune must be retried even if the template waits for an edit.
        self.prune_snapshots(&id).await?;
        result
    }

    async fn reconcile_template(&self, id: TemplateId) -> Result<(), ReconcileError> {
        let (binding, key) = (self.binding_of(&id), Key::new(&id.namespace, &id.name));
        if self.hub.bindings.unreadable(&binding_key(&id)).is_some() {
            return Ok(());
        }
        match &binding {
            Some(binding) if self.must_be_replaced(&binding.metadata) => {
                return Ok(self.drop_restored(binding).await?);
            }
            Some(binding) if binding.metadata.is_terminating() => {
                return Ok(self.finish_deletion(&id, binding).await?);
            }
            Some(_) => {}
            None => self.forget_binding(&id),
        }
        let preferred = binding.as_ref().map(|binding| binding.spec.resource.gvk());
        let kind =
            self.templates.loaded_for(&id, preferred.as_ref()).filter(|kind| kind.store.unreadable(&key).is_none());
        let Some(kind) = kind else { return Ok(self.leave_departing_clusters(&id, binding).await?) };
        let document = kind.store.get(&key);
        let owner = binding.as_ref().and_then(|binding| controller_of(&binding.metadata));
        match document.filter(|document| owner.is_none_or(|owner| owner.uid == document.meta.uid())) {
            None => Ok(self.collect_garbage(&id, &kind, binding).await?),
            Some(document) if document.meta.is_terminating() || self.has_unreadable_holder(&document.meta) => {
                Ok(self.leave_departing_clusters(&id, binding).await?)
            }
            Some(document) => Box::pin(self.propagate_template(&id, kind, document, binding)).await,
        }
    }

    fn has_unreadable_holder(&self, template: &ObjectMeta) -> bool {
        Claim::on(template)
            .is_some_and(|claim| self.hub.policies.unreadable(&Key::new(&claim.namespace, &claim.name)).is_some())
    }

    async fn propagate_template(
        &self,
        id: &TemplateId,
        mut kind: Arc<Kind>,
        mut document: Arc<Unstructured>,
        binding: Option<Arc<ResourceBinding>>,
    ) -> Result<(), ReconcileError> {
        let was_claimed = binding.is_none() && Claim::on(&document.meta).is_some();
        let mut claimed = self.claim(id, &document, binding.as_deref());
        if let Some(holder) = claimed.holder.as_ref().filter(|holder| holder.selection.kind != kind.name) {
            // The template is propagated in the version that its policy names. If that version's cache is not loaded
            // yet, its events will enqueue the template again.
            let Some(selected) = self.templates.loaded(&holder.selection.kind) else { return Ok(()) };
            let Some(converted) = selected.store.get(&Key::of(&document.meta)) else { return Ok(()) };
            (kind, document) = (selected, converted);
            claimed = self.claim(id, &document, binding.as_deref());
        }
        let regarding = Regarding::new(kind.store.resource(""), &document.meta);
        let parents = self.lookup.parents_of(id, document.meta.labels());
        if claimed.marked != document.meta {
            let marks = json!({
                "labels": changes(document.meta.labels(), claimed.marked.labels()),
                "annotations": changes(document.meta.annotations(), claimed.marked.annotations()),
            });
            let written = kind.store.patch(&document.meta, json!({"metadata": marks})).await;
            document = written
                .inspect_err(|error| self.report_blocked(id, &regarding, &claimed, "ApplyPolicyFailed", error))?;
            tracing::debug!(policy = claimed.claim().map(tracing::field::display), "updated the template's claim");
            self.record_claim_event(&regarding, &claimed);
        }
        let goes_everywhere = self.goes_everywhere(&kind, &document);
        if claimed.holder.is_none() && binding.is_none() && parents.is_empty() && !goes_everywhere {
            tracing::debug!("no policy selects the template, and no workload needs it");
            self.note_waiting(id, &regarding, &claimed);
            let abandoned = abandoned_works(&self.lookup.works.get(id), &self.fleet(), false);
            return Ok(self.remove_works(&abandoned).await?);
        }

        // A claim raises a Deployment's generation, so everything below is made from the answer to it.
        let template = Template::new(&kind.name, &document.meta, &document.content_hash, document.value());
        let bind = || self.planner.bind(&template, &claimed, &parents, binding.as_deref(), new_id);
        let bound = match self.blocking_pool.run(&kind.name, bind).await {
            Ok(bound) => bound,
            Err(cause) => {
                let error = Error::blocked(&cause);
                self.report_blocked(id, &regarding, &claimed, "GetReplicasFailed", &error);
                self.record_fault(id, &template, binding, &error).await?;
                return Err(if cause.needs_edit() { ReconcileError::terminal(cause) } else { error.into() });
            }
        };
        let (binding, verdict, is_withheld) = match bound {
            Some(mut bound) => {
                self.keep_earlier_dependencies(id, &template, &mut bound.binding).await?;
                let started = Instant::now();
                let stored = self.sync_binding(id, &template, &claimed, bound, binding).await;
                metrics::applied(started, &stored);
                let Stored { binding, verdict, is_withheld } = stored
                    .inspect_err(|error| self.report_blocked(id, &regarding, &claimed, "ApplyPolicyFailed", error))?;
                (Some(binding), verdict, is_withheld)
            }
            None => (None, None, false),
        };
        self.note_waiting(id, &regarding, &claimed);
        let is_blocked = claimed.is_blocked() || is_withheld;
        let binding = binding.as_deref();
        let pass = Pass { template: &template, binding, verdict, parents: &parents, is_blocked, was_claimed };
        Ok(self.sync_rollout_and_works(id, pass).await?)
    }

    /// Reports in the binding's status that the template cannot be interpreted. The Works stay as they are.
    async fn record_fault(
        &self,
        id: &TemplateId,
        template: &Template,
        binding: Option<Arc<ResourceBinding>>,
        fault: &Error,
    ) -> Result<(), Error> {
        let binding = match binding {
            Some(binding) => binding,
            None => self.hub.bindings.create(&binding_key(id), &template.empty_binding(&new_id())).await?,
        };
        let (verdict, held) =
            (self.last_schedule_result(id, &binding), binding.status.iter().flat_map(|it| it.held_copies.clone()));
        let findings = ReconcileOutcome {
            verdict,
            fault: Some(fault.to_string()),
            held: held.collect(),
            ..ReconcileOutcome::default()
        };
        self.remember(id, &binding, findings);
        self.leave_departing_clusters(id, Some(binding)).await
    }

    fn claim(&self, id: &TemplateId, template: &Unstructured, binding: Option<&ResourceBinding>) -> Claimed {
        let (started, policies) = (Instant::now(), self.lookup.policies_for(id));
        let candidates = self.planner.candidates(id, &template.meta, &policies, |kind| self.templates.serves(kind));
        let find_override = |namespace: &str, name: &str| self.hub.overrides.get(&Key::new(namespace, name));
        let claimed = self.planner.claim(&template.meta, &template.content_hash, &candidates, binding, find_override);
        metrics::matched(started);
        claimed
    }

    pub(crate) fn goes_everywhere(&self, kind: &Kind, template: &Unstructured) -> bool {
        self.config.namespace
            && kind.name == self.templates.namespaces.name
            && self.planner.scope.copies_namespace(&template.meta)
    }

    /// Removes departing clusters from a binding whose template cannot be read or interpreted. Without this, one bad
    /// template would keep a cluster from ever being unjoined.
    pub(crate) async fn leave_departing_clusters(
        &self,
        id: &TemplateId,
        binding: Option<Arc<ResourceBinding>>,
    ) -> Result<(), Error> {
        let Some(old) = binding else { return Ok(()) };
        let mut binding = (*old).clone();
        convoy_planner::leave_departing(&mut binding, &self.fleet());
        if binding.spec != old.spec {
            self.hub.bindings.replace(&binding_key(id), &binding).await?;
        }
        Ok(())
    }
}

/// A merge patch from one map to another.
fn changes(old: &Labels, new: &Labels) -> Value {
    let changed = old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key));
    changed.map(|key| (key.clone(), json!(new.get(key)))).collect()
}
