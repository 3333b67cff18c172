//! Which objects of a watched kind are cached. One dependency on a Secret must not cost the memory of all Secrets.

use convoy_api::{
    GroupVersionKind, LabelSelector, Metadata, ObjectMeta, PropagationPolicy, ResourceBinding, TemplateId,
};
use convoy_policy::{Claim, dependencies_of};
use convoy_runtime::{Cause, Change, Key, ListFilter};

use crate::Propagation;
use crate::lookup::{dependency_pattern, selector_pattern};
use crate::scheduler::priority_classes;

impl Propagation {
    pub(crate) fn is_wanted(&self, kind: &GroupVersionKind, meta: &ObjectMeta) -> bool {
        let id = TemplateId::new(&kind.api_version, &kind.kind, meta.namespace(), meta.name());
        Claim::on(meta).is_some()
            || !self.planner.candidates(&id, meta, &self.lookup.policies_for(&id), |_| true).is_empty()
            || !self.lookup.parents_of(&id, meta.labels()).is_empty()
            || self.binding_of(&id).is_some()
            || *kind == priority_classes()
    }

    pub(crate) fn backfill_selected(&self, change: &Change<'_, PropagationPolicy>) {
        let Some(policy) = change.new else { return };
        let earlier = change.old.map_or(&[][..], |old| &old.spec.resource_selectors);
        for selector in policy.spec.resource_selectors.iter().filter(|selector| !earlier.contains(selector)) {
            self.backfill(&selector_pattern(&policy.metadata, selector), selector.label_selector.as_ref());
        }
    }

    pub(crate) fn backfill_bound(&self, change: &Change<'_, ResourceBinding>) {
        let Some(binding) = change.new else { return };
        let earlier = change.old.map(|old| dependencies_of(old)).unwrap_or_default();
        for needed in dependencies_of(binding).iter().filter(|needed| !earlier.contains(needed)) {
            self.backfill(&dependency_pattern(needed), needed.label_selector.as_ref());
        }
        if change.old.is_none() && change.cause == Cause::Watch {
            self.backfill(&TemplateId::from(&binding.spec.resource), None);
        }
    }

    /// The labels only narrow what is read, and a name overrules them.
    fn backfill(&self, pattern: &TemplateId, selector: Option<&LabelSelector>) {
        let labels = selector.filter(|_| pattern.name.is_empty()).map(|it| it.match_labels.clone()).unwrap_or_default();
        let sought = ListFilter { key: Key::new(&pattern.namespace, &pattern.name), labels };
        self.templates
            .all()
            .iter()
            .filter(|kind| kind.is(pattern))
            .for_each(|kind| kind.store.backfill(sought.clone()));
    }
}
