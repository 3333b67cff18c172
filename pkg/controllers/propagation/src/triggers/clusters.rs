//! Turns a change of one Cluster into the keys that it affects, without looking at what it cannot affect.

use convoy_api::{Cluster, Metadata, ResourceBinding, TemplateId};
use convoy_expression::Variables;
use convoy_policy::overrides::uses_variables;
use convoy_runtime::{Cause, Change, Priority};
use convoy_scheduler::is_in_affinity;

use super::Triggers;

impl Triggers {
    pub(super) fn cluster_changed(&self, change: &Change<'_, Cluster>) {
        let name = &change.key.name;
        self.cache.set_cluster(name, change.new.cloned());
        if change.cause == Cause::InitialList {
            return;
        }
        if change.differs(same_for_placement) {
            self.scheduler.retry_unschedulable();
            for release in self.cache.releases.under_way() {
                self.queues.enqueue_subject(release, Priority::Status);
            }
            let may_go_there = |binding: &ResourceBinding| change.sides().any(|it| is_in_affinity(&binding.spec, it));
            let mut bindings = self.cache.indexes.bindings_by_affinity.where_first(may_go_there);
            bindings.extend(self.cache.hub.bindings_by_cluster.get(name));
            let bound = bindings.iter().map(|binding| TemplateId::from(&binding.spec.resource));
            // A Namespace has a Work in every cluster, so it is the costliest template to reconcile.
            let is_membership = change.differs(|old, new| membership(old) == membership(new));
            let namespaces =
                self.cache.hub.namespaces.all().into_iter().map(|it| self.cache.templates.namespaces.id_of(&it));
            let namespaces = namespaces.filter(|id| {
                is_membership
                    || !self.cache.indexes.overrides_for(id).is_empty()
                    || self.cache.hub.tenants.tenancy_of(&id.name).is_some()
            });
            let present = self.rendered_in(name).filter(|id| is_membership || self.cache.binding_of(id).is_some());
            for id in namespaces.chain(bound).chain(present) {
                self.queues.templates.add(id, Priority::Fresh);
            }
        } else if change.differs(same_capacity) {
            self.scheduler.capacity_changed();
        }
        if change.differs(Variables::are_alike) {
            for policy in self.cache.hub.overrides.all().iter().filter(|policy| uses_variables(policy)) {
                self.enqueue_overridden_by(policy);
            }
        }
        if change.differs(|old, new| old.is_ready() == new.is_ready()) {
            for id in self.rendered_in(name) {
                self.queues.enqueue_status(id);
            }
        }
        if change.old.is_none() || change.new.is_none() {
            self.enqueue_all_policies();
        }
    }

    fn rendered_in(&self, cluster: &String) -> impl Iterator<Item = TemplateId> {
        let works = self.cache.hub.works_by_cluster.get(cluster).into_iter();
        works.filter_map(|work| convoy_work::render::template_of(&work)).map(|template| TemplateId::from(&template))
    }
}

/// The facts about a cluster that affect all of its Works, including those of Namespaces.
fn membership(cluster: &Cluster) -> (&str, [bool; 3]) {
    (cluster.metadata.uid(), [cluster.metadata.is_terminating(), cluster.is_leaving(), cluster.has_unguarded_agent()])
}

fn same_capacity(old: &Cluster, new: &Cluster) -> bool {
    old.status.as_ref().map(|it| &it.resource_summary) == new.status.as_ref().map(|it| &it.resource_summary)
}

/// Whether filters, overrides and moves see the same cluster.
fn same_for_placement(old: &Cluster, new: &Cluster) -> bool {
    let apis = [old, new].map(|cluster| cluster.status.as_ref().map(|status| &status.api_enablements));
    (membership(old), &old.metadata.labels, &old.spec, apis[0])
        == (membership(new), &new.metadata.labels, &new.spec, apis[1])
        && (old.is_ready(), old.is_paused()) == (new.is_ready(), new.is_paused())
}
