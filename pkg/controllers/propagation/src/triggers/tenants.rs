//! Enqueues the templates whose Tenant has changed, and those that wait for their namespace.

use std::sync::Arc;

use convoy_api::{APPLIED, Author, Conditions, TemplateId, Work};
use convoy_runtime::{Change, Priority};

use super::Triggers;

fn namespace_named(name: &str) -> TemplateId {
    TemplateId::new("v1", "Namespace", "", name)
}

impl Triggers {
    pub(super) fn subscribe_to_tenants(self: &Arc<Self>) {
        let this = Arc::downgrade(self);
        self.cache.hub.tenants.on_change(move |namespaces| {
            let Some(this) = this.upgrade() else { return };
            for name in namespaces {
                this.queues.templates.add(namespace_named(name), Priority::Fresh);
                this.enqueue_covered_by(&TemplateId { namespace: name.clone(), ..TemplateId::default() }, None);
            }
        });
    }

    /// A team's objects enter a cluster after their Namespace has, and the Namespace leaves after them.
    pub(super) fn follow_namespace_of(&self, id: &TemplateId, change: &Change<'_, Work>) {
        let cache = &self.cache;
        if let (Some(gone), None) = (change.old, change.new)
            && !cache.hub.may_reach(&id.namespace, gone.cluster())
        {
            self.queues.templates.add(namespace_named(&id.namespace), Priority::Status);
        }
        let is_applied = |work: Option<&Arc<Work>>| {
            work.and_then(|it| it.status.as_ref()).is_some_and(|it| it.conditions.is_true(APPLIED))
        };
        if id.kind != "Namespace" || is_applied(change.old) || !is_applied(change.new) {
            return;
        }
        for (id, _) in
            cache.templates.covered_by(&TemplateId { namespace: id.name.clone(), ..TemplateId::default() }, None)
        {
            let is_restricted = |meta| Author::restricted(meta).is_some();
            let (binding, policies, overrides) =
                (cache.binding_of(&id), cache.indexes.policies_for(&id), cache.indexes.overrides_for(&id));
            if binding.as_ref().is_some_and(|it| is_restricted(&it.metadata))
                || policies.iter().any(|it| is_restricted(&it.metadata))
                || overrides.iter().any(|it| is_restricted(&it.metadata))
            {
                self.queues.templates.add(id, Priority::Fresh);
            }
        }
    }
}
