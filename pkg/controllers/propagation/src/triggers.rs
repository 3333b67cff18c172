//! Turns each change in the cache into the keys that it affects.

use std::sync::Arc;
use std::time::Duration;

use convoy_api::{LabelSelector, Metadata, OverridePolicy, PropagationPolicy, ResourceBinding, TemplateId, Work};
use convoy_policy::{Claim, dependencies_of};
use convoy_runtime::{Cached, Cause, Change, Key, Priority, Regarding, Store, Unstructured};

use crate::Propagation;
use crate::lookup::{
    dependency_pattern, groups_of, kinds_of_binding, kinds_of_policy, override_patterns, selector_pattern,
};
use crate::scheduler::priority_classes;
use crate::templates::Kind;

/// The Works of one binding report within moments of each other.
const STATUS_DELAY: Duration = Duration::from_millis(50);

impl Propagation {
    pub(crate) fn subscribe(&self) {
        self.on(&self.hub.policies, Self::policy_changed);
        self.on(&self.hub.overrides, Self::override_changed);
        self.on(&self.hub.bindings, Self::binding_changed);
        self.on(&self.hub.works, Self::work_changed);
        self.on(&self.hub.clusters, Self::cluster_changed);
        self.on(&self.rollouts.policies, Self::rollout_policy_changed);
        self.on(&self.rollouts.records, Self::rollout_changed);
        self.on(&self.rollouts.snapshots.store, Self::snapshot_changed);
        self.subscribe_to_templates(&self.templates.namespaces);
    }

    pub(crate) fn subscribe_to_templates(&self, kind: &Kind) {
        let resource = kind.store.resource("").clone();
        self.on(&kind.store, move |this, change| {
            if let Some(unreadable) = change.unreadable {
                let message =
                    format!("Convoy cannot read this object, and does not propagate it: {}", unreadable.error);
                this.recorder.warning(&Regarding::new(&resource, &unreadable.meta), "Unreadable", message);
            }
            this.template_changed(
                TemplateId::new(&resource.api_version, &resource.kind, &change.key.namespace, &change.key.name),
                change,
            );
        });
    }

    fn on<T: Cached>(&self, store: &Store<T>, handler: impl Fn(&Self, &Change<'_, T>) + Send + Sync + 'static) {
        let this = self.this.clone();
        store.on_change(move |change| {
            if let Some(this) = this.upgrade() {
                handler(&this, change);
            }
        });
    }

    pub(crate) fn enqueue_status(&self, id: TemplateId) {
        self.statuses.add_after(id, Priority::Status, STATUS_DELAY);
    }

    fn template_changed(&self, id: TemplateId, change: &Change<'_, Unstructured>) {
        if !change.differs(Unstructured::same_apart_from_status) {
            if change.cause != Cause::OwnWrite && self.last_reconciles.contains_key(&id) {
                self.enqueue_status(id);
            }
            return;
        }
        if change.differs(|old, new| {
            old.meta.labels == new.meta.labels && old.meta.is_terminating() == new.meta.is_terminating()
        }) {
            let policies = self.lookup.policies_for(&id);
            for template in change.sides() {
                let selecting = self.planner.candidates(&id, &template.meta, &policies, |_| true);
                for it in &selecting {
                    self.enqueue_policy(Key::of(&it.policy.metadata));
                }
                self.enqueue_claiming_policy(&template.meta);
            }
        }
        if change.cause == Cause::Watch && id.kind == priority_classes().kind {
            let names_it = |policy: &Arc<PropagationPolicy>| {
                policy.spec.schedule_priority.as_ref().is_some_and(|class| class.priority_class_name == id.name)
            };
            for policy in self.hub.policies.all().into_iter().filter(names_it) {
                self.enqueue_selected_by(&policy);
            }
        }
        if change.cause != Cause::OwnWrite {
            self.queue.add(id, change.priority(Priority::Fresh));
        }
    }

    fn policy_changed(&self, change: &Change<'_, PropagationPolicy>) {
        self.backfill_selected(change);
        let stage = |policy: &PropagationPolicy| {
            (Claim::by(policy), policy.metadata.generation, policy.metadata.is_terminating())
        };
        if change.cause != Cause::OwnWrite {
            self.enqueue_policy(change.key.clone());
        }
        if change.cause != Cause::InitialList && change.differs(|old, new| stage(old) == stage(new)) {
            self.templates.want(&change.new.map(|policy| kinds_of_policy(policy)).unwrap_or_default());
            for policy in change.sides() {
                self.enqueue_selected_by(policy);
            }
        }
    }

    fn enqueue_selected_by(&self, policy: &PropagationPolicy) {
        for selector in &policy.spec.resource_selectors {
            self.enqueue_covered_by(&selector_pattern(&policy.metadata, selector), selector.label_selector.as_ref());
        }
    }

    pub(crate) fn enqueue_covered_by(&self, pattern: &TemplateId, labels: Option<&LabelSelector>) {
        for (id, _) in self.templates.covered_by(pattern, labels) {
            self.queue.add(id, Priority::Fresh);
        }
    }

    fn override_changed(&self, change: &Change<'_, OverridePolicy>) {
        if change.cause == Cause::InitialList || !change.differs(|old, new| old.spec == new.spec) {
            return;
        }
        let patterns = change.sides().flat_map(|policy| override_patterns(policy));
        for (id, _) in patterns.flat_map(|pattern| self.templates.covered_by(&pattern, None)) {
            // One with no Work yet may be waiting for this very edit to render.
            if self.lookup.works.contains(&id) || self.last_reconciles.contains_key(&id) || id.kind == "Namespace" {
                self.queue.add(id, Priority::Fresh);
            }
        }
        for policy in self.hub.policies.all() {
            if policy.metadata.namespace() == change.key.namespace
                && policy.spec.dependent_overrides.contains(&change.key.name)
            {
                self.enqueue_selected_by(&policy);
            }
        }
    }

    fn binding_changed(&self, change: &Change<'_, ResourceBinding>) {
        let same_request = |old: &ResourceBinding, new: &ResourceBinding| {
            let (old, new) = (&old.metadata, &new.metadata);
            (&old.uid, old.generation, &old.labels, &old.annotations, old.is_terminating())
                == (&new.uid, new.generation, &new.labels, &new.annotations, new.is_terminating())
        };
        let is_edit = change.differs(same_request);
        if is_edit {
            self.backfill_bound(change);
        }
        for binding in change.sides() {
            let id = TemplateId::from(&binding.spec.resource);
            self.enqueue_claiming_policy(&binding.metadata);
            if is_edit && (change.cause != Cause::OwnWrite || binding.metadata.is_terminating()) {
                self.queue.add(id, change.priority(Priority::Fresh));
            } else if change.cause != Cause::OwnWrite {
                self.enqueue_status(id);
            }
            if is_edit && change.cause != Cause::InitialList {
                self.templates.want(&kinds_of_binding(binding));
                self.enqueue_dependencies_of(binding);
            }
        }
        if let Some(old) = change.old.filter(|_| change.differs(same_company)) {
            let works = self.lookup.works.get(&TemplateId::from(&old.spec.resource));
            let origins = old.move_record().map(|record| record.from).unwrap_or_default();
            for cluster in works.iter().map(|work| work.cluster()).chain(origins.iter().map(|it| it.name.as_str())) {
                self.release_companions(old, cluster);
            }
        }
        // A peer that has moved or gone may have been what kept another workload out.
        if change.old.is_some_and(|old| !groups_of(old).is_empty()) && change.differs(|old, new| old.spec == new.spec) {
            self.retry_unplaced();
        }
    }

    fn enqueue_dependencies_of(&self, parent: &ResourceBinding) {
        for needed in dependencies_of(parent) {
            self.enqueue_covered_by(&dependency_pattern(&needed), needed.label_selector.as_ref());
        }
    }

    fn work_changed(&self, change: &Change<'_, Work>) {
        let Some(template) = change.sides().find_map(|work| convoy_work::render::template_of(work)) else { return };
        let id = TemplateId::from(&template);
        let same_request = |old: &Work, new: &Work| {
            let (old, new) = (&old.metadata, &new.metadata);
            (&old.uid, old.generation, &old.labels, &old.annotations)
                == (&new.uid, new.generation, &new.labels, &new.annotations)
        };
        if change.cause != Cause::OwnWrite && change.differs(same_request) {
            self.queue.add(id.clone(), change.priority(Priority::Fresh));
        } else if let (Some(old), Some(new)) = (change.old, change.new)
            && old.status != new.status
            && self.awaits_status_of(&id, new)
        {
            self.queue.add(id.clone(), Priority::Status);
        }
        if let (Some(gone), None, Some(binding)) = (change.old, change.new, self.binding_of(&id)) {
            self.enqueue_dependencies_of(&binding);
            self.release_companions(&binding, gone.cluster());
        }
        // A claim that exists elsewhere waits for its workload's Work before it follows.
        if let (None, Some(binding)) = (change.old, self.binding_of(&id).filter(|_| change.cause != Cause::InitialList))
        {
            for claim in dependencies_of(&binding).iter().filter(|needed| needed.kind == convoy_storage::CLAIM.1) {
                self.enqueue_covered_by(&dependency_pattern(claim), claim.label_selector.as_ref());
            }
        }
        if change.cause != Cause::InitialList {
            self.enqueue_rollouts_of(&id);
        }
        self.enqueue_status(id);
    }
}

fn same_company(old: &ResourceBinding, new: &ResourceBinding) -> bool {
    let [old_move, new_move] = [old, new].map(|binding| binding.metadata.annotation(convoy_api::keys::MOVE_RECORD));
    old.metadata.labels == new.metadata.labels
        && old.spec.is_workload() == new.spec.is_workload()
        && old_move == new_move
}
