//! One pass over a template: its claim, then its binding, already scheduled. [`crate::dispatch`] does its rollout and its Works.
//!
//! The process may die between any two writes. Each step is planned from stored objects, so the next pass resumes.

use std::sync::Arc;
use std::time::Instant;

use convoy_api::{Labels, Metadata, ObjectMeta, ResourceBinding, TemplateId};
use convoy_planner::{Bound, Claimed, ReconcileOutcome, ScheduleResult, Template, abandoned_works};
use convoy_policy::{Claim, controller_of};
use convoy_runtime::{Error, Key, Regarding, Unstructured};
use serde_json::{Value, json};

use crate::dispatch::Pass;
use crate::lookup::binding_key;
use crate::templates::Kind;
use crate::{Propagation, measures};

pub(crate) fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

struct Stored {
    binding: Arc<ResourceBinding>,
    verdict: Option<ScheduleResult>,
    /// A quota keeps the template's edits from the members.
    is_withheld: bool,
}

impl Propagation {
    pub(crate) async fn deliver(self: Arc<Self>, id: TemplateId) -> Result<(), Error> {
        let result = self.examine(id.clone()).await;
        self.waiting.has_tried(&id);
        result.and(self.prune_snapshots(&id).await)
    }

    async fn examine(&self, id: TemplateId) -> Result<(), Error> {
        let (binding, key) = (self.binding_of(&id), Key::new(&id.namespace, &id.name));
        if self.hub.bindings.unreadable(&binding_key(&id)).is_some() {
            return Ok(());
        }
        match &binding {
            Some(binding) if self.must_be_replaced(&binding.metadata) => return self.drop_restored(binding).await,
            Some(binding) if binding.metadata.is_terminating() => return self.finish_deletion(&id, binding).await,
            Some(_) => {}
            None => self.forget_binding(&id),
        }
        let preferred = binding.as_ref().map(|binding| binding.spec.resource.gvk());
        let kind =
            self.templates.loaded_for(&id, preferred.as_ref()).filter(|kind| kind.store.unreadable(&key).is_none());
        let Some(kind) = kind else { return self.leave_departing_clusters(&id, binding).await };
        let document = kind.store.get(&key);
        let owner = binding.as_ref().and_then(|binding| controller_of(&binding.metadata));
        match document.filter(|document| owner.is_none_or(|owner| owner.uid == document.meta.uid())) {
            None => self.collect_garbage(&id, &kind, binding).await,
            Some(document) if document.meta.is_terminating() || self.has_unreadable_holder(&document.meta) => {
                self.leave_departing_clusters(&id, binding).await
            }
            Some(document) => Box::pin(self.propagate(&id, kind, document, binding)).await,
        }
    }

    fn has_unreadable_holder(&self, template: &ObjectMeta) -> bool {
        Claim::on(template)
            .is_some_and(|claim| self.hub.policies.unreadable(&Key::new(&claim.namespace, &claim.name)).is_some())
    }

    async fn propagate(
        &self,
        id: &TemplateId,
        mut kind: Arc<Kind>,
        mut document: Arc<Unstructured>,
        binding: Option<Arc<ResourceBinding>>,
    ) -> Result<(), Error> {
        let was_claimed = binding.is_none() && Claim::on(&document.meta).is_some();
        let mut claimed = self.claim(id, &document, binding.as_deref());
        if let Some(holder) = claimed.holder.as_ref().filter(|holder| holder.selection.kind != kind.name) {
            // The template is propagated in the version that its policy names. That cache's events come back here.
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
            document =
                written.inspect_err(|error| self.blocked(id, &regarding, &claimed, "ApplyPolicyFailed", error))?;
            self.record_claim_event(&regarding, &claimed);
        }
        let goes_everywhere = self.goes_everywhere(&kind, &document);
        if claimed.holder.is_none() && binding.is_none() && parents.is_empty() && !goes_everywhere {
            self.note_waiting(id, &regarding, &claimed);
            return self.remove_works(&abandoned_works(&self.lookup.works.get(id), &self.fleet(), false)).await;
        }

        // A claim raises a Deployment's generation, so everything below is made from the answer to it.
        let template = Template::new(&kind.name, &document.meta, &document.content_hash, document.value());
        let bind = || self.planner.bind(&template, &claimed, &parents, binding.as_deref(), new_id);
        let bound = self.blocking_pool.run(&kind.name, bind).await.map_err(Error::blocked);
        if let Err(error) = &bound {
            self.blocked(id, &regarding, &claimed, "GetReplicasFailed", error);
            self.record_fault(id, &template, binding.clone(), error).await?;
        }
        let (binding, verdict, is_withheld) = match bound? {
            Some(mut bound) => {
                let ranked = self.planner.prioritize(&claimed, &mut bound.binding, |name| self.priority_class(name));
                ranked
                    .map_err(Error::Blocked)
                    .inspect_err(|error| self.blocked(id, &regarding, &claimed, "ApplyPolicyFailed", error))?;
                self.keep_earlier_dependencies(id, &template, &mut bound.binding).await?;
                let news = self.update_evictions(id, &template, &mut bound.binding);
                let started = Instant::now();
                let stored = self.store_binding(id, &template, bound, binding).await;
                measures::applied(started, &stored);
                let Stored { binding, verdict, is_withheld } =
                    stored.inspect_err(|error| self.blocked(id, &regarding, &claimed, "ApplyPolicyFailed", error))?;
                for (reason, message) in news {
                    self.recorder.normal(&self.regarding(&binding), reason, &message);
                    self.recorder.normal(&regarding, reason, message);
                }
                (Some(binding), verdict, is_withheld)
            }
            None => (None, None, false),
        };
        self.note_waiting(id, &regarding, &claimed);
        let is_blocked = claimed.is_blocked() || is_withheld;
        let binding = binding.as_deref();
        self.send(id, Pass { template: &template, binding, verdict, parents: &parents, is_blocked, was_claimed }).await
    }

    /// The binding and its Works stay as they are, and its status says why.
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
            (self.last_verdict(id, &binding), binding.status.iter().flat_map(|it| it.held_copies.clone()));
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
        measures::matched(started);
        claimed
    }

    pub(crate) fn goes_everywhere(&self, kind: &Kind, template: &Unstructured) -> bool {
        self.parts.namespace
            && kind.name == self.templates.namespaces.name
            && self.planner.scope.copies_namespace(&template.meta)
    }

    async fn store_binding(
        &self,
        id: &TemplateId,
        template: &Template,
        Bound { mut binding, disagreements }: Bound,
        existing: Option<Arc<ResourceBinding>>,
    ) -> Result<Stored, Error> {
        let (key, regarding) = (Key::of(&binding.metadata), &Regarding(template.reference.clone()));
        if let (None, Some(other)) = (&existing, self.hub.bindings.get(&key).filter(|_| self.binding_of(id).is_none()))
        {
            let other = &other.spec.resource;
            return Err(Error::Blocked(format!(
                "binding {key} belongs to {} {}; rename one of the two",
                other.gvk(),
                other.name
            )));
        }
        self.hub.mark_as_own(&mut binding.metadata);
        let uid = binding.spec.resource.uid.clone();
        if existing.is_none()
            && let Some(earlier) = self.planner.resume_from(&mut binding, &self.lookup.works.get(id))
        {
            binding.spec.resource.uid = earlier;
        }
        let unscheduled = self.before_scheduling(&id.namespace, &binding);
        let (verdict, _turn) = self.schedule(id, &mut binding).await;
        let charge = self.charge(&id.namespace, existing.as_deref(), unscheduled, &mut binding).await;
        let mut verdict = charge.refusal.or(verdict);
        binding.spec.resource.uid = uid;
        let failed_move =
            self.track_move(id, template, &mut binding, verdict.as_ref().is_some_and(ScheduleResult::is_refusal));
        let written = match &existing {
            Some(old) if old.metadata == binding.metadata && old.spec == binding.spec => Ok(old.clone()),
            Some(_) => self.hub.bindings.replace(&key, &binding).await,
            None => self.hub.bindings.create(&key, &binding).await,
        };
        // A write whose answer was lost may have been stored, and must be counted before the next in the namespace.
        if charge.account.is_some() && written.as_ref().is_err_and(|error| !error.is_stale()) {
            self.hub.bindings.refresh(&key).await?;
        }
        let mut stored = written?;
        // A queueing webhook suspends bindings as they are created, and this one came with its clusters.
        if let Some(binding) = convoy_planner::unscheduled_if_suspended(&stored).filter(|_| existing.is_none()) {
            (stored, verdict) = (self.hub.bindings.replace(&key, &binding).await?, None);
        }
        let old = existing.as_ref().map(|old| &old.spec);
        if self.planner.scheduling.overcommit_protection && old.is_none_or(|old| old.clusters != stored.spec.clusters) {
            self.assumptions.record(id, old, &stored.spec, Instant::now());
        }
        let failback = self.planner.next_failback(&stored, &self.fleet(), jiff::Timestamp::now());
        failback.into_iter().for_each(|time| self.requeue_at(id, time));
        if let Some(message) = failed_move {
            self.recorder.warning(regarding, "MoveFailed", message);
        }
        self.record_binding_event(regarding, existing.as_deref(), &stored, verdict.as_ref(), &disagreements);
        if let Some(ScheduleResult::Unschedulable { message, .. }) = verdict.as_ref().filter(|_| charge.withholds_edits)
        {
            self.recorder.warning(regarding, "ApplyPolicyFailed", message);
        }
        Ok(Stored { binding: stored, verdict, is_withheld: charge.withholds_edits })
    }

    /// All that is done for a binding whose template cannot be followed: a departing cluster must not wait for it.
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
